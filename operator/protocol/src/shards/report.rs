//! What an agent reports about its engine in cluster mode. In a healthy cluster, none of it changes.

use serde::{Deserialize, Serialize};

use super::{ClusterView, FailoverMode};
use crate::{failover::EngineVersion, health::MemoryUsage};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeReport {
    pub view: ClusterView,
    /// The ports are open. An engine starts with them closed, so that no replica copies it before its role is certain.
    pub serving: bool,
    /// `cluster_state` is `ok`. It is not while a primary cannot reach most others, nor for some seconds after.
    #[serde(rename = "up")]
    pub cluster_ok: bool,
    pub data: Freshness,
    /// The node is a replica, and is in sync with a reachable primary.
    pub linked: bool,
    /// A replica's replication offset while its link is down, and otherwise 0.
    pub offset: u64,
    /// How a primary was promoted, if it was a replica before.
    pub promoted_by: Option<FailoverMode>,
    pub memory: MemoryUsage,
    pub method: MigrationMethod,
    /// The agent is running a slot migration.
    #[serde(rename = "moving")]
    pub migrating: bool,
    /// The error of its last migration.
    #[serde(rename = "moveFailure")]
    pub migration_error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Freshness {
    #[default]
    None,
    /// The data is from the volume, or the link has been down for three node timeouts.
    Stale,
    Fresh,
}

/// How an engine migrates slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MigrationMethod {
    /// Atomically, started by a command to the source.
    Export,
    /// Atomically, started by a command to the target.
    Import,
    #[default]
    #[serde(other)]
    KeyByKey,
}

impl MigrationMethod {
    pub fn of(is_valkey: bool, EngineVersion { major, minor }: EngineVersion) -> Self {
        match is_valkey {
            true if major >= 9 => Self::Export,
            false if (major, minor) >= (8, 4) => Self::Import,
            _ => Self::KeyByKey,
        }
    }
}

impl NodeReport {
    pub fn id(&self) -> &str {
        &self.view.me.id
    }

    pub fn is_primary(&self) -> bool {
        self.view.me.follows.is_none()
    }

    pub fn follows(&self, id: &str) -> bool {
        self.view.me.follows.as_deref() == Some(id)
    }

    pub fn owns_slots(&self) -> bool {
        !self.view.me.slots.is_empty()
    }

    /// The node with the greater rank has the newer data.
    pub fn rank(&self) -> (Freshness, u64) {
        (self.data, self.offset)
    }
}
