//! Leads a shard whose pods were started by version 1, until a rollout has replaced them.
//!
//! Those agents know no Lease. Their engines elect the primary, and the operator does what the engines cannot.

use std::cmp::Reverse;

use super::{
    FailoverMode, Freshness, MigrationMethod, NodeReport, OpenSlot, Presence, Shard, ShardCommand, ShardPod,
    ShardedCluster,
};

/// Who a shard's primary is, or should be.
#[derive(Clone, Copy)]
pub enum ShardPrimary<'a> {
    /// This pod is the primary. It may have no slots, and its ports may still be closed.
    Present(&'a ShardPod<'a>, &'a NodeReport),
    /// The primary has stopped, and this replica has the newest data.
    NeedsTakeover(&'a ShardPod<'a>, &'a NodeReport),
    /// A pod that does not report may be the primary, or have newer data.
    Unknown,
    /// There are only replicas with no data.
    NoData(&'a ShardPod<'a>, &'a NodeReport),
}

impl<'a> Shard<'a> {
    /// The replica with the newest data, among those that pass the test.
    pub fn newest_replica(&self, is_primary: impl Fn(&NodeReport) -> bool) -> Option<(&ShardPod<'a>, &'a NodeReport)> {
        let replicas = self.nodes().filter(|(_, node)| node.data != Freshness::None && is_primary(node));
        replicas.min_by_key(|(_, node)| Reverse(node.rank()))
    }
}

impl<'a> ShardedCluster<'a> {
    /// The commands that give the shard one primary. None is told to serve until the cluster is `formed`.
    pub(super) fn lead<'s>(&self, shard: &'s Shard<'a>, formed: bool) -> Vec<(&'s ShardPod<'s>, ShardCommand)> {
        match self.primary_state(shard) {
            ShardPrimary::Present(_, primary) if primary.serving => attach_replicas(shard, primary).collect(),
            ShardPrimary::Present(member, primary) => {
                Vec::from_iter(self.confirm_primary(shard, member, primary).filter(|_| formed))
            }
            ShardPrimary::NeedsTakeover(member, replica) => Vec::from_iter(takeover(replica).map(|it| (member, it))),
            ShardPrimary::NoData(member, node) => {
                Vec::from_iter(node.view.me.follows.clone().map(|primary| (member, ShardCommand::Reset(primary))))
            }
            ShardPrimary::Unknown => Vec::new(),
        }
    }

    pub fn primary_state<'s>(&self, shard: &'s Shard<'a>) -> ShardPrimary<'s> {
        let owners = shard.nodes().filter(|(_, node)| node.is_primary() && node.owns_slots());
        if let Some((member, node)) = owners.max_by_key(|(_, node)| node.view.me.epoch) {
            return ShardPrimary::Present(member, node);
        }
        // A newer agent has started from a volume, which may have the newest data. It cannot be promoted from here.
        if shard.nodes().any(|(_, node)| {
            !node.serving && node.view.my_primary().is_none() && !node.is_primary() && node.data != Freshness::None
        }) && !shard.nodes().any(|(_, node)| node.data == Freshness::Fresh)
        {
            return ShardPrimary::Unknown;
        }
        let all_known = shard.pods.iter().all(ShardPod::is_known);
        // A primary with no slots still counts, since it may have been importing its first.
        let is_orphan = |node: &NodeReport| {
            let primary = node.view.my_primary().filter(|primary| self.shard_of(&primary.id).is_none());
            primary.is_some_and(|primary| !primary.slots.is_empty() || node.data == Freshness::Fresh)
        };
        if let Some((member, replica)) = shard.newest_replica(is_orphan) {
            let may_serve = shard.pods.iter().any(|it| matches!(it.presence, Presence::Unreachable { .. }));
            let is_certain = if replica.data == Freshness::Fresh { !may_serve } else { all_known };
            return if is_certain && !replica.linked && !self.has_outdated_slots(replica) {
                ShardPrimary::NeedsTakeover(member, replica)
            } else {
                ShardPrimary::Unknown
            };
        }
        // During a handover, both nodes may briefly report that they are replicas.
        let is_midway =
            |node: &NodeReport| node.view.my_primary().is_some_and(|it| !it.slots.is_empty() && shard.has(&it.id));
        if shard.nodes().any(|(_, node)| is_midway(node) && node.data != Freshness::None) {
            return ShardPrimary::Unknown;
        }
        let primaries = shard.nodes().filter(|(_, node)| node.is_primary() && (all_known || node.serving));
        let best = primaries.min_by_key(|(member, node)| {
            (node.view.open_slots.is_empty(), !node.serving, member.leaving, self.primaries_on(member.host, shard))
        });
        match (best, shard.nodes().next().filter(|_| all_known)) {
            (Some((member, node)), _) => ShardPrimary::Present(member, node),
            (None, Some((member, node))) => ShardPrimary::NoData(member, node),
            (None, None) => ShardPrimary::Unknown,
        }
    }

    /// Whether some slots of the replica's primary have moved without the replica knowing. A takeover would claim them
    /// back.
    fn has_outdated_slots(&self, replica: &NodeReport) -> bool {
        replica.view.my_primary().is_some_and(|primary| {
            let mut later = self
                .nodes()
                .flat_map(|(_, node)| node.view.all_nodes())
                .filter(|it| it.id != primary.id && it.epoch > primary.epoch);
            later.any(|it| primary.slots.without(&it.slots) != primary.slots)
        })
    }

    /// Decides whether a primary that has just started may serve. A replica may have newer data, or may have replaced
    /// it.
    fn confirm_primary<'s>(
        &self,
        shard: &'s Shard,
        member: &'s ShardPod,
        primary: &NodeReport,
    ) -> Option<(&'s ShardPod<'s>, ShardCommand)> {
        let is_better = |node: &NodeReport| node.data == Freshness::Fresh || node.data > primary.data;
        if let Some((member, replica)) = shard.newest_replica(|node| node.follows(primary.id()) && is_better(node)) {
            return Some((member, takeover(replica)?));
        }
        // The other shards would know of a successor. But they cannot tell that this primary's files are empty.
        let is_confirmed_by_others = primary.data != Freshness::None && self.nodes().count() > shard.nodes().count();
        let may_be_newer = shard.pods.iter().any(|it| match it.presence {
            Presence::Unreachable { ready: true } => true,
            _ => !it.is_known() && !is_confirmed_by_others,
        });
        let agrees =
            |node: &NodeReport| node.view.find(primary.id()).is_some_and(|it| it.slots == primary.view.me.slots);
        let is_known = self.unknown_to(primary).next().is_none() && self.nodes().all(|(_, node)| agrees(node));
        (is_known && !may_be_newer).then(|| (member, ShardCommand::OpenPorts(primary.id().into())))
    }

    /// The command that finishes half-moved slots. That comes before any spec, since their keys are on two nodes.
    pub fn unfinished_migration(&self) -> Option<(String, ShardCommand)> {
        let primaries = self.serving_primaries().filter(|_| {
            self.shards.iter().all(|it| it.lease.is_none()) && !self.nodes().any(|(_, node)| node.migrating)
        })?;
        let (member, node) = primaries.values().find(|(_, node)| !node.view.open_slots.is_empty())?;
        // A failover of the source or the target may have lost that side's open slots.
        let ends = |open: &OpenSlot| {
            let owner = primaries.values().find(|(_, it)| it.view.me.slots.contains(open.slot))?;
            match (open.importing, owner.1.id() == node.id()) {
                (true, false) => Some(Some((owner.0, owner.1, *node))),
                (false, true) => Some(Some((owner.0, owner.1, primaries.get(&self.shard_of(&open.peer)?.index)?.1))),
                _ => Some(None),
            }
        };
        let ids = |open: &OpenSlot| ends(open).map(|ends| ends.map(|(_, source, target)| (source.id(), target.id())));
        let first = &node.view.open_slots[0];
        let slots = node.view.open_slots.iter().filter(|open| ids(open) == ids(first)).map(|open| open.slot).collect();
        Some(match ends(first)? {
            Some((driver, source, target)) if source.id() != target.id() => {
                (driver.name.clone(), self.migrate_command(slots, source, target, MigrationMethod::KeyByKey))
            }
            _ => (member.name.clone(), ShardCommand::CloseSlots(slots)),
        })
    }
}

fn takeover(replica: &NodeReport) -> Option<ShardCommand> {
    Some(ShardCommand::Failover { of: replica.view.me.follows.clone()?, mode: FailoverMode::Takeover })
}

fn attach_replicas<'s>(
    shard: &'s Shard,
    primary: &'s NodeReport,
) -> impl Iterator<Item = (&'s ShardPod<'s>, ShardCommand)> {
    // The replica's own view must agree, since a pod that does not report may have replaced the primary.
    let trusts = |node: &NodeReport| {
        node.view
            .find(primary.id())
            .is_some_and(|it| it.reachable && it.follows.is_none() && it.slots == primary.view.me.slots)
    };
    // If the primary has no slots either, a node with open slots may have keys that no other node has.
    let is_free = |node: &NodeReport| {
        !node.owns_slots() && (!node.is_primary() || node.view.open_slots.is_empty() || primary.owns_slots())
    };
    let detached =
        shard.nodes().filter(|(_, node)| node.id() != primary.id() && !(node.follows(primary.id()) && node.serving));
    detached
        .filter(move |(_, node)| is_free(node) && trusts(node))
        .map(|(member, _)| (member, ShardCommand::Replicate(primary.id().into())))
}
