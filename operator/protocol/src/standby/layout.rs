//! How a standby's shards follow a resharding of the source.
//!
//! Each shard replicates the source's shard with its number, so the keys move by themselves: one stream adds them, and the
//! other then deletes them. The standby must not apply the deletion first, or a forced promotion would find them nowhere.
//!
//! 1. Before it commits a move, the source puts a [`move_marker`] into the stream that will delete the keys. The standby's
//!    shard stops there.
//! 2. The other shard reports that it has the keys. The operator then moves the slots between the two Leases.
//! 3. The first shard goes on, once its [`SlotGuard`](super::SlotGuard) has seen that.

use super::StandbyReport;
use crate::shards::{Ownership, ShardCommand, Slots};

/// The length of the version at the end of a marker.
pub const MARKER_DIGITS: usize = 20;

/// Applications do not know the data ID, so no value of theirs passes for a marker.
pub fn marker_prefix(data_id: &str) -> String {
    format!("larder-move-{data_id}-")
}

/// `version` is that of the ownership which has the move's transfer.
pub fn move_marker(data_id: &str, version: u64) -> String {
    format!("{}{version:0MARKER_DIGITS$}", marker_prefix(data_id))
}

/// Takes each shard's number, its ownership, and its holder's report. Returns the next command, and the shard that it is for.
///
/// The shard that loses slots first records a transfer, so that an interrupted step is finished without the source.
pub fn next_layout_step(shards: &[(u32, Ownership, Option<&StandbyReport>)]) -> Option<(u32, ShardCommand)> {
    if let Some(giver) = shards.iter().map(|(_, own, _)| own).find(|own| own.transfer.is_some()) {
        let (taker, own, _) = shards.iter().find(|(index, ..)| Some(*index) == giver.target())?;
        let missing = giver.transfer.as_ref()?.slots.without(&own.slots);
        return (!missing.is_empty()).then_some((*taker, ShardCommand::AddSlots(missing)));
    }
    let owned = Slots::union(shards.iter().map(|(_, own, _)| &own.slots));
    shards.iter().find_map(|(taker, own, report)| {
        let arrived = (*report)?.copied_slots.without(&own.slots);
        let unowned = arrived.without(&owned);
        if !unowned.is_empty() {
            return Some((*taker, ShardCommand::AddSlots(unowned)));
        }
        shards.iter().find_map(|(giver, own, report)| {
            // Both of the source's shards list a slot for a moment.
            let slots = arrived.within(&own.slots).without((*report)?.source_slots.as_ref()?);
            (!slots.is_empty()).then_some((*giver, ShardCommand::GiveSlots { slots, to: *taker }))
        })
    })
}
