//! Commands to the agent of a sharded cluster. Each names what it relies on, so that a late one does nothing.

use std::{fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::{Method, Slots};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    Meet(Vec<IpAddr>),
    Forget(Vec<String>),
    /// Take these slots, if they have no owner.
    Claim(Slots),
    /// Open the ports, if this node is a primary with this ID.
    Serve(String),
    /// Become a replica of the node with this ID, unless this node owns slots.
    Follow(String),
    /// Reset to an empty primary, if this node is still a replica of the node with this ID.
    Abandon(String),
    /// Replace the primary with this ID.
    Succeed {
        of: String,
        how: Succession,
    },
    Move(Transfer),
    /// Clear the migrating or importing state that a finished migration has left on these slots.
    Unmark(Slots),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Succession {
    /// `CLUSTER FAILOVER`: the primary pauses until the replica has every write.
    Handover,
    /// `CLUSTER FAILOVER TAKEOVER`: there is no vote, since the primary is known to have stopped.
    Takeover,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Transfer {
    pub slots: Slots,
    /// The IDs of the two primaries.
    pub from: String,
    pub to: String,
    pub method: Method,
    /// The number of shards that the migration was planned for.
    pub shards: u32,
}

/// What the source of a slot migration asks of the target's agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ask {
    /// Load this function library, unless one with its name exists.
    Library(String),
    Import {
        slots: Slots,
        from: String,
    },
    Own(Slots),
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Meet(addresses) => write!(f, "introducing this node to those at {addresses:?}"),
            Self::Forget(ids) => write!(f, "forgetting the dead nodes {ids:.8?}"),
            Self::Claim(slots) => write!(f, "taking the unowned slots {slots}"),
            Self::Serve(id) => write!(f, "opening the ports as the primary {id:.8}"),
            Self::Follow(id) => write!(f, "following the primary {id:.8}"),
            Self::Abandon(id) => write!(f, "resetting to an empty primary: this replica has no data from {id:.8}"),
            Self::Succeed { of, how: Succession::Handover } => write!(f, "asking {of:.8} to hand over"),
            Self::Succeed { of, how: Succession::Takeover } => write!(f, "taking over from {of:.8}, which has stopped"),
            Self::Move(Transfer { slots, from, to, method, .. }) => {
                let how = if *method == Method::KeyByKey { "key by key" } else { "atomically" };
                write!(f, "moving {} slots from {from:.8} to {to:.8}, {how}", slots.len())
            }
            Self::Unmark(slots) => write!(f, "clearing the migration state of the slots {slots}"),
        }
    }
}
