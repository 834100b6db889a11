//! The progress of a resharding.

use larder_api::shards::Resharding;
use larder_protocol::shards::{Overflow, ShardedCluster};

use crate::{
    kubernetes::{Health, Reason},
    rediscluster::snapshot::Snapshot,
};

/// Returns `None` unless slots are left to move. Also adds to `health` how the moves are going.
pub fn progress(snapshot: &Snapshot, cluster: &ShardedCluster, health: &mut Health) -> Option<Resharding> {
    let previous = snapshot.previous.resharding.filter(|previous| previous.shards as u32 == cluster.wanted);
    // At the instant when a slot changes its owner, the reports disagree, and the previous count stands.
    let moves = cluster.moves();
    let left = moves.as_ref().map(|moves| moves.iter().map(|step| step.slots.len() as i32).sum());
    let left = left.or(previous.map(|it| it.slots - it.moved)).filter(|left| *left > 0 || cluster.is_migrating())?;
    if let Some(overflow) = moves.and_then(|moves| cluster.overflow(&moves)).filter(|_| !cluster.is_migrating()) {
        // A rollout that is under way may be raising the memory limit.
        if health.progress.is_none() {
            health.failure.get_or_insert(would_not_fit(overflow, cluster.wanted));
        }
        return None;
    }
    let slots = previous.map_or(left, |previous| previous.slots.max(left));
    let progress = Resharding { shards: cluster.wanted as i32, slots, moved: slots - left };
    let mut message = format!("{} of {slots} slots have moved, for {} shards", progress.moved, cluster.wanted);
    if let Some(backup) = &snapshot.backups.running {
        message += &format!("; waiting for RedisBackup {backup}");
    }
    if let Some(pod) = snapshot.pod_without_external_address() {
        message += &format!("; waiting for the address of Service {}", snapshot.external_service_of(pod));
    }
    health.progress.get_or_insert(Reason::new("Resharding", message));
    if let Some((pod, error)) =
        cluster.nodes().find_map(|(member, node)| Some((&member.name, node.migration_error.as_ref()?)))
    {
        let message = format!("a move of slots has failed on {pod}, and is tried again: {error}");
        health.warning.get_or_insert(Reason::new("MoveFailed", message));
    }
    Some(progress)
}

fn would_not_fit(Overflow { shard, needed, capacity, total }: Overflow, wanted: u32) -> Reason {
    let [needed, capacity, total] = [needed, capacity, total].map(|bytes| bytes.div_ceil(1 << 20));
    let figures = format!("shard {shard} would hold {needed} MiB of the {total} MiB, and has room for {capacity} MiB");
    let remedy = "raise spec.shards or the memory limit, or remove keys";
    Reason::new("DataWouldNotFit", format!("no slot is moved: with {wanted} shards, {figures}; {remedy}"))
}
