//! Backups and restores, against a real S3 server.

mod finalizers;
mod in_place;
mod restore;
mod schedule;
mod stores;

use anyhow::ensure;
use larder_e2e::{Resource, TestEnv, eventually, items, text};
use serde_json::{Value, json};

fn request(env: &TestEnv, name: &str, cluster: &str, when_deleted: &str) {
    env.apply(&Resource::manifest("RedisBackup", name, json!({"clusterName": cluster, "whenDeleted": when_deleted})));
}

/// Waits until a RedisBackup's Ready condition has this reason, and returns its status.
#[track_caller]
fn wait_for(env: &TestEnv, name: &str, reason: &str) -> Value {
    eventually(&format!("RedisBackup {name} to say {reason}"), || {
        let status = env.try_get("redisbackup", name)?["status"].take();
        ensure!(
            items(&status["conditions"]).iter().any(|it| it["type"] == "Ready" && it["reason"] == reason),
            "{status}"
        );
        Ok(status)
    })
}

/// The backup's folder in the bucket.
fn folder(status: &Value) -> String {
    text(&status["store"]["url"]).replacen("s3://caches/", "", 1)
}

fn files(status: &Value) -> [String; 2] {
    ["dump.rdb", "manifest.json"].map(|name| format!("{}/{name}", folder(status)))
}
