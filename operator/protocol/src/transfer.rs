//! Backups, restores and external sources: the messages about them, and the layout of a backup in its bucket.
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
pub struct Manifest {
    /// Raised only if an earlier release would restore the wrong data.
    pub format: u32,
    pub engine: String,
    pub engine_version: String,
    pub files: Vec<File>,
}

impl Manifest {
    pub const FORMAT: u32 = 1;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Share>,
}

/// Which shard a file of a sharded backup is from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub index: u32,
    /// How many files the backup has.
    pub of: u32,
    pub slots: Slots,
}

/// An operation on an object store. The operator may send it any number of times, and the agent does it once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: String,
    pub work: Work,
    /// Environment variables from the object store's Secret.
    pub variables: BTreeMap<String, String>,
    pub traceparent: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub verb: Verb,
    pub url: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Absent for a cluster without shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    /// Write one shard's file under this name, and no manifest.
    File(String),
    /// Write the manifest of these files.
    Manifest(Vec<File>),
    /// Download the file of this shard, if there is one.
    Shard(u32),
    /// Remove every shard's file.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    BackUp,
    Restore,
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Progress {
    Running,
    /// With the file that was written or read.
    Done(Option<File>),
    /// The agent retries after a backoff, if the operator sends the task again.
    Failed(String),
}

/// The external server that a cluster replicates from during a migration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    /// Changes whenever any other field does.
    pub revision: String,
    pub host: String,
    pub port: u16,
    pub username: Option<String>,
    pub password: Vec<u8>,
    pub tls: Option<SourceTls>,
}

/// All values are PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SourceTls {
    pub authorities: Option<String>,
    /// A certificate and its key.
    pub identity: Option<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Following {
    pub revision: String,
    pub link: SourceLink,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SourceLink {
    Copying,
    Up,
    Failed(String),
}
