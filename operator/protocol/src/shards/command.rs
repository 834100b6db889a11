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
    /// In a standby: drop these slots once the Lease of the shard `to` has them.
    GiveSlots {
        slots: Slots,
        to: u32,
    },
    /// This and the next three are for a shard that an agent of version 1 leads. Open the ports, if this node is a primary
    /// with this ID.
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
    /// For an agent of version 1: clear the migrating or importing state that a finished migration has left on these slots.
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
    /// The numbers of the source's and the target's shard. Version 1 has none.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub between: (u32, u32),
}

fn is_unset(between: &(u32, u32)) -> bool {
    *between == (0, 0)
}

/// What the source of a move asks of the target's agent, in this order. The move ends when the connection does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MigrationRequest {
    /// Record the transfer, and let the source log in to the engine with this password.
    Prepare { migration: SlotMigration, password: String },
    /// Answer once the replicas have all that has been copied. It may be repeated.
    Sync,
    /// The source has sent every key, and takes no writes. Add the slots to the Lease.
    Commit,
    /// Serve the slots.
    Claim,
}

impl fmt::Display for ShardCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Meet(addresses) => write!(f, "introducing this node to those at {addresses:?}"),
            Self::Forget(ids) => write!(f, "forgetting the dead nodes {ids:.8?}"),
            Self::AddSlots(slots) => write!(f, "taking the unowned slots {slots}"),
            Self::GiveSlots { slots, to } => write!(f, "giving the slots {slots} to shard {to}, as the source has"),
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
