//! Caches that are full and busy, at the default limit of 512 MiB.

use std::{
    thread,
    time::{Duration, Instant},
};

use larder_e2e::{Overwriter, RedisCluster, TestEnv, eventually};
use redis::{Cmd, cmd};
use serde_json::{Value, json};

use super::{engines, key_count};

fn sync_under_writes_at_full_speed(spec: Value) {
    // Alone, since the load takes every core.
    let env = TestEnv::exclusive();
    let cache = RedisCluster::ready(&env, "shop", spec);
    let load = Overwriter::start(&cache, 300);
    let (primary, replica) = (cache.primary(), cache.replicas().remove(0));
    let (engine, uid) = (cache.engine(&primary), cache.pod_instances()[&replica].0.clone());
    env.kubectl(&["delete", "pod", &replica]);
    eventually("the new pod to finish its sync, under load", || {
        assert!(engine.is_running(), "the primary's engine has died");
        anyhow::ensure!(cache.pod_instances().get(&replica).is_some_and(|now| now.0 != uid));
        anyhow::ensure!(cache.try_info(&replica, "master_link_status")? == "up");
        Ok(())
    });
    let keys = load.finish();
    cache.wait_recovered();
    assert!(engine.is_running() && cache.primary() == primary);
    assert_eq!(key_count(&cache), keys);
}

#[test]
#[ignore = "slow: 300 MB"]
fn a_full_sync_under_writes_at_full_speed_finishes() {
    sync_under_writes_at_full_speed(json!({}));
}

#[test]
#[ignore = "slow: 300 MB"]
fn a_full_sync_under_writes_at_full_speed_finishes_with_redis_and_volumes() {
    sync_under_writes_at_full_speed(
        json!({"engine": "redis", "version": "7.0", "replicas": 2, "storage": {"size": "5Gi"}}),
    );
}

#[test]
#[ignore = "slow: 300 MB"]
fn a_fork_that_grows_by_itself_is_cancelled_before_it_kills_the_engine() {
    let env = TestEnv::exclusive();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 1, "config": {"rdbcompression": true}}));
    let (keys, pod) = (Overwriter::fill(&cache, 300), cache.pod(0));
    cmd("BGSAVE").exec(&mut cache.admin(&pod)).unwrap();
    eventually("the fork to end", || {
        anyhow::ensure!(cache.try_info(&pod, "rdb_bgsave_in_progress")? == "0");
        Ok(())
    });
    assert!(env.kubectl(&["logs", &pod]).contains("cancelling a sync or rewrite"));
    assert_eq!(key_count(&cache), keys);
}

#[test]
#[ignore = "slow: 300 MB"]
fn the_only_pod_rewrites_its_local_copy_under_writes_at_full_speed() {
    let env = TestEnv::exclusive();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 1}));
    let (load, pod) = (Overwriter::start(&cache, 300), cache.pod(0));
    let (engine, rewrites) = (cache.engine(&pod), || cache.info(&pod, "aof_rewrites").parse::<u32>().unwrap());
    let before = rewrites();
    eventually("three more rewrites", || {
        anyhow::ensure!(rewrites() >= before + 3);
        Ok(())
    });
    let keys = load.finish();
    assert!(engine.is_running());
    engine.kill().unwrap();
    cache.wait_recovered();
    assert_eq!(key_count(&cache), keys);
}

/// The gate cannot know what a script returns, so this reaches the engines under either durability.
fn huge_read() -> Cmd {
    cmd("EVAL_RO").arg("return redis.call('LRANGE', KEYS[1], 0, -1)").arg(1).arg("list").clone()
}

fn fill_list(cache: &RedisCluster, megabytes: usize) {
    let (mut client, mut value, replicas) = (cache.client(), vec![0; 100_000], cache.replicas().len());
    fastrand::fill(&mut value);
    for _ in 0..megabytes {
        cmd("RPUSH").arg("list").arg(vec![&value; 10]).exec(&mut client).unwrap();
        cmd("WAIT").arg(replicas).arg(15_000).exec(&mut client).unwrap();
    }
}

/// With `whole_container`, each engine's death takes its agent too, as `memory.oom.group` does under cgroup v2.
fn retry_a_huge_read(spec: Value, service: &str, megabytes: usize, whole_container: bool) {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", spec);
    fill_list(&cache, megabytes);
    cache.wait_recovered();
    let (before, end) = (engines(&cache), Instant::now() + Duration::from_secs(20));
    thread::scope(|scope| {
        for pod in cache.pod_instances().into_keys().filter(|_| whole_container) {
            let (engine, agent) = (cache.engine(&pod), cache.agent(&pod));
            scope.spawn(move || {
                while Instant::now() < end && engine.is_running() {
                    thread::sleep(Duration::from_micros(200));
                }
                if !engine.is_running() {
                    agent.kill().unwrap();
                }
            });
        }
        let (address, password) = ((env.service_address(service), 6379).into(), cache.password());
        while Instant::now() < end {
            if let Ok(mut client) = larder_e2e::connect(address, "default", &password, Duration::from_secs(2)) {
                assert!(huge_read().exec(&mut client).is_err(), "the reply has fitted");
            }
            thread::sleep(Duration::from_millis(20));
        }
    });
    cache.wait_recovered();
    assert!(engines(&cache).iter().all(|engine| !before.contains(engine)), "the command did not reach every engine");
    assert_eq!(cmd("LLEN").arg("list").query(&mut cache.client()), Ok(megabytes * 10));
    assert_eq!(cache.condition("DataLost").unwrap()["status"], "False");
}

#[test]
fn a_read_that_kills_each_primary_in_turn_does_not_empty_the_cache() {
    retry_a_huge_read(json!({"replicas": 2, "resources": {"limits": {"memory": "192Mi"}}}), "shop-redis", 100, false);
}

#[test]
fn a_read_that_kills_the_only_container_does_not_empty_the_cache() {
    retry_a_huge_read(json!({"replicas": 1, "resources": {"limits": {"memory": "192Mi"}}}), "shop-redis", 100, true);
}

#[test]
#[ignore = "slow: 300 MB"]
fn a_read_that_kills_each_container_in_turn_does_not_empty_the_cache() {
    retry_a_huge_read(json!({"durability": "Async"}), "shop-redis", 300, true);
}

#[test]
#[ignore = "slow: 300 MB"]
fn a_read_that_kills_containers_through_the_read_service_does_not_empty_the_cache() {
    retry_a_huge_read(json!({}), "shop-redis-ro", 300, true);
}

#[test]
#[ignore = "slow: the read of each primary stands for it"]
fn a_read_that_kills_one_of_two_pods_and_is_retried_on_the_other_does_not_empty_the_cache() {
    for (durability, is_primary_first) in [("Replicated", false), ("Replicated", true), ("Async", false)] {
        let env = TestEnv::shared();
        let spec = json!({"replicas": 2, "durability": durability, "resources": {"limits": {"memory": "192Mi"}}});
        let cache = RedisCluster::ready(&env, "shop", spec);
        fill_list(&cache, 100);
        cache.wait_recovered();
        let mut pods = [cache.replicas().remove(0), cache.primary()];
        pods.rotate_left(is_primary_first.into());
        let (before, password) = (engines(&cache), cache.password());
        for address in pods.each_ref().map(|pod| (env.pod_address(pod).unwrap(), 6379).into()) {
            eventually("the read to crash an engine", || {
                let mut client = larder_e2e::connect(address, "default", &password, Duration::from_secs(60))?;
                let error = huge_read().exec(&mut client).unwrap_err();
                anyhow::ensure!(error.is_connection_dropped(), error);
                Ok(())
            });
            // Without a gate, nothing keeps a client from being faster than the news of the crash.
            eventually("the other pod to learn of the crash", || {
                anyhow::ensure!(durability != "Async" || env.kubectl(&["logs", &pods[1]]).contains("saving the data"));
                Ok(())
            });
        }
        cache.wait_recovered();
        assert!(
            engines(&cache).iter().all(|engine| !before.contains(engine)),
            "the command did not reach every engine"
        );
        assert_eq!(cmd("LLEN").arg("list").query(&mut cache.client()), Ok(1000), "{durability}, {pods:?}");
    }
}

fn retry_lrange(spec: Value, megabytes: usize, expected_crashes: usize) {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", spec);
    // An estimate from the first elements would be far too low.
    cmd("RPUSH").arg("list").arg(vec!["small"; 10_000]).exec(&mut cache.client()).unwrap();
    fill_list(&cache, megabytes);
    let before = engines(&cache);
    for _ in 0..5 {
        let end = cmd("LRANGE").arg("list").arg(0).arg(-1).exec(&mut cache.client()).unwrap_err();
        assert!(end.is_connection_dropped(), "{end}");
    }
    cache.wait_recovered();
    assert_eq!(engines(&cache).iter().filter(|engine| !before.contains(engine)).count(), expected_crashes);
    let (length, part): (usize, Vec<Vec<u8>>) =
        redis::pipe().llen("list").lrange("list", 0, 9).query(&mut cache.client()).unwrap();
    assert_eq!((length, part.len()), (10_000 + megabytes * 10, 10));
}

#[test]
fn the_gate_keeps_a_reply_that_cannot_fit_from_the_only_pod() {
    retry_lrange(json!({"replicas": 1, "resources": {"limits": {"memory": "192Mi"}}}), 100, 0);
}

/// The read follows the last write at once. The gate must pass the smallest size, and may refuse any other.
#[test]
#[ignore = "slow: a cache for each size"]
fn the_only_pod_survives_a_read_of_any_size_near_half_its_memory() {
    let env = TestEnv::shared();
    let crashes = |megabytes: &usize| {
        let spec = json!({"replicas": 1, "resources": {"limits": {"memory": "192Mi"}}});
        let cache = RedisCluster::ready(&env, &format!("shop{megabytes}"), spec);
        let (before, mut client) = (engines(&cache), cache.client());
        fill_list(&cache, *megabytes);
        if let Err(end) = cmd("LRANGE").arg("list").arg(0).arg(-1).exec(&mut client) {
            assert!(end.is_connection_dropped() && *megabytes > 76, "{megabytes} MB: {end}");
        }
        cache.wait_recovered();
        engines(&cache) != before || cmd("LLEN").arg("list").query(&mut cache.client()) != Ok(megabytes * 10)
    };
    assert_eq!(Vec::from_iter((76..=100).step_by(2).filter(crashes)), [0; 0]);
}

#[test]
fn the_gate_keeps_a_reply_that_cannot_fit_from_both_of_two_pods_at_once() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2, "resources": {"limits": {"memory": "192Mi"}}}));
    fill_list(&cache, 100);
    cache.wait_recovered();
    let before = engines(&cache);
    thread::scope(|scope| {
        for mut client in [0, 1].map(|ordinal| cache.admin(&cache.pod(ordinal))) {
            let mut read = move || cmd("LRANGE").arg("list").arg(0).arg(-1).exec(&mut client);
            scope.spawn(move || assert!(read().unwrap_err().is_connection_dropped()));
        }
    });
    assert_eq!(engines(&cache), before);
    assert_eq!(cmd("LLEN").arg("list").query(&mut cache.client()), Ok(1000));
}

#[test]
#[ignore = "slow: 300 MB"]
fn the_gate_keeps_the_read_that_killed_one_primary_from_the_next() {
    retry_lrange(json!({}), 300, 1);
}

/// The agent's short pauses for memory must never end the long pause of a fence.
#[test]
fn every_engine_keeps_the_longer_of_two_pauses() {
    let env = TestEnv::shared();
    let caches = [("valkey", "9.1"), ("redis", "7.0"), ("redis", "8.8")].map(|(engine, version)| {
        let name = format!("{engine}{}", &version[..1]);
        RedisCluster::create(&env, &name, json!({"engine": engine, "version": version, "replicas": 1}))
    });
    for cache in caches {
        cache.wait_ready();
        let (mut admin, started) = (cache.admin(&cache.pod(0)), Instant::now());
        for milliseconds in ["1500", "10"] {
            cmd("CLIENT").arg(&["PAUSE", milliseconds, "WRITE"]).exec(&mut admin).unwrap();
        }
        cmd("SET").arg(&["a", "1"]).exec(&mut admin).unwrap();
        assert!(started.elapsed() >= Duration::from_millis(1400), "{}", cache.name);
    }
}
