//! A standby with shards.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::ensure;
use larder_e2e::{S3, ShardedCluster, ShardedDataset, TwoClusters, eventually, report, text};
use larder_lab::Run;
use redis::cmd;
use serde_json::{Value, json};

use super::{MEGABYTES, Traffic, assert_one_source};

const KEYS: usize = 6000;

fn start<'a>(
    clusters: &'a TwoClusters,
    mut spec: Value,
    megabytes: usize,
) -> ([ShardedCluster<'a>; 2], ShardedDataset) {
    (spec["shards"], spec["replicas"]) = (2.into(), 2.into());
    let mut client = ShardedCluster::ready(&clusters.sides[0], "shop", spec).client();
    let (dataset, mut value) = (ShardedDataset::write(&mut client, KEYS), vec![0; 100_000]);
    for number in 0..megabytes * 10 {
        fastrand::fill(&mut value);
        cmd("SET").arg(format!("large:{number}")).arg(&value).exec(&mut client).unwrap();
    }
    (clusters.create_standby("shop").map(ShardedCluster::converted), dataset)
}

#[track_caller]
fn wait_for_same_layout(source: &ShardedCluster, standby: &ShardedCluster, shards: usize) {
    source.wait_resharded();
    eventually("the standby to have the source's shards", || {
        ensure!(
            standby.owners() == source.owners() && standby.pods().len() == shards * 2,
            "{}",
            standby.status()["shards"]
        );
        Ok(())
    });
    standby.wait_in_sync_as("Standby");
    source.wait_in_sync_as("Source");
}

/// Each pod leads a client to every key, and refuses writes.
#[track_caller]
fn assert_serves_reads(standby: &ShardedCluster, dataset: &ShardedDataset) {
    standby.env.inside(|| {
        for pod in standby.pods() {
            let cli = |command: &str| {
                let (address, uri) = (text(&pod["status"]["podIP"]), standby.env.secret_text(&standby.base, "uri"));
                let mut cli = Command::new("valkey-cli");
                cli.args(["--no-auth-warning", "-3", "-c", "-u", &uri, "-h", &address]).feed(command)
            };
            eventually(&format!("{} to serve reads", pod["metadata"]["name"]), || {
                let said = cli("GET sample:0\nGET sample:6\nGET sample:12\nGET sample:18\nSET sample:0 x\n")?;
                let wanted = ["value 0", "value 6", "value 12", "value 18", "READONLY"];
                // Within a transaction, the gate leaves the engine's own view as it is.
                ensure!(wanted.iter().all(|it| said.contains(it)), "{said}{}", cli("MULTI\nCLUSTER NODES\nEXEC\n")?);
                Ok(())
            });
            for layout in ["SLOTS", "SHARDS", "NODES"] {
                let said = cli(&format!("CLUSTER {layout}\n").repeat(20)).unwrap();
                assert!(said.contains(&standby.base) && !said.contains("127.0.0."), "{said}");
            }
        }
        dataset.assert_intact(&mut standby.client());
    });
}

/// A read may fail while its slot moves, but must not miss the key. Returns how many succeeded, and how many failed.
fn read_while(standby: &ShardedCluster, work: impl FnOnce()) -> [usize; 2] {
    let is_done = AtomicBool::new(false);
    let read = || {
        let (mut client, mut counts) = (standby.client(), [0, 0]);
        for number in (0..KEYS).step_by(6).cycle().take_while(|_| !is_done.load(Ordering::Relaxed)) {
            let value = cmd("GET").arg(format!("sample:{number}")).query::<Option<String>>(&mut client);
            value.iter().for_each(|value| assert_eq!(*value, Some(format!("value {number}"))));
            counts[usize::from(value.is_err())] += 1;
            thread::sleep(Duration::from_millis(1));
        }
        counts
    };
    thread::scope(|scope| {
        let reader = scope.spawn(|| standby.env.inside(read));
        let result = catch_unwind(AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        result.and(reader.join()).unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// How many full copies each engine has served.
fn full_syncs_in(cache: &ShardedCluster) -> Vec<String> {
    cache.env.inside(|| Vec::from_iter(cache.pod_instances().keys().map(|pod| cache.info(pod, "sync_full"))))
}

fn follows_a_resharding_and_switches_both_ways(spec: Value) {
    let clusters = TwoClusters::connect();
    let (caches, dataset) = start(&clusters, spec, MEGABYTES);
    for (from, shards) in [(0, 3), (1, 2)] {
        let (source, standby) = (&caches[from], &caches[1 - from]);
        let old = source.writer_on_node(true);
        assert_serves_reads(standby, &dataset);
        let [served, failed] = read_while(standby, || {
            source.change(json!({"shards": shards}));
            wait_for_same_layout(source, standby, shards);
        });
        report(&format!("the standby served {served} reads during the resharding, and failed {failed}"));
        assert!(served > failed * 100);
        assert_serves_reads(standby, &dataset);

        let mut traffic = Traffic::from_now(&clusters);
        for cache in [source, standby] {
            let epoch = cache.shard_record(1)["epoch"].as_u64();
            cache.engine(&cache.primary_of(1)).kill().unwrap();
            eventually("another holder, with its replica", || {
                let record = cache.shard_record(1);
                ensure!(record["epoch"].as_u64() > epoch && record["eligible"][0].is_object(), "{record}");
                Ok(())
            });
            old.wait_for_writes();
            wait_for_same_layout(source, standby, shards);
        }
        traffic.assert_no_full_copy(shards, "the failovers");
        for cache in [source, standby].into_iter().filter(|_| shards == 2) {
            read_while(standby, || drop(cache.env.plugin(&["restart", "shop"]).read().unwrap()));
            wait_for_same_layout(source, standby, shards);
            traffic.assert_no_full_copy(shards, "a rollout");
        }

        let (new, full_syncs) = (standby.writer_on_node(false), full_syncs_in(standby));
        clusters.plugin_for_both(from, &["switch", "shop"]).read().unwrap();
        let (new, old) = (new.finish(), old.stop());
        assert_one_source(&old, &new);
        wait_for_same_layout(standby, source, shards);
        assert_serves_reads(source, &dataset);
        traffic.assert_no_full_copy(shards, "the switch");
        assert_eq!(full_syncs_in(standby), full_syncs, "a replica of the new source has taken a full copy");
        standby.env.inside(|| {
            standby.assert_nothing_lost(&old);
            dataset.assert_intact(&mut standby.client());
            standby.assert_no_key_is_doubled();
            standby.assert_healthy(shards as u64);
        });
    }
}

#[test]
#[ignore = "it needs two labs"]
fn valkey_follows_a_resharding_and_switches_both_ways() {
    follows_a_resharding_and_switches_both_ways(json!({}));
}

#[test]
#[ignore = "it needs two labs"]
fn redis_follows_a_resharding_and_switches_both_ways() {
    follows_a_resharding_and_switches_both_ways(json!({"engine": "redis", "storage": {"size": "1Gi"}}));
}

#[test]
#[ignore = "it needs two labs"]
fn redis_7_without_the_gate_follows_a_resharding_and_switches_both_ways() {
    follows_a_resharding_and_switches_both_ways(json!({"engine": "redis", "version": "7.0", "durability": "Async"}));
}

#[test]
#[ignore = "it needs two labs"]
fn a_promotion_in_the_middle_of_a_resharding_loses_no_moved_key() {
    let clusters = TwoClusters::connect();
    let ([old, new], dataset) = start(&clusters, json!({}), 0);
    let s3 = [old.env, new.env].map(|env| env.inside(|| S3::start(env)));
    old.reconfigure(json!({"backup": {"store": s3[0].store("backups")}}));
    new.reconfigure(json!({"backup": {"store": s3[1].store("backups")}}));
    new.env.plugin(&["backup", "shop", "--backup-name=copy"]).read().unwrap();

    // The standby's shard 1 gets the deletions of the moves, and shard 0 none of their keys.
    let (stalled, giver) = (new.pods_of(0), new.primary_of(1));
    let offset = || new.env.inside(|| new.info(&giver, "master_repl_offset"));
    let before = offset();
    new.while_stopped(&stalled[0], || {
        new.while_stopped(&stalled[1], || {
            // Its connection then ends, so that no key waits in a buffer.
            old.env.kubectl(&["delete", "pod", &old.replica_of(0)]);
            // A key of shard 1, to show that its stream runs up to the first move.
            cmd("SET").arg("a").arg(1).exec(&mut old.client()).unwrap();
            old.change(json!({"shards": 1}));
            old.assert_healthy(1);
            clusters.wan.set_cut(true).unwrap();
        })
    });
    assert_ne!(offset(), before);
    new.wait_for_reason("StandbyInSync", "PeerUnreachable");
    clusters.plugin(1, &["promote", "shop", "--force"]).read().unwrap();
    new.wait_for_reason("DataLost", "StandbyPromoted");
    new.env.inside(|| {
        new.assert_healthy(2);
        dataset.assert_intact(&mut new.client());
    });

    cmd("SET").arg("only here").arg(1).exec(&mut old.client()).unwrap();
    clusters.wan.set_cut(false).unwrap();
    old.wait_for_reason("Ready", "Diverged");
    assert_eq!(cmd("SET").arg("a").arg(1).exec(&mut old.client()).unwrap_err().code(), Some("NOREPLICAS"));
    old.env.plugin(&["backup", "shop"]).read().unwrap();
    clusters.plugin(0, &["rejoin", "shop", "--replace-data"]).read().unwrap();
    wait_for_same_layout(&new, &old, 2);
    assert_serves_reads(&old, &dataset);
    clusters.plugin_for_both(0, &["switch", "shop"]).read().unwrap();
    old.assert_healthy(2);
    dataset.assert_intact(&mut old.client());
    assert_eq!(cmd("EXISTS").arg("only here").query(&mut old.client()), Ok(0));

    let spec = json!({"shards": 2, "replicas": 1, "restore": {"backupName": "copy"}});
    let restored = ShardedCluster::ready(new.env, "restored", spec);
    new.env.inside(|| dataset.assert_intact(&mut restored.client()));
}
