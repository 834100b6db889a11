use std::{collections::BTreeSet, thread, time::Duration};

use larder_e2e::{Recorder, ShardedCluster, ShardedDataset, TestEnv, Trace, operator, text};
use larder_lab::{REGISTRY, Run};
use redis::cmd;
use serde_json::{Value, json};

use super::{LONG_TIMEOUT, SHORT_TIMEOUT, wait_until_resharding};

const LIBRARY: &str = "#!lua name=library\nredis.register_function('answer', function() return 42 end)";

fn valkey_key_by_key() -> String {
    format!("{REGISTRY}/valkey-key-by-key:9.1")
}

fn moved(before: &[u64], after: &[u64]) -> usize {
    before.iter().zip(after).filter(|(before, after)| before != after).count()
}

fn three_to_five_to_two(env: &TestEnv, spec: Value, how: &str) {
    let cache = ShardedCluster::ready(env, "shop", spec);
    cache.assert_healthy(3);
    for shard in 0..3 {
        let nodes = BTreeSet::from_iter(cache.pods_of(shard).iter().map(|pod| env.node_of(pod)));
        assert_eq!(nodes.len(), 2, "the pods of shard {shard} share a node");
        env.wait_for_field("poddisruptionbudget", &format!("shop-redis-{shard}"), "/status/expectedPods", &json!(2));
    }
    cache.wait_for_reason("FailoverReady", "ReplicaEligible");
    let (mut client, large) = (cache.client(), format!("{}large", cache.tag_in(2).0));
    let dataset = ShardedDataset::write(&mut client, 100_000);
    cmd("FUNCTION").arg(&["LOAD", LIBRARY]).exec(&mut client).unwrap();
    // In parts: on a busy machine, one script for all of it would make its shard fail over.
    let fill = "for i = ARGV[1] + 1, ARGV[1] + 5000 do redis.call('HSET', KEYS[1], i, string.rep('v', 100) .. i) end";
    for filled in (0..200_000).step_by(5000) {
        cmd("EVAL").arg(fill).arg(1).arg(&large).arg(filled).exec(&mut client).unwrap();
    }
    let (writer, pods, three) = (cache.writer(LONG_TIMEOUT, ""), cache.pod_instances(), cache.owners());

    cache.change(json!({"shards": 5}));
    wait_until_resharding(&cache, 5);
    let said = env.plugin(&["status", "shop"]).read().unwrap();
    assert!(said.contains("Resharding to 5 shards") && said.contains(" of 6553 slots have moved"), "{said}");
    cache.assert_healthy(5);
    let five = cache.owners();
    assert_eq!(moved(&three, &five), 6553);
    assert_eq!(cmd("FCALL").arg("answer").arg(1).arg(cache.tag_in(4).0).query(&mut cache.client()), Ok(42));
    Trace::wait_for(env, "shop", &[("resharding", how)]);

    cache.change(json!({"shards": 2}));
    cache.assert_healthy(2);
    assert_eq!(moved(&five, &cache.owners()), five.iter().filter(|shard| **shard >= 2).count());
    assert!(cache.pod_instances().iter().all(|(pod, now)| pods.get(pod) == Some(now)), "a pod was restarted");
    assert_eq!(["statefulset", "poddisruptionbudget"].map(|kind| env.list(kind, "").len()), [2, 2]);
    let history = writer.finish();
    println!(
        "{} writes, {:?} failed, the longest gap {:?}",
        history.acks.len(),
        history.failures,
        history.longest_gap()
    );
    cache.assert_nothing_lost(&history);
    dataset.assert_intact(&mut cache.client());
    cache.assert_no_key_is_doubled();
    assert_eq!(cmd("HLEN").arg(&large).query(&mut cache.client()), Ok(200_000));
}

#[test]
#[ignore = "slow: ten pods and 100,000 keys"]
fn valkey_goes_from_three_shards_to_five_to_two_under_load() {
    three_to_five_to_two(&TestEnv::shared(), json!({"shards": 3, "replicas": 2}), "atomically");
}

#[test]
#[ignore = "slow: ten pods and 100,000 keys"]
fn valkey_goes_from_three_shards_to_five_to_two_key_by_key() {
    let spec = json!({"image": valkey_key_by_key(), "shards": 3, "replicas": 2});
    three_to_five_to_two(&TestEnv::shared(), spec, "key by key");
}

#[test]
#[ignore = "slow: ten pods and 100,000 keys"]
fn redis_8_goes_from_three_shards_to_five_to_two_under_load() {
    three_to_five_to_two(&TestEnv::shared(), json!({"engine": "redis", "shards": 3, "replicas": 2}), "key by key");
}

#[test]
#[ignore = "slow: ten pods and 100,000 keys"]
fn redis_7_goes_from_three_shards_to_five_to_two_key_by_key() {
    let spec = json!({"engine": "redis", "version": "7.0", "shards": 3, "replicas": 2});
    three_to_five_to_two(&TestEnv::shared(), spec, "key by key");
}

#[test]
fn a_shard_is_added_loses_its_primary_and_is_removed() {
    let env = TestEnv::shared();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 1, "replicas": 2}));
    let (dataset, writer) = (ShardedDataset::write(&mut cache.client(), 3000), cache.writer(SHORT_TIMEOUT, ""));
    cache.change(json!({"shards": 2}));
    cache.assert_healthy(2);
    cache.assert_nothing_lost(&writer.finish());
    cache.wait_replicated();
    let epoch = cache.status()["epoch"].as_u64().unwrap();
    cache.engine(&cache.primary_of(1)).kill().unwrap();
    cache.wait_recovered_from(epoch);
    cache.change(json!({"shards": 1}));
    cache.assert_healthy(1);
    dataset.assert_intact(&mut cache.client());
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn a_resharding_outlives_the_operator_and_follows_a_new_spec() {
    let env = TestEnv::exclusive();
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 3, "replicas": 2}));
    let (dataset, writer) = (ShardedDataset::write(&mut cache.client(), 100_000), cache.writer(LONG_TIMEOUT, ""));
    let kill_the_operator = |shards| {
        let leader = text(&operator::leader()["metadata"]["name"]);
        let processes = env.lab.pod_processes(operator::NAMESPACE, &leader, "larder-operator").unwrap();
        cache.change(json!({"shards": shards}));
        wait_until_resharding(&cache, shards);
        processes[0].process.kill().unwrap();
        assert!(cache.status()["resharding"].is_object(), "it was over too soon");
    };
    kill_the_operator(5);
    cache.assert_healthy(5);
    kill_the_operator(2);
    cache.change(json!({"shards": 4}));
    cache.assert_healthy(4);
    cache.change(json!({"shards": 2}));
    cache.assert_healthy(2);
    cache.assert_nothing_lost(&writer.finish());
    dataset.assert_intact(&mut cache.client());
}

fn outlives_either_end_of_a_move(mut spec: Value) {
    let env = TestEnv::shared();
    (spec["shards"], spec["replicas"]) = (json!(2), json!(2));
    let cache = ShardedCluster::ready(&env, "shop", spec);
    let (dataset, writer) = (ShardedDataset::write(&mut cache.client(), 30_000), cache.writer(SHORT_TIMEOUT, ""));
    let recorder = Recorder::start(&cache);
    // With one shard left, every move is from shard 1 to shard 0, and back again with two.
    for (shards, source, victim) in [(1, 1, 1), (2, 0, 1), (1, 1, 0), (2, 0, 0)] {
        let source = cache.primary_of(source);
        cmd("CONFIG").arg(&["SET", "rdb-key-save-delay", "200"]).exec(&mut cache.admin(&source)).unwrap();
        cache.change(json!({"shards": shards}));
        wait_until_resharding(&cache, shards);
        cache.wait_for_reason("FailoverReady", "ReplicaEligible");
        let engine = cache.engine(&cache.primary_of(victim));
        thread::sleep(Duration::from_millis(fastrand::u64(..300)));
        engine.kill().unwrap();
        let _ =
            cache.try_admin(&source).map(|mut it| cmd("CONFIG").arg(&["SET", "rdb-key-save-delay", "0"]).exec(&mut it));
        cache.wait_each_shard_recovered(shards);
        cache.assert_healthy(shards);
    }
    assert!(recorder.is_linearizable());
    cache.assert_nothing_lost(&writer.finish());
    dataset.assert_intact(&mut cache.client());
    cache.assert_no_key_is_doubled();
}

#[test]
#[ignore = "slow: four reshardings"]
fn valkey_outlives_either_end_of_a_move() {
    outlives_either_end_of_a_move(json!({"engine": "valkey", "version": "9.1"}));
}

#[test]
#[ignore = "slow: four reshardings"]
fn valkey_outlives_either_end_of_a_move_key_by_key() {
    outlives_either_end_of_a_move(json!({"image": valkey_key_by_key()}));
}

#[test]
#[ignore = "slow: four reshardings"]
fn redis_8_outlives_either_end_of_a_move() {
    outlives_either_end_of_a_move(json!({"engine": "redis", "version": "8.8"}));
}

#[test]
#[ignore = "slow: four reshardings"]
fn redis_7_outlives_either_end_of_a_move() {
    outlives_either_end_of_a_move(json!({"engine": "redis", "version": "7.0"}));
}

#[test]
#[ignore = "slow: it restarts every pod"]
fn a_scale_in_that_would_not_fit_is_refused_until_there_is_room() {
    let env = TestEnv::shared();
    let memory = |limit: &str| json!({"limits": {"memory": limit}});
    let cache = ShardedCluster::ready(&env, "shop", json!({"shards": 2, "replicas": 2, "resources": memory("128Mi")}));
    let mut client = cache.client();
    (0..900).for_each(|key| cmd("SETRANGE").arg(key).arg(90_000).arg("x").exec(&mut client).unwrap());
    let owners = cache.owners();
    cache.change(json!({"shards": 1}));
    let message = cache.wait_for_reason("Ready", "DataWouldNotFit");
    let figures = Vec::from_iter(message.split(' ').filter_map(|word| word.parse::<u32>().ok()));
    assert!(matches!(figures[..], [1, 0, 75..=100, 75..=100, 60..=72]), "{message}");
    assert_eq!((cache.owners(), cache.pods().len()), (owners, 4));
    cache.change(json!({"resources": memory("256Mi")}));
    cache.assert_healthy(1);
    assert_eq!(cmd("DBSIZE").query(&mut cache.admin(&cache.primary_of(0))), Ok(900));
}

#[test]
#[ignore = "slow: a resharding"]
fn a_move_key_by_key_keeps_what_consumers_do_meanwhile() {
    let env = TestEnv::shared();
    let cache = ShardedCluster::ready(&env, "shop", json!({"engine": "redis", "shards": 2, "replicas": 1}));
    let (mut client, (stream, _)) = (cache.client(), cache.tag_in(1));
    let dataset = ShardedDataset::write(&mut client, 30_000);
    (0..10_000).for_each(|_| cmd("XADD").arg(&[&stream, "*", "job", "1"]).exec(&mut client).unwrap());
    cache.change(json!({"shards": 1}));
    wait_until_resharding(&cache, 1);
    cmd("XGROUP").arg(&["CREATE", &stream, "workers", "0"]).exec(&mut client).unwrap();
    let mut taken = 0;
    while taken < 10_000 && cache.status()["resharding"].is_object() {
        for _ in 0..20 {
            let mut take = cmd("XREADGROUP");
            take.arg(&["GROUP", "workers", "one", "COUNT", "1", "STREAMS", &stream, ">"]).exec(&mut client).unwrap();
            taken += 1;
        }
    }
    cache.assert_healthy(1);
    let pending: Vec<redis::Value> = cmd("XPENDING").arg(&[&stream, "workers"]).query(&mut cache.client()).unwrap();
    assert!(taken > 0 && pending[0] == redis::Value::Int(taken), "{taken} were taken: {pending:?}");
    dataset.assert_intact(&mut cache.client());
}

#[test]
#[ignore = "slow: two reshardings"]
fn every_redirect_during_a_resharding_names_a_pod() {
    let env = TestEnv::shared();
    for (name, engine, version) in [("shop", "valkey", "9.1"), ("old", "redis", "7.0")] {
        let spec = json!({"engine": engine, "version": version, "shards": 2, "replicas": 2});
        let cache = ShardedCluster::ready(&env, name, spec);
        let (key, mut replica) = (cache.tag_in(0).0, cache.admin(&cache.replica_of(0)));
        let targets = thread::scope(|scope| {
            let resharding = scope.spawn(|| {
                cache.change(json!({"shards": 1}));
                cache.assert_healthy(1);
            });
            let mut targets = BTreeSet::new();
            while !resharding.is_finished() {
                let error = cmd("SET").arg(&key).arg(1).exec(&mut replica).unwrap_err();
                targets.extend(error.redirect_node().map(|(target, _)| target.to_owned()));
                thread::sleep(Duration::from_millis(10));
            }
            targets
        });
        assert!(targets.len() == 1 && targets.iter().all(|it| it.contains("-redis-pod-0-")), "{targets:?}");
    }
}
