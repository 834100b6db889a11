//! Runs one scenario three times side by side, each with its own operator: one undisturbed, one that is killed after
//! every write, and one behind a faulty API server. After each step, all three caches must be in the same state.

use std::{sync::Arc, thread::sleep, time::Duration};

use anyhow::ensure;
use fastrand::Rng;
use larder_e2e::{
    LocalOperator, RedisCluster, Resource, S3, ShardedCluster, TestEnv, Writer, WriterOptions, eventually, operator,
};
use serde_json::{Value, json};

use super::{
    end_state::assert_becomes_like,
    proxy::{Call, Proxy, Treatment},
    rng,
};

struct Variant {
    operator: LocalOperator,
    proxy: Proxy,
    env: TestEnv,
}

impl Variant {
    fn new() -> Self {
        let (env, proxy) = (TestEnv::unlocked(), Proxy::start());
        Self { operator: LocalOperator::start(&env.namespace, proxy.address), proxy, env }
    }

    fn three() -> [Self; 3] {
        let [healthy, crashing, faulty] = [(); 3].map(|()| Self::new());
        let kill = Treatment::DropResponseThen(Arc::new(crashing.operator.killer()));
        crashing.proxy.set_policy(move |call| if call == Call::Write { kill.clone() } else { Treatment::Pass });
        let mut rng = rng();
        faulty.proxy.set_policy(move |call| random_fault(call, &mut rng));
        [healthy, crashing, faulty]
    }

    fn writes(&self) -> usize {
        self.proxy.take_calls().into_iter().filter(|call| *call == Call::Write).count()
    }
}

fn random_fault(call: Call, rng: &mut Rng) -> Treatment {
    let milliseconds = Duration::from_millis;
    match (call, rng.u8(..100)) {
        (_, 0..4) => Treatment::Refuse(500),
        (_, 4..8) => Treatment::Refuse(429),
        (Call::Watch, 8..25) => Treatment::Expire,
        (Call::Watch, 25..50) => Treatment::Lag(milliseconds(rng.u64(..500))),
        (Call::Watch, _) => Treatment::End(milliseconds(rng.u64(..8000))),
        (Call::List, 8..50) => Treatment::Stale,
        (Call::Write, 8..16) => Treatment::Refuse(409),
        // Each of these costs ten seconds.
        (Call::Write, 16) => Treatment::DropResponse,
        (Call::Write | Call::Get | Call::LeaderElection, 17) => Treatment::DropRequest,
        _ => Treatment::Pass,
    }
}

#[track_caller]
fn assert_alike([reference, others @ ..]: [&RedisCluster; 3]) {
    others.into_iter().for_each(|cache| assert_becomes_like(cache, reference));
}

/// Once the faults end, each operator must converge and write nothing more.
#[track_caller]
fn assert_writing_stops(variants: &[Variant; 3]) {
    variants.iter().for_each(|variant| variant.proxy.set_policy(|_| Treatment::Pass));
    assert!(variants.iter().all(|variant| variant.writes() > 10), "the operators wrote through their proxies");
    eventually("three seconds with no write", || {
        sleep(Duration::from_secs(3));
        let writes = variants.each_ref().map(Variant::writes);
        ensure!(writes == [0; 3], "there were {writes:?}");
        Ok(())
    });
}

#[test]
fn creating_and_deleting_end_alike() {
    run_without_shards(&[]);
}

#[test]
#[ignore = "slow: three clusters, and a hundred starts of the operator"]
fn scaling_and_a_rollout_end_alike() {
    run_without_shards(&[
        json!({"replicas": 3}),
        json!({"config": {"databases": 4, "hz": 20}}),
        json!({"replicas": 2}),
    ]);
}

fn run_without_shards(changes: &[Value]) {
    let _lab = TestEnv::exclusive();
    operator::stop();
    let variants = Variant::three();
    let caches = variants.each_ref().map(|variant| RedisCluster::create(&variant.env, "shop", json!({"replicas": 2})));
    assert_alike(caches.each_ref());
    caches.iter().for_each(RedisCluster::fill);
    let writers = caches.each_ref().map(|cache| Writer::start(cache, WriterOptions::default()));
    for change in changes {
        caches.iter().for_each(|cache| cache.change(change.clone()));
        assert_alike(caches.each_ref());
    }
    for (cache, writer) in caches.iter().zip(writers) {
        writer.finish().assert_nothing_lost(cache);
        cache.assert_filled();
    }
    assert_writing_stops(&variants);
    caches.iter().for_each(|cache| cache.delete());
}

#[test]
#[ignore = "slow: three clusters of three shards"]
fn resharding_a_backup_and_a_last_backup_end_alike() {
    let _lab = TestEnv::exclusive();
    operator::stop();
    let variants = Variant::three();
    let stores = variants.each_ref().map(|variant| S3::start(&variant.env));
    let caches = [0, 1, 2].map(|index| {
        let backup = json!({"store": stores[index].store("backups"), "beforeDeletion": true});
        ShardedCluster::create(&variants[index].env, "shop", json!({"shards": 2, "replicas": 1, "backup": backup}))
    });
    assert_alike(caches.each_ref().map(|cache| &**cache));
    let writers = caches.each_ref().map(|cache| cache.writer(WriterOptions::default(), ""));
    for shards in [3, 2] {
        caches.iter().for_each(|cache| cache.change(json!({"shards": shards})));
        assert_alike(caches.each_ref().map(|cache| &**cache));
    }
    for (cache, writer) in caches.iter().zip(writers) {
        cache.assert_nothing_lost(&writer.finish());
        cache.env.apply(&Resource::manifest("RedisBackup", "first", json!({"clusterName": "shop"})));
    }
    for cache in &caches {
        cache.env.wait_for_field("redisbackup", "first", "/status/phase", &json!("Ready"));
        cache.delete();
        assert_eq!(cache.env.list("redisbackup", "").len(), 2);
    }
    let files = stores.each_ref().map(|store| store.files("backups").len());
    assert!(files[0] >= 4 && files == [files[0]; 3], "{files:?}");
    assert_writing_stops(&variants);
}

#[test]
fn no_lasting_fault_of_the_api_server_makes_a_hot_loop() {
    const SECONDS: usize = 8;
    /// The operator has a watch for each kind of resource and child, and one for users' Secrets.
    const WATCHES: usize = 15;
    let _lab = TestEnv::exclusive();
    operator::stop();
    let faults = [
        (Call::Write, Treatment::Refuse(409), 1),
        (Call::Write, Treatment::Refuse(429), 1),
        (Call::Watch, Treatment::Refuse(500), WATCHES),
        (Call::Watch, Treatment::Expire, WATCHES),
        (Call::Watch, Treatment::End(Duration::ZERO), WATCHES),
    ];
    let variants = faults.each_ref().map(|_| Variant::new());
    let caches = variants.each_ref().map(|variant| RedisCluster::create(&variant.env, "shop", json!({"replicas": 1})));
    caches.iter().for_each(|cache| cache.wait_ready());
    for ((variant, cache), (victim, treatment, _)) in variants.iter().zip(&caches).zip(faults.clone()) {
        variant.proxy.set_policy(move |call| if call == victim { treatment.clone() } else { Treatment::Pass });
        cache.change(json!({"config": {"hz": 20}}));
    }
    // The first retries are meant to be quick.
    sleep(Duration::from_secs(2));
    variants.iter().for_each(|variant| drop(variant.proxy.take_calls()));
    sleep(Duration::from_secs(SECONDS as u64));
    let counts = Vec::from_iter(variants.iter().zip(&faults).map(|(variant, (victim, _, callers))| {
        (variant.proxy.take_calls().iter().filter(|call| *call == victim).count(), callers * SECONDS * 2)
    }));
    assert!(counts.iter().all(|(calls, most)| (1..=*most).contains(calls)), "calls, and the most allowed: {counts:?}");
    variants.iter().for_each(|variant| variant.proxy.set_policy(|_| Treatment::Pass));
    for cache in &caches {
        cache.wait_ready();
        assert_eq!(cache.setting("hz"), "20");
    }
}

#[test]
#[ignore = "slow: it stops the installed operator"]
fn a_new_primary_is_routed_while_the_watch_of_leases_is_silent() {
    let _lab = TestEnv::exclusive();
    operator::stop();
    let variant = Variant::new();
    let cache = RedisCluster::ready(&variant.env, "shop", json!({"replicas": 2}));
    let successor = cache.replicas().remove(0);
    variant.proxy.set_policy(|call| if call == Call::Watch { Treatment::Mute("leases") } else { Treatment::Pass });
    cache.annotate("switchover", Some(&format!("{successor}@1")));
    let routed = "/spec/selector/statefulset.kubernetes.io~1pod-name";
    variant.env.wait_for_field("service", &cache.base, routed, &json!(successor));
    variant.proxy.set_policy(|_| Treatment::Pass);
    cache.wait_for_events("SwitchoverDone");
    cache.wait_ready();
    assert_eq!(cache.primary(), successor);
}
