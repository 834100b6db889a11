//! Plans the next slot migration.
//!
//! One runs at a time, and only once all nodes agree on the result of the last. An engine raises its config epoch from
//! what it has heard, and a claim with too low an epoch would cost it the keys of those slots.

use std::collections::BTreeMap;

use super::{
    MigrationMethod, NodeReport, SLOTS, ShardCommand, ShardPod, ShardedCluster, SlotMigration, SlotMove, Slots, moves,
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

pub(super) type ServingPrimaries<'a> = BTreeMap<u32, (&'a ShardPod<'a>, &'a NodeReport)>;

impl ShardedCluster<'_> {
    /// The primaries that serve, or `None` unless they own every slot exactly once.
    pub(super) fn serving_primaries(&self) -> Option<ServingPrimaries<'_>> {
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
            || self.shards.iter().any(|shard| shard.ownership().is_some_and(|it| it.transfer.is_some()))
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
        let has_heard = |node: &NodeReport| {
            claims().all(|claim| node.view.find(&claim.id).is_some_and(|it| it.epoch == claim.epoch))
        };
        primaries.values().all(|(_, node)| node.cluster_ok && is_known(node))
            && self.nodes().all(|(_, node)| !node.linked || has_heard(node))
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

    pub(super) fn migrate_command(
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
            between: [source, target].map(|node| self.shard_of(node.id()).map_or(0, |shard| shard.index)).into(),
        })
    }
}
