//! The messages about the external server that a cluster with `spec.follow` replicates from.
//!
//! Its credentials travel only in these messages. No pod stores them.

use serde::{Deserialize, Serialize};

use crate::shards::Slots;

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
    pub tls: Option<SourceTlsFiles>,
    /// The replication IDs of the new histories that the user has agreed to copy, separated by commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_history: Option<String>,
    /// For a shard: it follows the source's primary that has these slots. They are empty until the layout is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<Slots>,
}

/// All values are PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SourceTlsFiles {
    pub authorities: Option<String>,
    /// A certificate and its key.
    pub identity: Option<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceStatus {
    pub revision: String,
    pub link: SourceLink,
    /// From a shard: the slots of each of the source's primaries, ordered by their first slot.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layout: Vec<Slots>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SourceLink {
    Copying,
    Up,
    Failed(String),
    /// The source's data no longer continues the copy, so the engine is kept from syncing with it.
    #[serde(rename_all = "camelCase")]
    Diverged {
        /// The source's replication ID.
        history: String,
        is_empty: bool,
    },
}
