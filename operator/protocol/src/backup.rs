//! The messages about backups and restores, and the layout of a backup in its bucket.
//!
//! Credentials travel only in these messages. No pod stores them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::shards::Slots;

/// The two files in a backup's folder. The manifest is written last, and removed first.
pub const RDB_FILE: &str = "dump.rdb";
pub const MANIFEST_FILE: &str = "manifest.json";
/// With shards, each shard has its own RDB file, whose name has this prefix.
pub const SHARD_FILE_PREFIX: &str = "shard-";

/// The key in an object store's Secret that holds additional CAs to trust.
pub const AUTHORITIES: &str = "ca.crt";

/// Whether this key of a Secret, or this environment variable, configures an object store.
pub fn is_store_variable(name: &str) -> bool {
    name == AUTHORITIES || ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|prefix| name.starts_with(prefix))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupManifest {
    /// Raised only if an earlier release would restore the wrong data.
    pub format: u32,
    pub engine: String,
    pub engine_version: String,
    pub files: Vec<BackupFile>,
}

impl BackupManifest {
    pub const FORMAT: u32 = 1;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupFile {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
    /// When the engine took the snapshot, in seconds since 1970 on its node's clock. An agent of version 1 leaves it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_at: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<FileShard>,
}

/// Which shard a file of a sharded backup is from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileShard {
    pub index: u32,
    /// How many files the backup has.
    pub of: u32,
    pub slots: Slots,
}

/// An operation on an object store. The operator may send it any number of times, and the agent does it once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoreTask {
    pub id: String,
    #[serde(rename = "work")]
    pub request: StoreRequest,
    /// Environment variables from the object store's Secret.
    pub variables: BTreeMap<String, String>,
    pub traceparent: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoreRequest {
    #[serde(rename = "verb")]
    pub operation: StoreOperation,
    pub url: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Absent for a cluster without shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "part")]
    pub scope: Option<ShardScope>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ShardScope {
    /// Write one shard's file under this name, and no manifest.
    File(String),
    /// Write the manifest of these files.
    Manifest(Vec<BackupFile>),
    /// Download the file of this shard, if there is one.
    Shard(u32),
    /// Remove every shard's file.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StoreOperation {
    BackUp,
    Restore,
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TaskState {
    Running,
    /// With the file that was written or read.
    Done(Option<BackupFile>),
    /// The agent retries after a backoff, if the operator sends the task again.
    Failed(String),
}
