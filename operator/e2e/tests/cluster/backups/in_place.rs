//! A restore into an existing cache.

use larder_e2e::{RedisCluster, S3, ShardedCluster, TestEnv, eventually, text};
use larder_lab::Run;
use redis::{ConnectionLike, cmd};
use serde_json::json;

use super::{files, wait_for};

fn fill(client: &mut dyn ConnectionLike, value: &str) {
    (0..20).for_each(|key| cmd("SET").arg(key).arg(value).exec(client).unwrap());
    cmd("SET").arg(value).arg(1).exec(client).unwrap();
}

#[track_caller]
fn assert_has(client: &mut dyn ConnectionLike, value: &str, not: &str) {
    (0..20).for_each(|key| assert_eq!(cmd("GET").arg(key).query(client), Ok(value.to_owned())));
    assert_eq!(cmd("EXISTS").arg(not).query(client), Ok(false));
}

fn restore(env: &TestEnv, backup: &str) -> anyhow::Result<String> {
    env.plugin(&["restore", "shop", "--from", backup, "--replace-data"]).read()
}

#[test]
#[ignore = "slow: it starts the cache four times"]
fn a_restore_needs_a_confirmation_and_a_backup_and_can_be_taken_back() {
    let env = TestEnv::shared();
    let mut s3 = S3::start(&env);
    let spec = json!({"replicas": 2, "storage": {"size": "1Gi"}, "backup": {"store": s3.store("all")}});
    let cache = RedisCluster::ready(&env, "shop", spec);
    fill(&mut cache.client(), "old");
    ["old", "damaged"]
        .iter()
        .for_each(|name| drop(env.plugin(&["backup", "shop", "--backup-name", name]).read().unwrap()));
    s3.put(&files(&wait_for(&env, "damaged", "Complete"))[0], b"not a backup");
    fill(&mut cache.client(), "new");
    let (pods, password, request) =
        (cache.pod_instances(), cache.password(), || cache.status()["requests"]["restore"].clone());

    assert!(env.plugin(&["restore", "shop", "--from=old"]).read().is_err());
    cache.annotate("restore", Some("old@another-uid@1"));
    assert!(cache.wait_for_events("RestoreRefused")[0].contains("this resource's UID"));
    s3.kill();
    assert!(format!("{:#}", restore(&env, "old").unwrap_err()).contains("was not backed up"));
    assert_eq!(cache.pod_instances(), pods);
    s3.restart();

    restore(&env, "old").unwrap();
    cache.wait_ready();
    assert_has(&mut cache.client(), "old", "new");
    let safety = text(&request()["safetyBackup"]);
    assert!(format!("{:#}", restore(&env, "damaged").unwrap_err()).contains("to go back"));
    restore(&env, &safety).unwrap();
    cache.wait_ready();
    assert_has(&mut cache.client(), "new", "damaged");
    assert_eq!((cache.password(), &cache.status()["dataLoss"]), (password, &json!(null)));
}

#[test]
#[ignore = "slow: it starts the cache twice"]
fn shards_are_restored_although_the_operator_restarts() {
    let env = TestEnv::exclusive();
    let s3 = S3::start(&env);
    let cache =
        ShardedCluster::ready(&env, "shop", json!({"shards": 2, "replicas": 2, "backup": {"store": s3.store("all")}}));
    fill(&mut cache.client(), "old");
    env.plugin(&["backup", "shop", "--backup-name=old"]).read().unwrap();
    fill(&mut cache.client(), "new");
    cache.annotate("restore", Some(&format!("old@{}@1", text(&cache.try_get().unwrap()["metadata"]["uid"]))));
    cache.wait_for_events("RestoreClearing");
    larder_e2e::operator::stop();
    larder_e2e::operator::start();
    eventually("the restore", || {
        let request = &cache.status()["requests"]["restore"];
        anyhow::ensure!(request["stage"] == "Done", "{request}");
        Ok(())
    });
    cache.assert_healthy(2);
    assert_has(&mut cache.client(), "old", "new");
    assert!(cache.status()["dataLoss"].is_null());
}
