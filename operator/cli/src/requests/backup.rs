//! `kubectl larder backup`: creates a RedisBackup, and waits until it is complete.

use anyhow::{Result, ensure};
use kube::{ResourceExt, api::ObjectMeta};
use larder_api::{
    backup::{DeletionPolicy, RedisBackup, RedisBackupSpec, RedisBackupStatus},
    status::{Condition, Phase},
};

use super::runner::{RequestRunner, WAITING};
use crate::cache::{REDIS, resource_path};

impl RequestRunner<'_> {
    pub async fn back_up(&self, name: Option<String>) -> Result<()> {
        let cache = self.cache;
        ensure!(cache.kind == REDIS, "{cache} cannot be backed up; only a RedisCluster can");
        ensure!(
            cache.object.spec.backup.is_some(),
            "{cache} has no spec.backup; add it to say where backups are stored"
        );
        let backups = resource_path("RedisBackup", Some(cache.namespace()));
        let generate_name = name.is_none().then(|| format!("{}-", cache.name()));
        let backup = RedisBackup {
            metadata: ObjectMeta { name, generate_name, ..ObjectMeta::default() },
            spec: RedisBackupSpec { cluster_name: cache.name().into(), when_deleted: DeletionPolicy::default() },
            status: None,
        };
        let name = cache.connection.create(&backups, &backup).await?.name_any();
        self.poll(&format!("RedisBackup {name} was not cancelled"), async || {
            let RedisBackup { status, .. } = cache.connection.get(&backups, &name).await?;
            let RedisBackupStatus { phase, conditions, .. } = status.unwrap_or_default();
            let ready = conditions.iter().find(|condition| condition.name == Condition::READY);
            let line = format!("RedisBackup {name}: {}", ready.map_or(WAITING, |ready| &ready.message));
            ensure!(phase != Some(Phase::Failed), line);
            Ok((phase == Some(Phase::Ready), line))
        })
        .await
    }
}
