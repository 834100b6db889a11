//! Planned changes lose no acknowledged write.

use std::time::Duration;

use anyhow::ensure;
use larder_e2e::{RedisCluster, TestEnv, Writer, connect, consistently, eventually, text};
use redis::cmd;
use serde_json::{Value, json};

fn switch_evict_and_shrink(spec: Value) {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", spec);
    let writers = Writer::pair(&cache);
    let last = cache.pod(cache.pods().len() - 1);
    let first = cache.primary();
    let target = cache.replicas().remove(0);
    cache.switch_to(&target);
    assert_eq!(cache.info(&target, "sync_full"), "0", "{first} and the others go on from where they were");
    writers.iter().for_each(Writer::wait_for_writes);

    let epoch = cache.epoch();
    env.evict_when_allowed(&target);
    cache.wait_recovered_from(epoch);
    writers.iter().for_each(Writer::wait_for_writes);

    cache.switch_to(&last);
    cache.reconfigure(json!({"replicas": 1}));
    assert_eq!(cache.primary(), cache.pod(0));
    eventually("an Event for each handover", || {
        let handovers = cache.wait_for_events("HandedOver");
        ensure!(handovers.len() >= 3, "{handovers:?}");
        Ok(())
    });
    Writer::finish_all(writers).assert_nothing_lost(&cache);
    env.wait_for_field("poddisruptionbudget", "shop-redis", "/status/expectedPods", &json!(1));
    if cache.try_get().unwrap()["spec"]["storage"].is_object() {
        env.evict_when_allowed(&cache.pod(0));
    } else {
        assert!(!env.evict(&cache.pod(0)), "the only copy was let go");
    }
}

#[test]
fn two_pods_of_redis_7_switch_over_are_evicted_and_shrink() {
    switch_evict_and_shrink(json!({"replicas": 2, "engine": "redis", "version": "7.0"}));
}

#[test]
#[ignore = "slow: two other engines stand for it"]
fn three_pods_of_redis_8_with_volumes_switch_over_are_evicted_and_shrink() {
    switch_evict_and_shrink(json!({"engine": "redis", "storage": {"size": "1Gi"}}));
}

#[test]
fn five_pods_of_valkey_switch_over_are_evicted_and_shrink() {
    switch_evict_and_shrink(json!({"replicas": 5}));
}

#[test]
fn without_the_gate_a_handover_disconnects_the_old_primarys_clients() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2, "durability": "Async"}));
    let (writers, mut idle) = (Writer::pair(&cache), cache.client());
    // This client reconnects at once to the old primary, which accepts `PUBLISH` even as a replica.
    let (address, password) = ((env.pod_address(&cache.primary()).unwrap(), 6379).into(), cache.password());
    let dial = move || connect(address, "default", &password, Duration::from_secs(20));
    let connected = dial().unwrap();
    let publisher = std::thread::spawn(move || {
        // The second connection may be closed before it has even authenticated.
        for mut client in [connected].into_iter().chain(std::iter::once_with(dial).flatten()) {
            while cmd("PUBLISH").arg("news").arg(1).exec(&mut client).is_ok() {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    });
    cache.switch_to(&cache.replicas()[0]);
    assert!(cmd("PING").exec(&mut idle).is_err(), "the old primary's clients are disconnected");
    eventually("the publisher to be disconnected twice", || {
        publisher.is_finished().then_some(()).ok_or(anyhow::anyhow!("it is not"))
    });
    publisher.join().unwrap();
    let history = Writer::finish_all(writers);
    history.assert_nothing_lost(&cache);
    history.assert_old_primary_stopped_first();
}

#[test]
#[ignore = "slow: the planner's tests have the order, and other tests a real rollout"]
fn a_requested_restart_takes_replicas_one_at_a_time_and_the_primary_last() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({}));
    let (before, primary, replicas, writers) =
        (cache.pod_instances(), cache.primary(), cache.replicas(), Writer::pair(&cache));
    cache.annotate("restart", Some("1"));
    eventually("the restart", || {
        let pods = cache.pods();
        let up = pods.iter().filter(|pod| {
            pod["status"]["containerStatuses"][0]["ready"] == true && pod["metadata"]["deletionTimestamp"].is_null()
        });
        assert!(up.count() >= 2, "two pods were down at once");
        ensure!(cache.pod_instances().iter().all(|(pod, now)| before[pod] != *now));
        cache.check_ready()
    });
    let order: Vec<_> = cache
        .wait_for_events("RestartingPod")
        .iter()
        .map(|message| message.split(' ').next().unwrap().to_owned())
        .collect();
    assert_eq!(order, [replicas, vec![primary]].concat());
    assert_eq!(cache.epoch(), 2, "one handover is enough");
    Writer::finish_all(writers).assert_nothing_lost(&cache);

    let after = cache.pod_instances();
    cache.annotate("restart", None);
    consistently(3, "removing the request restarts nothing", || {
        (cache.pod_instances() == after).then_some(()).ok_or(anyhow::anyhow!("it did"))
    });
}

#[test]
#[ignore = "slow"]
fn an_older_engine_stays_detached_from_a_newer_primary_until_it_is_upgraded() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"engine": "redis", "version": "7.0", "replicas": 2}));
    cache.fill();
    let (old, new, writers) = (cache.primary(), cache.replicas().remove(0), Writer::pair(&cache));
    // The rollout is paused once the replica has the new version, and that replica then becomes the primary.
    cache.change(json!({"version": "8.8"}));
    cache.wait_for_events("RestartingPod");
    cache.annotate("paused", Some("true"));
    eventually("the upgraded replica", || {
        ensure!(
            cache.try_info(&new, "redis_version")?.starts_with('8')
                && cache.lease_record()["eligible"][0]["pod"] == *new
        );
        Ok(())
    });
    let history = Writer::finish_all(writers);
    let mut confirm = redis::pipe();
    confirm.incr("n", 1).ignore().cmd("WAIT").arg(1).arg(10_000);
    assert_eq!(confirm.query(&mut cache.client()), Ok((1,)));
    cache.engine(&old).kill().unwrap();
    eventually("status to say so", || {
        ensure!(text(&cache.condition("Ready")?["message"]).contains(&format!("{old} runs an older engine")));
        Ok(())
    });
    assert_eq!((cache.primary(), cache.info(&old, "master_host")), (new.clone(), "127.0.0.1".into()));
    assert_eq!(cache.info(&new, "sync_full"), "0");

    cache.annotate("paused", None);
    cache.wait_ready();
    assert!(cache.info(&old, "redis_version").starts_with('8'));
    cache.assert_filled();
    history.assert_nothing_lost(&cache);
}

#[test]
fn the_version_and_the_image_go_up_and_down() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let writers = Writer::pair(&cache);
    let image = format!("{}/valkey:9.1", larder_lab::REGISTRY);
    for (spec, version) in [(json!({"version": "9.0"}), "9.0"), (json!({"image": image}), "9.1")] {
        cache.reconfigure(spec);
        assert!((0..2).all(|pod| cache.info(&cache.pod(pod), "valkey_version").starts_with(version)));
    }
    Writer::finish_all(writers).assert_nothing_lost(&cache);
}

#[test]
fn a_stale_replica_leaves_the_read_service_and_the_last_copy_blocks_a_drain() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let (primary, replica, writers) = (cache.primary(), cache.replicas().remove(0), Writer::pair(&cache));
    let engine = cache.engine(&replica);
    engine.freeze().unwrap();
    eventually("the replica to leave", || {
        (env.endpoints("shop-redis-ro") == [primary.clone()]).then_some(()).ok_or(anyhow::anyhow!("it is there"))
    });
    cache.wait_for_reason("FailoverReady", "NoEligibleReplica");
    env.wait_for_field("poddisruptionbudget", "shop-redis", "/status/currentHealthy", &json!(1));
    assert!(!env.evict(&primary));
    let served = cache.request("switchover", &format!("{replica}@1"));
    assert!(served["outcome"] == "Refused" && text(&served["message"]).contains("not in sync"), "{served}");

    engine.thaw().unwrap();
    env.evict_when_allowed(&primary);
    cache.wait_recovered_from(1);
    Writer::finish_all(writers).assert_nothing_lost(&cache);
}
