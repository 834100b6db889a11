//! Plans the next slot migration.
//!
//! One runs at a time, and only once all primaries agree on the result of the last. A target raises its config epoch
//! without a vote. If the source did the same before it learnt of the migration, it would get the slots back without
//! their keys.

use std::collections::BTreeMap;

use super::{
    MigrationMethod, NodeReport, OpenSlot, SLOTS, ShardCommand, ShardPod, ShardedCluster, SlotMigration, SlotMove,
    Slots, moves,
};

/// Migrations are kept small, so that progress is visible, a failure undoes little, and a new spec takes effect soon.
const MAX_SLOTS_PER_MIGRATION: usize = 2048;

/// A shard that the moves would fill beyond its capacity. The figures are bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow {
    pub shard: u32,
    pub needed: u64,
    pub capacity: u64,
    /// The memory that all shards use together.
    pub total: u64,
}

type ServingPrimaries<'a> = BTreeMap<u32, (&'a ShardPod<'a>, &'a NodeReport)>;

impl ShardedCluster<'_> {
    /// The primaries that serve, or `None` unless they own every slot exactly once.
    fn serving_primaries(&self) -> Option<ServingPrimaries<'_>> {
        let primaries = self
            .shards
            .iter()
            .filter_map(|shard| Some((shard.index, self.primary(shard).filter(|(_, it)| it.serving)?)));
        let primaries = ServingPrimaries::from_iter(primaries);
        let claims = || primaries.values().map(|(_, node)| &node.view.me.slots);
        (claims().map(Slots::len).sum::<usize>() == SLOTS && Slots::union(claims()).len() == SLOTS).then_some(primaries)
    }

    pub fn is_migrating(&self) -> bool {
        self.nodes().any(|(_, node)| node.migrating || (node.is_primary() && !node.view.open_slots.is_empty()))
    }

    /// Whether every slot has one primary that serves it, and all primaries agree on which.
    pub fn slots_agreed(&self) -> bool {
        let Some(primaries) = self.serving_primaries() else { return false };
        let claims = || primaries.values().map(|(_, node)| &node.view.me);
        let is_known = |node: &NodeReport| {
            claims().all(|claim| {
                let heard = node.view.find(&claim.id).filter(|it| it.reachable && it.follows.is_none());
                heard.is_some_and(|it| (&it.slots, it.epoch) == (&claim.slots, claim.epoch))
            })
        };
        primaries.values().all(|(_, node)| node.cluster_ok && is_known(node))
    }

    /// The moves that are still needed, or `None` unless every slot has a primary.
    pub fn moves(&self) -> Option<Vec<SlotMove>> {
        let layout =
            self.serving_primaries()?.into_iter().map(|(shard, (_, node))| (shard, node.view.me.slots.clone()));
        Some(moves(&layout.collect(), self.wanted))
    }

    /// The first shard that the moves would overfill. It assumes that a shard's slots are equally full.
    pub fn overflow(&self, moves: &[SlotMove]) -> Option<Overflow> {
        let primaries = self.serving_primaries()?;
        let bytes = |step: &SlotMove| {
            let (_, source) = primaries.get(&step.from)?;
            Some(source.memory.used * step.slots.len() as u64 / source.view.me.slots.len().max(1) as u64)
        };
        let total = primaries.values().map(|(_, node)| node.memory.used).sum();
        primaries.iter().find_map(|(shard, (_, node))| {
            let coming = moves.iter().filter(|step| step.to == *shard).filter_map(bytes).reduce(|a, b| a + b)?;
            let (needed, capacity) = (node.memory.used + coming, node.memory.capacity);
            (capacity > 0 && needed > capacity).then_some(Overflow { shard: *shard, needed, capacity, total })
        })
    }

    /// The command that starts the next migration, and the pod to send it to.
    pub fn next_migration(&self) -> Option<(String, ShardCommand)> {
        let moves = self
            .moves()
            .filter(|moves| self.slots_agreed() && !self.is_migrating() && self.overflow(moves).is_none())?;
        let (step, primaries) = (moves.first()?, self.serving_primaries()?);
        let (source, target) = (primaries.get(&step.from)?, primaries.get(&step.to)?);
        let method = if source.1.method == target.1.method { source.1.method } else { MigrationMethod::KeyByKey };
        let driver = if method == MigrationMethod::Import { target.0 } else { source.0 };
        Some((
            driver.name.clone(),
            self.migrate_command(step.slots.iter().take(MAX_SLOTS_PER_MIGRATION).collect(), source.1, target.1, method),
        ))
    }

    /// The command that finishes half-moved slots. That comes before any spec, since their keys are on two nodes.
    pub fn unfinished_migration(&self) -> Option<(String, ShardCommand)> {
        let primaries = self.serving_primaries().filter(|_| !self.nodes().any(|(_, node)| node.migrating))?;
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

    fn migrate_command(
        &self,
        slots: Slots,
        source: &NodeReport,
        target: &NodeReport,
        method: MigrationMethod,
    ) -> ShardCommand {
        ShardCommand::Migrate(SlotMigration {
            slots,
            from: source.id().into(),
            to: target.id().into(),
            method,
            shards: self.wanted,
        })
    }
}
