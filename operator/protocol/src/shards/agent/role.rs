//! The `CLUSTER` commands that give an engine its role. The agent sends each plan as one transaction, reads the view
//! again, and plans again until nothing is left to do.
//!
//! Gossip also changes roles, and no setting turns that off. Two rules make it harmless:
//!
//! - Each epoch has its own [`replication_password`]. Gossip can point a replica at any node, but data flows only from the
//!   primary that the Lease names.
//! - An engine that loses some of its slots deletes their keys, whereas one that loses all of them becomes a replica. So an
//!   engine claims exactly the slots in the Lease, and all of them at once.

use std::net::IpAddr;

use crate::shards::{Claim, ClusterView, FailoverMode, Slots};

/// An engine command that changes the cluster. All but `FlushAll` are subcommands of `CLUSTER`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClusterOp {
    Meet(IpAddr),
    MeetPlaceholder,
    Forget(String),
    /// It changes only this engine's view, whichever node has the slots.
    DeleteSlots(Slots),
    AddSlots(Slots),
    BumpEpoch,
    FlushAll,
    Replicate(String),
    Failover(FailoverMode),
}

/// `of_shard` is the one that agents of version 1 use, which counts as epoch 0.
pub fn replication_password(of_shard: &str, epoch: u64) -> String {
    if epoch == 0 { of_shard.into() } else { format!("{of_shard}-{epoch}") }
}

/// Whether gossip has undone a promotion, after which the engine had the slots `granted`.
pub fn is_demoted(view: &ClusterView, granted: &Slots, claim: &Claim) -> bool {
    view.me.follows.is_some() || !granted.within(&claim.required).without(&view.me.slots).is_empty()
}

pub fn plan_promotion(view: &ClusterView, claim: &Claim) -> Vec<ClusterOp> {
    if view.me.follows.is_none() {
        let surplus = view.me.slots.without(&claim.required).without(&claim.optional);
        // A move may have named it as the source of its slots.
        let unused = view.placeholder.iter().filter(|_| claim.optional.is_empty());
        let forget = unused.map(|node| ClusterOp::Forget(node.id.clone()));
        return delete(surplus).into_iter().chain(plan_claim(view, &claim.required)).chain(forget).collect();
    }
    // Gossip may have attached it to another shard. Valkey would then count the two shards as one, and demote a primary.
    let sibling = view.my_primary().filter(|primary| primary.slots.without(&claim.related).is_empty());
    let Some(primary) = view.placeholder.as_ref().filter(|_| view.follows_placeholder()).or(sibling) else {
        return vec![leave_primary(view)];
    };
    // A takeover claims whatever this engine last heard of its primary's slots.
    let taken = Slots::union([&primary.slots, &claim.required.within(&view.assigned())]);
    let add = (!claim.required.is_empty()).then(|| ClusterOp::AddSlots(claim.required.clone()));
    let takeover = ClusterOp::Failover(FailoverMode::Takeover);
    forget_other_shards(view).into_iter().chain(delete(taken)).chain(add).chain([takeover]).collect()
}

/// Outside a standby, clients would be redirected to that node.
pub fn forget_other_shards(view: &ClusterView) -> Option<ClusterOp> {
    view.other_shards.as_ref().map(|node| ClusterOp::Forget(node.id.clone()))
}

/// Gives a primary those of the slots that it lacks.
pub fn plan_claim(view: &ClusterView, slots: &Slots) -> Vec<ClusterOp> {
    let missing = slots.without(&view.me.slots);
    if missing.is_empty() {
        return Vec::new();
    }
    let taken = delete(missing.within(&view.assigned()));
    taken.into_iter().chain([ClusterOp::AddSlots(missing), ClusterOp::BumpEpoch]).collect()
}

/// `is_misdirected` says that the engine dials the primary on a port that it has left.
pub fn plan_follow(view: &ClusterView, address: IpAddr, is_misdirected: bool) -> Vec<ClusterOp> {
    let mut at_address = view.peers.iter().filter(|peer| peer.address == Some(address));
    let Some(primary) = at_address.find(|peer| peer.reachable && peer.follows.is_none()) else {
        return Vec::from_iter((!view.knows(address)).then_some(ClusterOp::Meet(address)));
    };
    let (me, replicate) = (&view.me, ClusterOp::Replicate(primary.id.clone()));
    match &me.follows {
        // Valkey ignores a request to follow the node that it follows already.
        Some(id) if *id == primary.id && is_misdirected => vec![leave_primary(view)],
        Some(id) if *id == primary.id => view.placeholder.iter().map(|it| ClusterOp::Forget(it.id.clone())).collect(),
        Some(_) => vec![replicate],
        // Only gossip can demote a primary and leave it its keys.
        None if !me.slots.is_empty() && (primary.epoch <= me.epoch || primary.slots.is_empty()) => Vec::new(),
        None => delete(me.slots.clone()).into_iter().chain([ClusterOp::FlushAll, replicate]).collect(),
    }
}

/// Leaves the placeholder only the shard's own slots. A replica follows whichever node takes its primary's last slot.
pub fn trim_placeholder(view: &ClusterView, own: &Slots) -> Option<ClusterOp> {
    delete(view.placeholder.as_ref().filter(|_| !own.is_empty())?.slots.without(own))
}

/// The next step towards following the placeholder.
pub fn leave_primary(view: &ClusterView) -> ClusterOp {
    view.placeholder.as_ref().map_or(ClusterOp::MeetPlaceholder, |node| ClusterOp::Replicate(node.id.clone()))
}

fn delete(slots: Slots) -> Option<ClusterOp> {
    (!slots.is_empty()).then_some(ClusterOp::DeleteSlots(slots))
}
