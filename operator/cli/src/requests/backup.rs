//! `kubectl larder backup`: creates a RedisBackup, and waits until it is complete.

use anyhow::{Result, ensure};
use larder_api::{
    backup::RedisBackupStatus,
    status::{Condition, Phase},
};
use serde::Deserialize;
use serde_json::json;

use super::runner::{RequestRunner, WAITING};
use crate::{
    cache::{REDIS, resource_path},
    json::name_of,
};

impl RequestRunner<'_> {
    pub async fn back_up(&self, name: Option<String>) -> Result<()> {
        let cache = self.cache;
        ensure!(cache.kind == REDIS, "{cache} cannot be backed up; only a RedisCluster can");
        ensure!(
            cache.object["spec"]["backup"].is_object(),
            "{cache} has no spec.backup; add it to say where backups are stored"
        );
        let backups = resource_path("RedisBackup", Some(cache.namespace()));
        let backup = json!({
            "apiVersion": format!("{}/v1", larder_api::GROUP),
            "kind": "RedisBackup",
            "metadata": name.map_or(json!({"generateName": format!("{}-", cache.name())}), |name| json!({"name": name})),
            "spec": {"clusterName": cache.name()},
        });
        let created = cache.connection.create(&backups, &backup).await?;
        let name = name_of(&created);
        self.poll(&format!("RedisBackup {name} was not cancelled"), async || {
            let status = RedisBackupStatus::deserialize(&cache.connection.get(&backups, name).await?["status"]);
            let RedisBackupStatus { phase, conditions, .. } = status.unwrap_or_default();
            let ready = conditions.iter().find(|condition| condition.name == Condition::READY);
            let line = format!("RedisBackup {name}: {}", ready.map_or(WAITING, |ready| &ready.message));
            ensure!(phase != Some(Phase::Failed), line);
            Ok((phase == Some(Phase::Ready), line))
        })
        .await
    }
}
