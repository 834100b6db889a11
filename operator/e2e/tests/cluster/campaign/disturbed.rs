//! One story is played three times side by side, each with an operator of its own: one that is left in peace, one that
//! is killed after every write, and one behind a faulty API server. After each step, all three must look the same.

use std::{sync::Arc, thread::sleep, time::Duration};

use anyhow::ensure;
use fastrand::Rng;
use larder_e2e::{Habit, LocalOperator, RedisCluster, Resource, S3, Sharded, World, Writer, eventually, operator};
use serde_json::{Value, json};

use super::{
    dice,
    end_state::assert_becomes_like,
    proxy::{Call, Fate, Proxy},
};

struct Stage {
    operator: LocalOperator,
    proxy: Proxy,
    world: World,
}

impl Stage {
    fn new() -> Self {
        let (world, proxy) = (World::bare(), Proxy::start());
        Self { operator: LocalOperator::start(&world.namespace, proxy.address), proxy, world }
    }

    fn three() -> [Self; 3] {
        let [calm, crashing, faulty] = [(); 3].map(|()| Self::new());
        let kill = Fate::After(Arc::new(crashing.operator.killer()));
        crashing.proxy.set_policy(move |call| if call == Call::Write { kill.clone() } else { Fate::Pass });
        let mut dice = dice();
        faulty.proxy.set_policy(move |call| mistreat(call, &mut dice));
        [calm, crashing, faulty]
    }

    fn writes(&self) -> usize {
        self.proxy.take_calls().into_iter().filter(|call| *call == Call::Write).count()
    }
}

fn mistreat(call: Call, dice: &mut Rng) -> Fate {
    let milliseconds = Duration::from_millis;
    match (call, dice.u8(..100)) {
        (_, 0..4) => Fate::Refuse(500),
        (_, 4..8) => Fate::Refuse(429),
        (Call::Watch, 8..25) => Fate::Expire,
        (Call::Watch, 25..50) => Fate::Lag(milliseconds(dice.u64(..500))),
        (Call::Watch, _) => Fate::End(milliseconds(dice.u64(..8000))),
        (Call::List, 8..50) => Fate::Stale,
        (Call::Write, 8..16) => Fate::Refuse(409),
        // Each of these costs ten seconds.
        (Call::Write, 16) => Fate::LoseAnswer,
        (Call::Write | Call::Get | Call::Leading, 17) => Fate::Vanish,
        _ => Fate::Pass,
    }
}

#[track_caller]
fn assert_alike([model, others @ ..]: [&RedisCluster; 3]) {
    others.into_iter().for_each(|cache| assert_becomes_like(cache, model));
}

/// Invariant 6.
#[track_caller]
fn assert_writing_stops(stages: &[Stage; 3]) {
    stages.iter().for_each(|stage| stage.proxy.set_policy(|_| Fate::Pass));
    assert!(stages.iter().all(|stage| stage.writes() > 10), "the operators wrote through their proxies");
    eventually("three seconds with no write", || {
        sleep(Duration::from_secs(3));
        let writes = stages.each_ref().map(Stage::writes);
        ensure!(writes == [0; 3], "there were {writes:?}");
        Ok(())
    });
}

#[test]
fn creating_and_deleting_end_alike() {
    play_without_shards(&[]);
}

#[test]
#[ignore = "slow: three clusters, and a hundred starts of the operator"]
fn scaling_and_a_rollout_end_alike() {
    play_without_shards(&[
        json!({"replicas": 3}),
        json!({"config": {"databases": 4, "hz": 20}}),
        json!({"replicas": 2}),
    ]);
}

fn play_without_shards(changes: &[Value]) {
    let _lab = World::alone();
    operator::stop();
    let stages = Stage::three();
    let caches = stages.each_ref().map(|stage| RedisCluster::create(&stage.world, "shop", json!({"replicas": 2})));
    assert_alike(caches.each_ref());
    caches.iter().for_each(RedisCluster::fill);
    let writers = caches.each_ref().map(|cache| Writer::start(cache, Habit::default()));
    for change in changes {
        caches.iter().for_each(|cache| cache.change(change.clone()));
        assert_alike(caches.each_ref());
    }
    for (cache, writer) in caches.iter().zip(writers) {
        writer.finish().assert_nothing_lost(cache);
        cache.assert_filled();
    }
    assert_writing_stops(&stages);
    caches.iter().for_each(|cache| cache.delete());
}

#[test]
#[ignore = "slow: three clusters of three shards"]
fn resharding_a_backup_and_a_last_backup_end_alike() {
    let _lab = World::alone();
    operator::stop();
    let stages = Stage::three();
    let stores = stages.each_ref().map(|stage| S3::start(&stage.world));
    let caches = [0, 1, 2].map(|index| {
        let backup = json!({"store": stores[index].store("backups"), "beforeDeletion": true});
        Sharded::create(&stages[index].world, "shop", json!({"shards": 2, "replicas": 1, "backup": backup}))
    });
    assert_alike(caches.each_ref().map(|cache| &**cache));
    let writers = caches.each_ref().map(|cache| cache.writer(Habit::default(), ""));
    for shards in [3, 2] {
        caches.iter().for_each(|cache| cache.change(json!({"shards": shards})));
        assert_alike(caches.each_ref().map(|cache| &**cache));
    }
    for (cache, writer) in caches.iter().zip(writers) {
        cache.assert_nothing_lost(&writer.finish());
        cache.world.apply(&Resource::manifest("RedisBackup", "first", json!({"clusterName": "shop"})));
    }
    for cache in &caches {
        cache.world.wait_for_field("redisbackup", "first", "/status/phase", &json!("Ready"));
        cache.delete();
        assert_eq!(cache.world.list("redisbackup", "").len(), 2);
    }
    let files = stores.each_ref().map(|store| store.files("backups").len());
    assert!(files[0] >= 4 && files == [files[0]; 3], "{files:?}");
    assert_writing_stops(&stages);
}

#[test]
fn no_lasting_fault_of_the_api_server_makes_a_hot_loop() {
    const SECONDS: usize = 8;
    /// The operator has a watch for each kind of resource and child, and one for users' Secrets.
    const WATCHES: usize = 15;
    let _lab = World::alone();
    operator::stop();
    let faults = [
        (Call::Write, Fate::Refuse(409), 1),
        (Call::Write, Fate::Refuse(429), 1),
        (Call::Watch, Fate::Refuse(500), WATCHES),
        (Call::Watch, Fate::Expire, WATCHES),
        (Call::Watch, Fate::End(Duration::ZERO), WATCHES),
    ];
    let stages = faults.each_ref().map(|_| Stage::new());
    let caches = stages.each_ref().map(|stage| RedisCluster::create(&stage.world, "shop", json!({"replicas": 1})));
    caches.iter().for_each(|cache| cache.wait_ready());
    for ((stage, cache), (victim, fate, _)) in stages.iter().zip(&caches).zip(faults.clone()) {
        stage.proxy.set_policy(move |call| if call == victim { fate.clone() } else { Fate::Pass });
        cache.change(json!({"config": {"hz": 20}}));
    }
    // The first retries are meant to be quick.
    sleep(Duration::from_secs(2));
    stages.iter().for_each(|stage| drop(stage.proxy.take_calls()));
    sleep(Duration::from_secs(SECONDS as u64));
    let counts = Vec::from_iter(stages.iter().zip(&faults).map(|(stage, (victim, _, callers))| {
        (stage.proxy.take_calls().iter().filter(|call| *call == victim).count(), callers * SECONDS * 2)
    }));
    assert!(counts.iter().all(|(calls, most)| (1..=*most).contains(calls)), "calls, and the most allowed: {counts:?}");
    stages.iter().for_each(|stage| stage.proxy.set_policy(|_| Fate::Pass));
    for cache in &caches {
        cache.wait_ready();
        assert_eq!(cache.setting("hz"), "20");
    }
}

#[test]
#[ignore = "slow: it stops the installed operator"]
fn a_new_primary_is_routed_while_the_watch_of_leases_is_silent() {
    let _lab = World::alone();
    operator::stop();
    let stage = Stage::new();
    let cache = RedisCluster::ready(&stage.world, "shop", json!({"replicas": 2}));
    let successor = cache.replicas().remove(0);
    stage.proxy.set_policy(|call| if call == Call::Watch { Fate::Mute("leases") } else { Fate::Pass });
    cache.annotate("switchover", Some(&format!("{successor}@1")));
    let routed = "/spec/selector/statefulset.kubernetes.io~1pod-name";
    stage.world.wait_for_field("service", &cache.base, routed, &json!(successor));
    stage.proxy.set_policy(|_| Fate::Pass);
    cache.wait_for_events("SwitchoverDone");
    cache.wait_ready();
    assert_eq!(cache.primary(), successor);
}
