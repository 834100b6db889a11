//! Backups: the RedisBackup resource, and the parts of a RedisCluster that make and restore them.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    names::OBJECT_NAME_PATTERN,
    status::{Condition, Phase},
};

/// Delays the deletion of a RedisCluster with `backup.beforeDeletion` until its final backup is complete.
pub const LAST_BACKUP_FINALIZER: &str = "cache.larder.dev/last-backup";
/// Delays the deletion of a RedisBackup with `whenDeleted: Delete` until its files are deleted.
pub const FILES_FINALIZER: &str = "cache.larder.dev/backup-files";
/// Marks a scheduled RedisBackup with the UID of its RedisCluster. Retention deletes only backups with this label.
pub const SCHEDULED_LABEL: &str = "cache.larder.dev/scheduled-by";

/// The RedisCluster to back up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "cache.larder.dev",
    version = "v1",
    kind = "RedisBackup",
    namespaced,
    doc = "One backup of a RedisCluster, written to the store in that RedisCluster's `spec.backup`.",
    status = "RedisBackupStatus",
    validation = Rule::new("self.metadata.name.size() <= 63").message("metadata.name must have at most 63 characters"),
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
    /// The name of a RedisCluster in the same namespace. It must have `spec.backup`. This field cannot be changed.
    #[schemars(length(max = 42), pattern(r"^[a-z][a-z0-9-]*$"))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot be changed; create another RedisBackup"))]
    pub cluster_name: String,
    /// Whether the backup's files are kept or deleted when this resource is deleted.
    #[serde(default)]
    pub when_deleted: DeletionPolicy,
}

/// The progress and location of the backup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedisBackupStatus {
    /// Pending, then Running, and finally Ready or Failed. A failed backup stays failed. The phase is Terminating
    /// while the files are being deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The folder that holds this backup. To restore it, you can copy this into `restore.store` of a new RedisCluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<BackupStore>,
    /// The pod that the backup is taken from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// The UID of that pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_uid: Option<String>,
    /// With shards, the pod that each shard's file is taken from. It replaces `pod`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<BackupShard>,
    /// The total size of the RDB files. It is set when the backup is complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<i64>,
    /// The SHA-256 of the RDB file, in hex. With shards, the checksums are in the backup's manifest instead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// With shards, the files were taken less than this many seconds apart, by the clocks of their nodes. Absent if a pod's
    /// agent is too old to tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread_seconds: Option<i64>,
    /// The conditions Ready and Degraded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupShard {
    /// The number of the shard.
    pub index: i32,
    /// The hash slots in this shard's file.
    pub slots: String,
    /// The pod that this shard's file is taken from.
    pub pod: String,
    /// The UID of that pod.
    pub pod_uid: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupStore {
    /// `s3://BUCKET/PATH`, `gs://BUCKET/PATH` or `az://CONTAINER/PATH`. The path is used as written, without
    /// percent-decoding.
    #[schemars(length(max = 1024), pattern(r"^(s3|gs|az)://[-._a-zA-Z0-9]+(/.*)?$"))]
    pub url: String,
    /// The URL of a compatible server, such as your own S3 server. If absent, the cloud provider's endpoint is used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(r"^https?://[^@?# ]+$"))]
    pub endpoint: Option<String>,
    /// The region of an S3 bucket. If absent, the pod's `AWS_REGION` is used, or else us-east-1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(r"^[-a-zA-Z0-9]+$"))]
    pub region: Option<String>,
    /// The Secret, in the same namespace, that holds the credentials under keys such as `AWS_ACCESS_KEY_ID`. If absent,
    /// the pod's cloud identity is used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(OBJECT_NAME_PATTERN))]
    pub secret_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupConfig {
    /// The bucket and path for backups. Each backup gets a folder under `NAMESPACE/NAME/` there.
    pub store: BackupStore,
    /// When to take backups, as a cron expression, such as `0 3 * * *` or `@hourly`. If absent, backups are
    /// taken only on demand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub schedule: Option<String>,
    /// The time zone of `schedule`, such as `Europe/Berlin`. If absent, it is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
    /// How many complete scheduled backups to keep. Older ones are deleted together with their files.
    #[serde(default = "default_keep")]
    #[schemars(range(min = 1, max = 1000))]
    pub keep: i32,
    /// If true, deleting the RedisCluster takes a final backup, and waits until it is complete.
    #[serde(default)]
    pub before_deletion: bool,
}

fn default_keep() -> i32 {
    7
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// The cron expression that `next` and `due` were computed from.
    pub schedule: String,
    /// The time zone of that expression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// The next time on the schedule.
    #[schemars(extend("format" = "date-time"))]
    pub next: String,
    /// The first scheduled time after the newest complete backup. If it is in the past, a backup is overdue.
    #[schemars(extend("format" = "date-time"))]
    pub due: String,
    /// The name of the newest complete scheduled RedisBackup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.backupName) != has(self.store)")
    .message("must have either backupName or store; set exactly one of the two"))]
pub struct RestoreConfig {
    /// The name of the RedisBackup to restore, in the same namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(OBJECT_NAME_PATTERN))]
    pub backup_name: Option<String>,
    /// Where to restore from, instead of `backupName`. The URL can name an RDB file, the folder of one backup, or the
    /// parent folder of several. In the last case, the newest complete backup is restored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<BackupStore>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Retain,
    Delete,
}
