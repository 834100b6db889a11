//! The messages about the external server that a cluster with `spec.follow` replicates from.
//!
//! Its credentials travel only in these messages. No pod stores them.

use serde::{Deserialize, Serialize};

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
    /// The replication ID of a new history that the user has agreed to copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_history: Option<String>,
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
