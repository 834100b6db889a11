//! Which slots an engine of a standby with shards serves to readers.
//!
//! A replica serves the slots of its primary, which here is the placeholder. A second node that does not exist has all other
//! slots, so that the engine answers their keys with `MOVED`. No command gives slots to another node, but a message on the bus
//! does. The engines take that safely only for nodes from their `nodes.conf`, so one that lacks the second node is restarted.

use crate::shards::{ClusterNode, ClusterView, SLOTS, Slots, agent::ClusterOp};

/// The sizes and offsets of version 1 of the bus protocol, which all engines speak.
const HEADER: usize = 2256;
const CURRENT_EPOCH: usize = 16;
const SENDER: usize = 40;
const UPDATE: u16 = 7;

/// What makes the engine serve exactly `served`: a command, and then the bytes for its bus. The slots of real nodes are left
/// alone, since those would claim them again.
pub fn plan_reads(view: &ClusterView, served: &Slots) -> Option<(Option<ClusterOp>, Vec<u8>)> {
    let (own, others) = (view.placeholder.as_ref()?, view.other_shards.as_ref()?);
    let free = Slots::all().without(&view.slots_of_peers());
    // If a message took its last slot, the engine would follow the node that got it.
    let surplus = own.slots.without(served);
    let wanted = [(own, free.within(served)), (others, free.without(served))];
    let lacking = wanted.iter().filter(|(node, slots)| !slots.without(&node.slots).is_empty());
    let messages = lacking.zip(own.epoch.max(others.epoch) + 1..);
    let messages = Vec::from_iter(messages.flat_map(|((node, slots), epoch)| update(&view.me, node, slots, epoch)));
    (!messages.is_empty()).then(|| ((!surplus.is_empty()).then_some(ClusterOp::DeleteSlots(surplus)), messages))
}

/// It raises the engine's current epoch too, so that a later promotion has a higher one.
fn update(sender: &ClusterNode, node: &ClusterNode, slots: &Slots, epoch: u64) -> Vec<u8> {
    let mut bitmap = [0; SLOTS / 8];
    slots.iter().for_each(|slot| bitmap[usize::from(slot / 8)] |= 1 << (slot % 8));
    let body = [&epoch.to_be_bytes(), node.id.as_bytes(), &bitmap].concat();
    let (length, version, port) = ((HEADER + body.len()) as u32, 1u16, 0u16);
    let start =
        [&b"RCmb"[..], &length.to_be_bytes(), &version.to_be_bytes(), &port.to_be_bytes(), &UPDATE.to_be_bytes()];
    let mut message = start.concat();
    for (offset, field) in [(CURRENT_EPOCH, &epoch.to_be_bytes()[..]), (SENDER, sender.id.as_bytes()), (HEADER, &body)]
    {
        message.resize(offset, 0);
        message.extend(field);
    }
    message
}
