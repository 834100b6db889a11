//! Volumes that are damaged or full.

use std::{fs, os::unix::fs::FileExt, path::PathBuf};

use anyhow::ensure;
use larder_e2e::{RedisCluster, ShardedCluster, TestEnv, Writer, WriterOptions, consistently, eventually, operator};
use larder_lab::Run;
use redis::cmd;
use serde_json::{Value, json};

/// A volume of the default class is as full as the machine's disk, and the agent keeps no damaged files on a full one.
fn on_volumes_of_their_own(env: &TestEnv, mut spec: Value) -> RedisCluster<'_> {
    spec["storage"] = json!({"size": "64Mi", "storageClassName": "expandable"});
    let cache = RedisCluster::create(env, "shop", spec);
    eventually("the cache to get its volumes", || {
        env.lab.provision_expandable_volumes(&env.namespace).and(cache.check_ready())
    });
    cache
}

/// Overwrites the start of the pod's append-only file with this suffix, and kills its engine. Returns the file, and what
/// it held before.
fn damage(cache: &RedisCluster, pod: &str, suffix: &str) -> (PathBuf, Vec<u8>) {
    let engine = cache.engine(pod);
    engine.freeze().unwrap();
    let files = fs::read_dir(cache.data_dir(pod).join("appendonlydir")).unwrap().map(|entry| entry.unwrap().path());
    let path = files.filter(|path| path.to_string_lossy().ends_with(suffix)).max().unwrap();
    let intact = fs::read(&path).unwrap();
    fs::File::options().write(true).open(&path).unwrap().write_all_at(b"not what it was", 0).unwrap();
    engine.kill().unwrap();
    (path, intact)
}

#[test]
fn damaged_files_are_set_aside_beside_a_primary_and_left_alone_without_one() {
    let env = TestEnv::shared();
    let cache = on_volumes_of_their_own(&env, json!({"replicas": 2}));
    cache.fill();
    let before = cache.pod_instances();
    for (pod, suffix) in [(cache.replicas().remove(0), ".incr.aof"), (cache.primary(), ".base.rdb")] {
        damage(&cache, &pod, suffix);
        cache.wait_recovered();
        assert!(cache.data_dir(&pod).join("damaged-appendonlydir").exists());
        cache.assert_filled();
    }
    assert_eq!(cache.pod_instances(), before);

    cache.switch_to(&cache.pod(0));
    cache.reconfigure(json!({"replicas": 1}));
    let (path, intact) = damage(&cache, &cache.pod(0), ".manifest");
    let damaged = fs::read(&path).unwrap();
    assert!(cache.wait_for_reason("Ready", "DamagedFiles").contains("check-aof"));
    consistently(3, "the file is untouched", || {
        ensure!(fs::read(&path)? == damaged && cache.status()["primary"].is_null());
        Ok(())
    });
    fs::write(&path, intact).unwrap();
    cache.wait_ready();
    cache.assert_filled();
}

#[test]
#[ignore = "slow: the case without shards stands for it"]
fn a_shards_replica_with_damaged_files_syncs_again() {
    let env = TestEnv::shared();
    let spec = json!({"engine": "redis", "shards": 1, "replicas": 2});
    let cache = ShardedCluster::converted(on_volumes_of_their_own(&env, spec));
    cmd("SET").arg(&["kept", "1"]).exec(&mut cache.client()).unwrap();
    let replica = cache.replica_of(0);
    damage(&cache, &replica, ".base.rdb");
    eventually("the replica to have the data again", || {
        ensure!(cache.data_dir(&replica).join("damaged-appendonlydir").exists());
        ensure!(cache.try_info(&replica, "db0")?.starts_with("keys=1,"));
        cache.check_ready()
    });
}

#[test]
fn a_filling_volume_is_named_early_and_a_full_one_costs_the_primary_its_role() {
    let env = TestEnv::shared();
    let cache = on_volumes_of_their_own(&env, json!({"replicas": 2}));
    let (primary, writer) = (cache.primary(), Writer::start(&cache, WriterOptions::default()));
    fs::write(cache.data_dir(&primary).join("first"), vec![1; 55 << 20]).unwrap();
    assert!(cache.wait_for_reason("Degraded", "VolumeFilling").contains(&format!("data-{primary} ")));
    assert!(env.plugin(&["status", "shop"]).read().unwrap().contains("% full"));
    let series = format!("namespace=\"{}\",name=\"shop\",claim=\"data-{primary}\"}} 0.", env.namespace);
    assert!(operator::metrics(&operator::leader()).unwrap().contains(&series));
    assert_eq!(cache.epoch(), 1);

    cache.fill_disk(&primary);
    eventually("a handover", || (cache.epoch() == 2).then_some(()).ok_or(anyhow::anyhow!("there is none")));
    writer.wait_for_writes();
    assert_ne!(cache.primary(), primary);
    cache.change(json!({"storage": {"size": "128Mi"}}));
    eventually("the volumes to grow", || {
        env.lab.provision_expandable_volumes(&env.namespace)?;
        ensure!(cache.condition("Degraded")?["status"] == "False");
        cache.check_ready()
    });
    writer.finish().assert_nothing_lost(&cache);
}

/// The kubelet evicts a pod whose `emptyDir` is over its limit, and the data would go with the pod.
#[test]
fn the_only_pod_gives_up_its_local_copy_before_it_outgrows_its_limit() {
    let env = TestEnv::shared();
    let template = json!({"spec": {"volumes": [{"name": "data", "emptyDir": {"sizeLimit": "32Mi"}}]}});
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 1, "podTemplate": template}));
    let (before, files) = (cache.pod_instances(), cache.data_dir(&cache.pod(0)).join("appendonlydir"));
    eventually("a local copy", || Ok(fs::metadata(files.join("appendonly.aof.manifest"))?));
    cache.fill_megabytes(40);
    eventually("the copy to be deleted", || {
        ensure!(!files.exists());
        Ok(())
    });
    assert!(env.kubectl(&["logs", &cache.pod(0)]).contains("the disk is running out of room"));
    cache.fill();
    assert_eq!((cache.pod_instances(), super::key_count(&cache)), (before, 1401));
}
