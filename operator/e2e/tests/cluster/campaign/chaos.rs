//! Random kills, drains, partitions, stalls, starvation, memory pressure and full disks, one after another, while clients
//! write to a cache that is three quarters full.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Context;
use larder_campaign::short_or_long;
use larder_e2e::{
    Overwriter, Recorder, RedisCluster, ShardedCluster, ShardedDataset, TestEnv, Writer, WriterOptions, eventually,
};
use redis::cmd;
use serde_json::{Value, json};

use super::rng;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillEngine,
    KillAgent,
    DeletePod,
    Drain,
    Cut(Duration),
    Stall(Duration),
    Starve(Duration),
    StarveAll(Duration),
    /// A full sync, while the data is overwritten at full speed.
    SyncUnderLoad,
    ExhaustMemory,
    FillDisk,
}

/// Three quarters of the `maxmemory` that a limit of 160 MiB gives.
const MEGABYTES: usize = 72;

impl Fault {
    fn inject(self, cache: &RedisCluster, pod: &str) {
        let (env, node) = (cache.env, cache.env.node_of(pod));
        match self {
            Self::KillEngine => cache.engine(pod).kill().unwrap(),
            Self::KillAgent => cache.agent(pod).kill().unwrap(),
            Self::DeletePod => drop(env.kubectl(&["delete", "pod", pod])),
            Self::Drain => {
                env.drain(node, &cache.selector());
                env.kubectl(&["uncordon", &format!("node{node}")]);
            }
            Self::Cut(time) => env.cut_for(node, time),
            Self::Stall(time) => cache.while_frozen(pod, || sleep(time)),
            Self::Starve(time) => cache.starve(&[pod.into()], time),
            Self::StarveAll(time) => cache.starve(&Vec::from_iter(cache.pod_instances().into_keys()), time),
            Self::SyncUnderLoad => {
                let _load = Overwriter::start(cache, MEGABYTES);
                cmd("CLIENT").arg(&["KILL", "TYPE", "replica"]).exec(&mut cache.admin(&cache.primary())).unwrap();
                sleep(Duration::from_secs(5));
            }
            Self::ExhaustMemory => cache.exhaust_memory(pod),
            Self::FillDisk => {
                cache.fill_disk(pod);
                sleep(Duration::from_secs(3));
                eventually("the disk to be freed", || Ok(fs::remove_file(cache.data_dir(pod).join("filler"))?));
            }
        }
    }
}

#[test]
fn no_sequence_of_faults_loses_an_acknowledged_write() {
    inject_faults("Replicated");
}

#[test]
#[ignore = "slow"]
fn no_sequence_of_faults_breaks_a_promise_of_async() {
    inject_faults("Async");
}

/// A second copy protects against the loss of a node only while no two pods of a group share one.
fn template() -> Value {
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "matchLabelKeys": ["cache.larder.dev/shard"],
        "labelSelector": {"matchLabels": {"cache.larder.dev/name": "shop"}}}]);
    json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}}})
}

fn inject_faults(durability: &str) {
    let (env, mut rng) = (TestEnv::exclusive(), rng());
    let storage = rng.bool().then(|| json!({"size": "900Mi", "storageClassName": "expandable"}));
    // The lab's volumes with a real size are in memory, and count towards the container's limit.
    let resources = json!({"limits": {"memory": if storage.is_some() { "1200Mi" } else { "160Mi" }}});
    let (config, template) = (json!({"maxmemory": "96mb"}), template());
    let cache = RedisCluster::create(
        &env,
        "shop",
        json!({"durability": durability, "storage": storage, "resources": resources, "config": config, "podTemplate": template}),
    );
    eventually("the cache", || env.lab.provision_expandable_volumes(&env.namespace).and(cache.check_ready()));
    cache.fill();
    let bulk = Vec::from_iter((0..Overwriter::fill(&cache, MEGABYTES)).map(|key| format!("bulk:{key}")));
    let end = Instant::now() + Duration::from_secs(short_or_long(30, 30 * 60));
    let mut faults = Vec::new();
    while Instant::now() < end {
        // Each kind comes once before any comes again.
        if faults.is_empty() {
            let time = Duration::from_millis(rng.u64(500..10_000));
            faults = vec![Fault::KillEngine, Fault::KillAgent, Fault::DeletePod, Fault::Drain, Fault::SyncUnderLoad];
            faults.extend([Fault::Cut, Fault::Stall, Fault::Starve, Fault::StarveAll].map(|fault| fault(time)));
            faults.push(if storage.is_some() { Fault::FillDisk } else { Fault::ExhaustMemory });
        }
        let fault = faults.swap_remove(rng.usize(..faults.len()));
        let pod = if rng.bool() { cache.primary() } else { rng.choice(cache.replicas()).unwrap() };
        println!("{fault:?} at {pod}, in epoch {}", cache.epoch());
        let (writers, confirming) = (
            Writer::pair(&cache),
            Writer::start(&cache, WriterOptions { waits_for_replica: true, ..WriterOptions::default() }),
        );
        let recorder = (!cache.is_async()).then(|| Recorder::start(&cache));
        let is_planned = matches!(fault, Fault::DeletePod | Fault::Drain | Fault::SyncUnderLoad | Fault::FillDisk);
        let is_harmless = is_planned || (pod != cache.primary() && !matches!(fault, Fault::StarveAll(_)));
        fault.inject(&cache, &pod);
        cache.wait_recovered();

        let history = Writer::finish_all(writers);
        if is_harmless {
            history.assert_nothing_lost(&cache)
        } else {
            history.assert_loss_is_bounded(&cache)
        }
        match recorder {
            Some(recorder) => assert!(recorder.is_linearizable()),
            None if history.acks.iter().all(|ack| ack.engine == history.acks[0].engine) => {}
            None => history.assert_old_primary_stopped_first(),
        }
        confirming.finish().assert_nothing_lost(&cache);
        cache.assert_filled();
        assert_eq!(cmd("EXISTS").arg(&bulk).query(&mut cache.client()), Ok(bulk.len()));
        cache.wait_for_reason("DataLost", "NoLoss");
        // Otherwise the writers' keys would fill the cache in a long run.
        let written: Vec<String> = cmd("KEYS").arg("written:*").query(&mut cache.client()).unwrap();
        cmd("UNLINK").arg(written).exec(&mut cache.client()).unwrap();
    }
}

#[test]
#[ignore = "slow"]
fn no_fault_during_a_resharding_loses_a_key_with_atomic_moves() {
    inject_faults_while_resharding("valkey");
}

#[test]
#[ignore = "slow"]
fn no_fault_during_a_resharding_loses_a_key_with_moves_key_by_key() {
    inject_faults_while_resharding("redis");
}

fn inject_faults_while_resharding(engine: &str) {
    let (env, mut rng) = (TestEnv::exclusive(), rng());
    let storage = rng.bool().then(|| json!({"size": "1Gi"}));
    let spec = json!({"engine": engine, "shards": 2, "replicas": 2, "storage": storage, "podTemplate": template()});
    let cache = ShardedCluster::ready(&env, "shop", spec);
    let dataset = ShardedDataset::write(&mut cache.client(), 40_000);
    let end = Instant::now() + Duration::from_secs(short_or_long(120, 15 * 60));
    let mut faults = Vec::new();
    for shards in [3, 2].into_iter().cycle().take_while(|_| Instant::now() < end) {
        if faults.is_empty() {
            let time = Duration::from_millis(rng.u64(500..8_000));
            faults = vec![Fault::KillEngine, Fault::KillAgent, Fault::DeletePod];
            faults.extend([Fault::Cut, Fault::Stall, Fault::Starve].map(|fault| fault(time)));
        }
        let fault = faults.swap_remove(rng.usize(..faults.len()));
        let (recorder, writer) = (Recorder::start(&cache), cache.writer(WriterOptions::default(), ""));
        cache.change(json!({"shards": shards}));
        // Shard 2 takes part in every move.
        let other = eventually("a move to be under way", || {
            let direction = cache.try_shard_record(2)?["ownership"]["transfer"]["direction"].take();
            direction["to"].as_u64().or(direction["from"].as_u64()).context("there is none")
        });
        let shard = if rng.bool() { 2 } else { other as usize };
        let pod = if rng.u8(..4) > 0 { cache.primary_of(shard) } else { cache.replica_of(shard) };
        println!("{fault:?} at {pod}, on the way to {shards} shards");
        fault.inject(&cache, &pod);

        cache.wait_each_shard_recovered(shards);
        cache.assert_healthy(shards);
        cache.assert_nothing_lost(&writer.finish());
        assert!(recorder.is_linearizable());
        dataset.assert_intact(&mut cache.client());
        cache.assert_no_key_is_doubled();
        cache.wait_for_reason("DataLost", "NoLoss");
    }
}
