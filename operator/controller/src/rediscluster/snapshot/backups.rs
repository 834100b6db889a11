//! The RedisBackups that matter to a cluster.

use std::cmp::Reverse;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    backup::{RedisBackup, RedisBackupStatus, SCHEDULED_LABEL},
    redis::RedisClusterSpec,
    requests::{self, RESTORE},
    status::Condition,
};

use super::restore_request::safety_backup_name;
use crate::{
    kubernetes::{Owner, Reader},
    runtime::{Kind, Object},
};

/// Each field is filled only if the spec makes use of it.
#[derive(Clone, Debug, Default)]
pub struct Backups {
    /// The ones that this cluster's schedule has made, newest first.
    pub scheduled: Vec<BackupState>,
    /// The name of one that is running. Slots must not move meanwhile.
    pub running: Option<String>,
    /// The one that is made before the cluster is deleted.
    pub last: Option<BackupState>,
    /// The one that `spec.restore` names.
    pub to_restore: Option<BackupState>,
    /// The one that the restore annotation names.
    pub requested: Option<BackupState>,
    /// The one that is made before that restore.
    pub safety: Option<BackupState>,
}

#[derive(Clone, Debug, Default)]
pub struct BackupState {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    pub status: RedisBackupStatus,
}

pub fn last_backup_name(owner: &Owner) -> String {
    format!("{}-last-{}", owner.key.name, owner.short_uid())
}

impl Backups {
    pub(super) fn observe(reader: Reader, spec: &RedisClusterSpec) -> Self {
        let (resource, owner) = (reader.resource(), &reader.resource().owner);
        // A backup that cannot be decoded must not stop its cluster's reconcile.
        let matching = |prefix: &str, test: &dyn Fn(&Object) -> bool| -> Vec<RedisBackup> {
            let objects = reader.with_prefix(Kind::RedisBackup, prefix);
            objects.iter().filter(|object| test(object)).filter_map(|object| object.decode().ok()).collect()
        };
        let named = |name: &str| matching(name, &|object| object.key.name == name).pop().map(BackupState::from);
        let request = resource.annotation(RESTORE);
        let mut backups = Self {
            requested: request.and_then(|token| named(requests::target(token))),
            safety: request.and_then(|token| named(&safety_backup_name(owner, token))),
            last: resource.deleting.then(|| named(&last_backup_name(owner))).flatten(),
            to_restore: spec.restore.as_ref().and_then(|restore| named(restore.backup_name.as_ref()?)),
            ..Self::default()
        };
        if spec.backup.as_ref().is_some_and(|backup| backup.schedule.is_some()) {
            // By UID, so that a new, empty cluster of the same name never pushes out the old one's backups.
            let is_own =
                |it: &RedisBackup| it.metadata.labels.iter().any(|all| all.get(SCHEDULED_LABEL) == Some(&owner.uid));
            let candidates = matching(&format!("{}-", resource.name()), &|object| !object.deleting);
            backups.scheduled = candidates.into_iter().filter(is_own).map(BackupState::from).collect();
            backups.scheduled.sort_by_key(|it| Reverse((it.created, it.name.clone())));
        }
        if spec.shards.is_some() {
            let running = matching("", &|object| object.running).into_iter();
            backups.running =
                running.filter(|it| it.spec.cluster_name == resource.name()).find_map(|it| it.metadata.name);
        }
        backups
    }
}

impl From<RedisBackup> for BackupState {
    fn from(RedisBackup { metadata, status, .. }: RedisBackup) -> Self {
        Self {
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            created: metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            status: status.unwrap_or_default(),
        }
    }
}

impl BackupState {
    pub fn ready_condition(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.name == Condition::READY)
    }
}
