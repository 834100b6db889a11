//! The slots that a shard owns. Its Lease has them, and an engine claims no others, whatever gossip has told it.
//!
//! A move is a [`Transfer`] in both Leases, and the target's Lease decides it:
//!
//! 1. The target records the transfer, and then the source does. From here on, a new primary of the source keeps the keys,
//!    but does not serve the slots.
//! 2. The source copies the keys, and pauses writes.
//! 3. Once its replicas have every key, the target adds the slots to its Lease. It serves them, and closes its transfer.
//! 4. The source reads the target's Lease. It drops the slots and their keys, or else serves them again.

use serde::{Deserialize, Serialize};

use super::Slots;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ownership {
    /// Increases with every change.
    pub version: u64,
    pub slots: Slots,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfer: Option<Transfer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub slots: Slots,
    pub direction: Direction,
}

/// Each has the number of the other shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    To(u32),
    From(u32),
}

/// What a primary's engine claims in gossip.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub required: Slots,
    /// The slots of a move that this pod is running. The move itself adds or removes them.
    pub optional: Slots,
    /// Every slot that the Lease mentions.
    pub related: Slots,
}

impl Ownership {
    pub fn new(slots: Slots) -> Self {
        Self { version: 1, slots, transfer: None }
    }

    fn next(&self, slots: Slots, transfer: Option<Transfer>) -> Self {
        Self { version: self.version + 1, slots, transfer }
    }

    fn moving(&self) -> Slots {
        self.transfer.as_ref().map(|transfer| transfer.slots.clone()).unwrap_or_default()
    }

    pub fn with_transfer(&self, transfer: Transfer) -> Self {
        self.next(self.slots.clone(), Some(transfer))
    }

    /// Keeps the transfer open.
    pub fn with_slots(&self, slots: &Slots) -> Self {
        self.next(Slots::union([&self.slots, slots]), self.transfer.clone())
    }

    /// Closes the transfer, and leaves the slots as they are.
    pub fn closed(&self) -> Self {
        self.next(self.slots.clone(), None)
    }

    pub fn emptied(&self) -> Self {
        self.next(Slots::default(), None)
    }

    /// Closes the transfer, and gives up its slots.
    fn released(&self) -> Self {
        self.next(self.slots.without(&self.moving()), None)
    }

    /// Closes an outgoing transfer as the target's Lease has decided it. Returns `None` until it has.
    pub fn settled_by(&self, target: &Self) -> Option<Self> {
        let has_slots = self.moving().without(&target.slots).is_empty();
        target.transfer.is_none().then(|| if has_slots { self.released() } else { self.closed() })
    }

    /// The shard whose Lease decides an outgoing transfer.
    pub fn target(&self) -> Option<u32> {
        match self.transfer.as_ref()?.direction {
            Direction::To(shard) => Some(shard),
            Direction::From(_) => None,
        }
    }

    /// `is_moving` says that this pod is running the transfer.
    pub fn claim(&self, is_moving: bool) -> Claim {
        let left_out = if is_moving || self.target().is_some() { self.moving() } else { Slots::default() };
        Claim {
            required: self.slots.without(&left_out),
            optional: if is_moving { left_out } else { Slots::default() },
            related: Slots::union([&self.slots, &self.moving()]),
        }
    }
}
