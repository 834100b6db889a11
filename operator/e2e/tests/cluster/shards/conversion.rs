//! A cluster without shards gets them, with its data.

use anyhow::ensure;
use larder_e2e::{
    RedisCluster, ShardedCluster, ShardedDataset, TestEnv, Writer, WriterOptions, eventually, items, text,
};
use redis::{Commands, cmd};
use serde_json::{Value, json};

use super::{LONG_TIMEOUT, SHORT_TIMEOUT};

fn assert_filled(cache: &ShardedCluster) {
    let mut client = cache.client();
    assert!((0..1000).all(|number| client.get(format!("filled:{number}")) == Ok(number)));
    assert_eq!(client.get("filled"), Ok(1000));
}

/// Follows the manual: one shard, then other clients, then more shards.
fn converts_under_load<'a>(env: &'a TestEnv, spec: Value) -> ShardedCluster<'a> {
    let cache = RedisCluster::ready(env, "shop", spec);
    cache.fill();
    let mut other = cache.client();
    redis::pipe().cmd("SELECT").arg(3).set("filled", "other").exec(&mut other).unwrap();
    let (pods, plain) = (cache.pod_instances(), Writer::start(&cache, LONG_TIMEOUT));
    cache.change(json!({"shards": 1}));
    assert!(cache.wait_for_reason("Ready", "ConversionBlocked").contains("keys outside database 0"));
    assert_eq!(cache.pod_instances(), pods);

    // In cluster mode, a file that still had this command would empty database 0.
    cmd("FLUSHDB").exec(&mut other).unwrap();
    cache.wait_for_events("Converted");
    cache.wait_replaced(&pods);
    let cache = ShardedCluster::converted(cache);
    cache.assert_healthy(1);
    assert_filled(&cache);
    if let Some(replica) = cache.pods_of(0).into_iter().find(|pod| *pod != cache.primary_of(0)) {
        assert_eq!(cache.request("switchover", &format!("{replica}@1"))["outcome"], "Done");
        (0..10).for_each(|_| plain.wait_for_writes());
    }
    let (dataset, clustered) = (ShardedDataset::write(&mut cache.client(), 3000), cache.writer(SHORT_TIMEOUT, ""));
    let history = plain.finish();

    cache.change(json!({"shards": 2}));
    cache.assert_healthy(2);
    [history, clustered.finish()].iter().for_each(|history| cache.assert_nothing_lost(history));
    dataset.assert_intact(&mut cache.client());
    assert_filled(&cache);
    cache.assert_no_key_is_doubled();
    assert_eq!(env.endpoints(&cache.base).len(), cache.pods().len());
    assert_eq!(cache.condition("DataLost").unwrap()["status"], "False");
    cache
}

#[test]
#[ignore = "slow: a rollout and two reshardings"]
fn valkey_with_tls_gets_shards_while_clients_without_cluster_mode_write() {
    let env = TestEnv::shared();
    let cache = converts_under_load(&env, json!({"tls": {"allowPlaintext": true}}));
    assert!(env.list("event", "").iter().all(|event| event["reason"] != "FailedOver"));
    assert_eq!(env.get("poddisruptionbudget", &cache.base)["status"]["expectedPods"], 3);
    cache.change(json!({"shards": 1}));
    cache.assert_healthy(1);
    assert_filled(&cache);
}

#[test]
#[ignore = "slow: a rollout and a resharding"]
fn a_lone_redis_7_gets_shards_and_a_new_cluster_starts_from_its_volumes() {
    let env = TestEnv::shared();
    let spec = json!({"engine": "redis", "version": "7.0", "replicas": 1, "storage": {"size": "1Gi"}});
    converts_under_load(&env, spec.clone()).delete();
    let mut again = spec;
    again["shards"] = json!(2);
    let cache = ShardedCluster::ready(&env, "shop", again);
    cache.assert_healthy(2);
    assert_filled(&cache);
}

#[test]
#[ignore = "slow: a rollout and a resharding"]
fn a_lone_redis_8_with_tls_and_no_volume_gets_shards() {
    let spec = json!({"engine": "redis", "replicas": 1, "durability": "Async", "tls": {"allowPlaintext": true}});
    converts_under_load(&TestEnv::shared(), spec);
}

#[test]
#[ignore = "slow: several failovers"]
fn pods_of_both_modes_take_over_from_each_other_and_a_conversion_can_be_taken_back() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"storage": {"size": "1Gi"}}));
    cache.fill();
    let writer = Writer::start(&cache, WriterOptions::default());
    cache.change(json!({"shards": 1}));
    let converted = eventually("a pod in cluster mode", || {
        let pods = env.list("pod", "cache.larder.dev/shard=0");
        ensure!(pods.len() == 1);
        Ok(text(&pods[0]["metadata"]["name"]))
    });
    cache.annotate("paused", Some("true"));
    let wait_for_members = || {
        eventually("both replicas to be able to take over", || {
            let record = cache.lease_record();
            let eligible = items(&record["eligible"]);
            ensure!(eligible.len() == 2 && record["takeover"].is_null(), "{record}");
            ensure!(eligible.iter().all(|it| cache.pod_instances().values().any(|(uid, _)| it["uid"] == *uid)));
            Ok(())
        })
    };
    wait_for_members();

    // Commands with keys in several slots reach it through replication.
    cmd("MSET").arg(&["a", "1", "b", "2"]).exec(&mut cache.client()).unwrap();
    let others = Vec::from_iter(cache.pod_instances().into_keys().filter(|pod| *pod != converted));
    let holder = || text(&cache.lease_record()["holder"]["pod"]);
    let wait_for_holder = |is_converted: bool| {
        eventually("a primary of the other mode", || {
            ensure!((holder() == converted) == is_converted);
            Ok(())
        })
    };
    cache.while_frozen(&others[0], || cache.while_frozen(&others[1], || wait_for_holder(true)));
    wait_for_members();
    writer.wait_for_writes();
    cache.while_stopped(&converted, || wait_for_holder(false));
    wait_for_members();
    assert_eq!(cache.lease_record()["ownership"], Value::Null);

    cache.change(json!({"shards": null}));
    cache.annotate("paused", None);
    cache.wait_ready();
    assert_eq!(env.list("pod", "cache.larder.dev/shard").len(), 0);
    assert!(env.list("service", "").iter().all(|it| !text(&it["metadata"]["name"]).contains("-pod-")));
    writer.finish().assert_nothing_lost(&cache);
    assert_eq!(cache.client().mget(&["a", "b"]), Ok((1, 2)));
    cache.assert_filled();
}
