//! Backups: the RedisBackup resource, and the parts of a RedisCluster that make and restore them.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    names::OBJECT_NAME_PATTERN,
    status::{Condition, Phase},
};

/// On a RedisCluster with `backup.beforeDeletion`.
pub const LAST_BACKUP_FINALIZER: &str = "cache.larder.dev/last-backup";
/// On a RedisBackup with `whenDeleted: Delete`.
pub const FILES_FINALIZER: &str = "cache.larder.dev/backup-files";
/// On a RedisBackup that a schedule made, with its cluster's UID. Retention counts no other.
pub const SCHEDULED_LABEL: &str = "cache.larder.dev/scheduled-by";

/// Which cluster to back up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "cache.larder.dev",
    version = "v1",
    kind = "RedisBackup",
    namespaced,
    doc = "One backup of a RedisCluster, in the store that the cluster names.",
    status = "RedisBackupStatus",
    validation = Rule::new("self.metadata.name.size() <= 63").message("metadata.name may have 63 characters"),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.bytes"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#
    )
)]
#[serde(rename_all = "camelCase")]
pub struct RedisBackupSpec {
    /// A RedisCluster in the same namespace, which has `spec.backup`. It cannot be changed.
    #[schemars(length(max = 42), pattern(r"^[a-z][a-z0-9-]*$"))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot be changed; create another RedisBackup"))]
    pub cluster_name: String,
    /// What happens to the files in the bucket when this resource is deleted.
    #[serde(default)]
    pub when_deleted: Retention,
}

/// How far the backup is, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedisBackupStatus {
    /// Pending, Running, and then Ready or Failed for good. Terminating while its files are removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The backup's own folder. A RedisCluster's `restore.store` takes it as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<Store>,
    /// The pod that it is taken from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// That pod's UID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_uid: Option<String>,
    /// With shards: where each one is taken from, in place of `pod`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<BackupShard>,
    /// The size of the RDB file or files, once the backup is complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<i64>,
    /// The file's checksum, in hex. With shards, the manifest has one for each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// Ready and Degraded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupShard {
    /// The shard's number.
    pub index: i32,
    /// The hash slots in its file.
    pub slots: String,
    /// The pod that it is taken from.
    pub pod: String,
    /// That pod's UID.
    pub pod_uid: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Store {
    /// `s3://BUCKET/PATH`, `gs://BUCKET/PATH` or `az://CONTAINER/PATH`. The path is taken literally, with no escapes.
    #[schemars(length(max = 1024), pattern(r"^(s3|gs|az)://[-._a-zA-Z0-9]+(/.*)?$"))]
    pub url: String,
    /// The address of a server other than the cloud's own, such as an S3-compatible one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(r"^https?://[^@?# ]+$"))]
    pub endpoint: Option<String>,
    /// An S3 bucket's region. If absent, the pod's `AWS_REGION`, or us-east-1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(r"^[-a-zA-Z0-9]+$"))]
    pub region: Option<String>,
    /// A Secret in the same namespace, with keys such as `AWS_ACCESS_KEY_ID`. If absent, the pod's cloud identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(OBJECT_NAME_PATTERN))]
    pub secret_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    /// Where backups go. Each gets a folder under `NAMESPACE/NAME/` there.
    pub store: Store,
    /// A cron expression, in UTC, such as `0 3 * * *` or `@hourly`. If absent, backups are made only on demand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub schedule: Option<String>,
    /// How many of the schedule's complete backups to keep. Older ones are removed, with their files.
    #[serde(default = "seven")]
    #[schemars(range(min = 1, max = 1000))]
    pub keep: i32,
    /// Hold up the deletion of this resource until a last backup is complete.
    #[serde(default)]
    pub before_deletion: bool,
}

fn seven() -> i32 {
    7
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// The expression that these times follow from.
    pub schedule: String,
    /// When the next backup starts.
    #[schemars(extend("format" = "date-time"))]
    pub next: String,
    /// The first time on the schedule since the newest complete backup. While it lies in the past, a backup is owed.
    #[schemars(extend("format" = "date-time"))]
    pub due: String,
    /// The schedule's newest complete RedisBackup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.backupName) != has(self.store)").message("give either backupName or store"))]
pub struct Restore {
    /// A RedisBackup in the same namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(OBJECT_NAME_PATTERN))]
    pub backup_name: Option<String>,
    /// Any RDB file, a backup's folder, or the folder above it, which stands for the newest complete backup there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<Store>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Retention {
    #[default]
    Retain,
    Delete,
}
