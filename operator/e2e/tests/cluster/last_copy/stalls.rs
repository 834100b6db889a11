//! Pods stall, hang, or are short of CPU.

use std::{thread::sleep, time::Duration};

use anyhow::ensure;
use larder_e2e::{RedisCluster, ShardedCluster, TestEnv, Writer, WriterOptions, consistently, eventually};
use redis::cmd;
use serde_json::json;

use super::engines;

const STALL: Duration = Duration::from_secs(4);

#[test]
fn a_stalled_primary_with_a_stuck_replica_goes_on_with_all_its_data() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    cache.fill();
    let (before, primary, writer) = (engines(&cache), cache.primary(), Writer::start(&cache, WriterOptions::default()));
    cache.while_stopped(&cache.replicas()[0], || {
        cache.wait_for_reason("FailoverReady", "NoEligibleReplica");
        cache.while_stopped(&primary, || sleep(STALL));
        writer.wait_for_writes();
    });
    cache.wait_ready();
    writer.finish().assert_nothing_lost(&cache);
    assert_eq!((engines(&cache), cache.epoch()), (before, 1));
    cache.assert_filled();
}

#[test]
#[ignore = "slow: the stall of one primary stands for it"]
fn stalls_of_each_primary_in_turn_stop_moving_the_role() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({}));
    cache.fill();
    for _ in 0..8 {
        cache.while_stopped(&cache.primary(), || sleep(STALL));
        cache.wait_recovered();
    }
    assert!(cache.epoch() <= 4, "the primary has changed {} times", cache.epoch() - 1);
    cache.assert_filled();
}

#[test]
#[ignore = "slow: half a minute of starvation"]
fn starvation_of_every_pod_ends_no_engine() {
    let env = TestEnv::shared();
    let caches = [2, 3].map(|pods| RedisCluster::create(&env, &format!("pods{pods}"), json!({"replicas": pods})));
    for cache in &caches {
        cache.wait_ready();
        cache.fill();
        assert_eq!(cache.pods()[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"], "100m");
    }
    std::thread::scope(|scope| {
        for cache in &caches {
            scope.spawn(move || {
                let (before, writer) = (engines(cache), Writer::start(cache, WriterOptions::default()));
                cache.starve(&Vec::from_iter(cache.pod_instances().into_keys()), Duration::from_secs(40));
                cache.wait_recovered();
                let history = writer.finish();
                assert!(history.longest_gap() > Duration::from_secs(2), "the pods were not starved");
                history.assert_nothing_lost(cache);
                assert_eq!(engines(cache), before);
                assert!(cache.epoch() <= 2, "{} epochs", cache.epoch());
            });
        }
    });
}

#[test]
fn a_hung_engine_with_the_last_copy_is_reported_and_left_alone() {
    let env = TestEnv::shared();
    let mut spec = json!({"replicas": 1, "failover": {"hangSeconds": 5}});
    let plain = RedisCluster::create(&env, "plain", spec.clone());
    spec["shards"] = json!(1);
    let sharded = ShardedCluster::ready(&env, "sharded", spec);
    plain.wait_ready();
    let caches = [&plain, &*sharded];
    let engines = caches.map(|cache| {
        eventually("a write", || Ok(cmd("SET").arg(&["kept", "1"]).exec(&mut cache.client())?));
        let engine = cache.engine(&cache.pod_instances().pop_first().unwrap().0);
        engine.freeze().unwrap();
        engine
    });
    caches.iter().for_each(|cache| drop(cache.wait_for_reason("Ready", "EngineNotAnswering")));
    consistently(3, "the engines run", || {
        ensure!(engines.iter().all(|engine| engine.is_running()));
        Ok(())
    });
    for (cache, engine) in caches.into_iter().zip(engines) {
        engine.thaw().unwrap();
        cache.wait_ready();
        assert_eq!(eventually("a read", || Ok(cmd("GET").arg("kept").query::<u8>(&mut cache.client())?)), 1);
    }
}
