//! What an agent reports of its engine. While all is well, none of it changes.

use serde::{Deserialize, Serialize};

use super::{Succession, View};
use crate::failover::EngineVersion;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    pub view: View,
    /// Its ports are open. Every run starts with them closed, so that no replica copies it before its role is certain.
    pub serving: bool,
    /// It takes commands for keys. A primary does not while it misses most others, nor for some seconds after.
    pub up: bool,
    pub data: Data,
    /// A replica is in sync with a primary that answers.
    pub linked: bool,
    /// Of a replica that is not linked, and so stands still.
    pub offset: u64,
    /// How a primary came to be one, if it was a replica before.
    pub promoted_by: Option<Succession>,
    pub memory: Memory,
    pub method: Method,
    /// It is carrying out a move.
    pub moving: bool,
    /// Why its last move failed.
    pub move_failure: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Data {
    #[default]
    None,
    /// From its volume, or from a link that has been down for long.
    Stale,
    Fresh,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// By its data. The figure is renewed only after a change that matters.
    pub used: u64,
    /// What its data may use; 0 if there is no limit.
    pub capacity: u64,
}

/// How an engine can move slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Method {
    /// Atomically, on a command to the source.
    Export,
    /// Atomically, on a command to the target.
    Import,
    #[default]
    #[serde(other)]
    KeyByKey,
}

impl Method {
    pub fn of(is_valkey: bool, EngineVersion { major, minor }: EngineVersion) -> Self {
        match is_valkey {
            true if major >= 9 => Self::Export,
            false if (major, minor) >= (8, 4) => Self::Import,
            _ => Self::KeyByKey,
        }
    }
}

impl Node {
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

    /// The greater one has the newer data.
    pub fn rank(&self) -> (Data, u64) {
        (self.data, self.offset)
    }
}
