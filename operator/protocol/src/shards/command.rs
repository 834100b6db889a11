//! Commands to the agent of a sharded cluster. Each names what it relies on, so that a late one does nothing.

use std::{fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::{MigrationMethod, Slots};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ShardCommand {
    Meet(Vec<IpAddr>),
    Forget(Vec<String>),
    /// Take these slots, if they have no owner.
    #[serde(rename = "claim")]
    AddSlots(Slots),
    /// Open the ports, if this node is a primary with this ID.
    #[serde(rename = "serve")]
    OpenPorts(String),
    /// Become a replica of the node with this ID, unless this node owns slots.
    #[serde(rename = "follow")]
    Replicate(String),
    /// Reset to an empty primary, if this node is still a replica of the node with this ID.
    #[serde(rename = "abandon")]
    Reset(String),
    /// Replace the primary with this ID.
    #[serde(rename = "succeed")]
    Failover {
        of: String,
        #[serde(rename = "how")]
        mode: FailoverMode,
    },
    #[serde(rename = "move")]
    Migrate(SlotMigration),
    /// Clear the migrating or importing state that a finished migration has left on these slots.
    #[serde(rename = "unmark")]
    CloseSlots(Slots),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FailoverMode {
    /// `CLUSTER FAILOVER`: the primary pauses until the replica has every write.
    Handover,
    /// `CLUSTER FAILOVER TAKEOVER`: there is no vote, since the primary is known to have stopped.
    Takeover,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SlotMigration {
    pub slots: Slots,
    /// The IDs of the two primaries.
    pub from: String,
    pub to: String,
    pub method: MigrationMethod,
    /// The number of shards that the migration was planned for.
    pub shards: u32,
}

/// What the source of a slot migration asks of the target's agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MigrationRequest {
    /// Load this function library, unless one with its name exists.
    #[serde(rename = "library")]
    LoadLibrary(String),
    Import {
        slots: Slots,
        from: String,
    },
    #[serde(rename = "own")]
    TakeOwnership(Slots),
}

impl fmt::Display for ShardCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Meet(addresses) => write!(f, "introducing this node to those at {addresses:?}"),
            Self::Forget(ids) => write!(f, "forgetting the dead nodes {ids:.8?}"),
            Self::AddSlots(slots) => write!(f, "taking the unowned slots {slots}"),
            Self::OpenPorts(id) => write!(f, "opening the ports as the primary {id:.8}"),
            Self::Replicate(id) => write!(f, "following the primary {id:.8}"),
            Self::Reset(id) => write!(f, "resetting to an empty primary: this replica has no data from {id:.8}"),
            Self::Failover { of, mode: FailoverMode::Handover } => write!(f, "asking {of:.8} to hand over"),
            Self::Failover { of, mode: FailoverMode::Takeover } => {
                write!(f, "taking over from {of:.8}, which has stopped")
            }
            Self::Migrate(SlotMigration { slots, from, to, method, .. }) => {
                let how = if *method == MigrationMethod::KeyByKey { "key by key" } else { "atomically" };
                write!(f, "moving {} slots from {from:.8} to {to:.8}, {how}", slots.len())
            }
            Self::CloseSlots(slots) => write!(f, "clearing the migration state of the slots {slots}"),
        }
    }
}
