//! Turns a command into what the engine is sent. A command may arrive late or twice, so each is checked against the
//! engine's current view, and does nothing if its precondition no longer holds.

use std::net::IpAddr;

use crate::shards::{
    command::{FailoverMode, ShardCommand},
    slots::Slots,
    view::ClusterView,
};

/// An engine command that changes the cluster. All but `FlushAll` are subcommands of `CLUSTER`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClusterOp {
    Meet(IpAddr),
    Forget(String),
    AddSlots(Slots),
    BumpEpoch,
    FlushAll,
    Replicate(String),
    ResetHard,
    Failover(FailoverMode),
    SetSlots(Slots, SlotState),
}

/// The last arguments of `CLUSTER SETSLOT`. Each string is a node ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SlotState {
    Importing(String),
    Migrating(String),
    Node(String),
    Stable,
}

/// `link_up` is the engine's `master_link_status`. Only a failover depends on it.
pub fn plan_command(command: &ShardCommand, view: &ClusterView, link_up: bool) -> Vec<ClusterOp> {
    let me = &view.me;
    match command {
        ShardCommand::Meet(addresses) => addresses.iter().copied().map(ClusterOp::Meet).collect(),
        ShardCommand::Forget(ids) => {
            let unreachable = ids.iter().filter(|id| view.find(id).is_some_and(|node| !node.reachable));
            unreachable.cloned().map(ClusterOp::Forget).collect()
        }
        ShardCommand::AddSlots(slots)
            if me.follows.is_none() && slots.iter().all(|slot| view.owner_of(slot).is_none()) =>
        {
            vec![ClusterOp::AddSlots(slots.clone()), ClusterOp::BumpEpoch]
        }
        ShardCommand::Replicate(id) if me.slots.is_empty() && me.follows.as_ref() != Some(id) => {
            // The engine refuses to demote a primary that has keys. This one owns no slot, so its keys are leftovers.
            let flush = me.follows.is_none().then_some(ClusterOp::FlushAll);
            flush.into_iter().chain([ClusterOp::Replicate(id.clone())]).collect()
        }
        ShardCommand::Reset(id) if me.follows.as_ref() == Some(id) => vec![ClusterOp::ResetHard],
        // A handover needs a running primary. A takeover from a running primary would lose writes.
        ShardCommand::Failover { of, mode }
            if me.follows.as_ref() == Some(of) && view.is_linked(link_up) == (*mode == FailoverMode::Handover) =>
        {
            vec![ClusterOp::Failover(*mode)]
        }
        ShardCommand::CloseSlots(slots) => vec![ClusterOp::SetSlots(slots.clone(), SlotState::Stable)],
        _ => Vec::new(),
    }
}

/// Opens slots on the target of a migration. A pod that is not `ready` resumes open slots, but opens no new ones.
pub fn plan_import(
    slots: Slots,
    source: String,
    view: &ClusterView,
    ready: bool,
) -> Result<Vec<ClusterOp>, &'static str> {
    if !ready && !view.open_slots.iter().any(|open| slots.contains(open.slot)) {
        return Err("the pod is not ready");
    }
    // An engine refuses keys of a slot with no owner, and ignores gossip about a slot that it is importing.
    let unowned = slots.iter().filter(|slot| view.owner_of(*slot).is_none()).collect();
    Ok(vec![
        ClusterOp::SetSlots(unowned, SlotState::Node(source.clone())),
        ClusterOp::SetSlots(slots, SlotState::Importing(source)),
    ])
}

/// Makes the target of a migration the owner of slots whose keys have all arrived.
pub fn plan_ownership(slots: Slots, view: &ClusterView) -> Vec<ClusterOp> {
    vec![ClusterOp::SetSlots(slots, SlotState::Node(view.me.id.clone()))]
}
