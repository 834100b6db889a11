//! What an agent reports about its engine in cluster mode. In a healthy cluster, none of it changes.

use serde::{Deserialize, Serialize};

use super::{ClusterView, FailoverMode};
use crate::health::MemoryUsage;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeReport {
    pub view: ClusterView,
    /// The client ports are open. An engine starts with them closed, until it has a role.
    pub serving: bool,
    /// `cluster_state` is `ok`. It is not while a primary cannot reach most others, nor for some seconds after.
    #[serde(rename = "up")]
    pub cluster_ok: bool,
    pub data: Freshness,
    /// The node is a replica, and is in sync with a reachable primary.
    pub linked: bool,
    /// A replica's replication offset while its link is down, and otherwise 0.
    pub offset: u64,
    /// From an agent of version 1: how a primary was promoted, if it was a replica before.
    pub promoted_by: Option<FailoverMode>,
    pub memory: MemoryUsage,
    pub method: MigrationMethod,
    /// The agent is moving slots, or cleaning up after a move.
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
    /// By the engine, from a snapshot.
    Export,
    /// The same in Redis 8.4. Only an agent of version 1 uses it, since it cannot wait for the target's replicas.
    Import,
    #[default]
    #[serde(other)]
    KeyByKey,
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
