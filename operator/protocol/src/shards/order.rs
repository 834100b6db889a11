//! What an agent can be told to do with its engine. Each order says what it relies on, so that a late one does nothing.

use std::{fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::{Method, Slots};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    Meet(Vec<IpAddr>),
    Forget(Vec<String>),
    /// Take these slots, which nobody has.
    Claim(Slots),
    /// Open the ports, as the primary with this ID.
    Serve(String),
    /// Become a replica of this node. Only one that owns no slot obeys.
    Follow(String),
    /// Start anew as an empty primary, if it still is a replica of this node.
    Abandon(String),
    /// Take the place of the primary with this ID.
    Succeed {
        of: String,
        how: Succession,
    },
    Move(Transfer),
    /// Drop the marks that a finished move has left on these slots.
    Unmark(Slots),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Succession {
    /// The primary pauses until the replica has every write.
    Handover,
    /// With no vote, since the primary is known to have stopped.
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
    /// The number of shards that it was planned for.
    pub shards: u32,
}

/// From the source of a move to the agent of its target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ask {
    /// Add this library of functions, unless there is one of its name.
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
            Self::Meet(addresses) => write!(f, "meeting the nodes at {addresses:?}"),
            Self::Forget(ids) => write!(f, "forgetting the dead nodes {ids:.8?}"),
            Self::Claim(slots) => write!(f, "taking the slots {slots}, which nobody has"),
            Self::Serve(id) => write!(f, "serving as the primary {id:.8}"),
            Self::Follow(id) => write!(f, "following the primary {id:.8}"),
            Self::Abandon(id) => write!(f, "starting empty, having no data of {id:.8}"),
            Self::Succeed { of, how: Succession::Handover } => write!(f, "asking {of:.8} to hand over"),
            Self::Succeed { of, how: Succession::Takeover } => write!(f, "taking over from {of:.8}, which has stopped"),
            Self::Move(Transfer { slots, from, to, method, .. }) => {
                let how = if *method == Method::KeyByKey { "key by key" } else { "atomically" };
                write!(f, "moving {} slots from {from:.8} to {to:.8}, {how}", slots.len())
            }
            Self::Unmark(slots) => write!(f, "ending the move of the slots {slots}"),
        }
    }
}
