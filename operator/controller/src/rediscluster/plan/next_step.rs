//! Picks the one disruptive step of the whole cluster. In order of priority:
//!
//! 1. Remove a shard that is no longer wanted and owns no slots.
//! 2. Replace an outdated pod that serves nobody, so that a corrected spec is never stuck behind a broken pod.
//! 3. Restart or hand over in the first group that is unfinished. Groups are updated one after the other.
//! 4. Move slots. This is last, so that a higher memory limit is in place before a scale-in that needs it.

use larder_protocol::{rollout::Step, shards::ShardPod};

use super::{
    rollout::{GroupRollout, Rollout},
    slots, standby,
    step::DisruptiveStep,
};
use crate::{
    rediscluster::snapshot::{ReplicationGroup, Shards, Snapshot, Topology},
    workload::PodState,
};

pub fn pick(snapshot: &Snapshot, topology: &Topology, rollout: &Rollout) -> Option<DisruptiveStep> {
    let shards = serving_shards(snapshot, topology);
    if let Some(removal) = shards.and_then(|shards| slots::removal(snapshot, shards)) {
        return Some(removal);
    }
    if let Topology::Sharded(shards) = topology
        && let Some(removal) = standby::shard_removal(snapshot, shards)
    {
        return Some(removal);
    }
    let step_of = |group| step_of(snapshot, topology, group, &rollout.runtime.revision);
    let is_healthy = |group: &ReplicationGroup, ordinal| {
        group.workload.pod(ordinal).is_some_and(|pod| pod.ready && topology.is_in_sync(group, pod))
    };
    let restarts_broken_pod =
        |it: &&GroupRollout| matches!(it.plan.step, Some(Step::Restart(ordinal)) if !is_healthy(it.group, ordinal));
    if let Some(group) = rollout.groups.iter().find(restarts_broken_pod) {
        return step_of(group);
    }
    if shards.is_some_and(|shards| !slots::are_stable(snapshot, shards)) {
        return None;
    }
    let is_unfinished = |it: &&GroupRollout| {
        let stays = it.group.index() < snapshot.wanted_groups();
        it.plan.step.is_some() || (stays && !(0..it.plan.wanted).all(|ordinal| is_healthy(it.group, ordinal)))
    };
    match rollout.groups.iter().find(is_unfinished) {
        Some(group) => step_of(group),
        None => slots::rebalance(snapshot, shards?),
    }
}

/// Shards that follow a source have no slots in their engines' views yet, and are rolled out by their Leases alone.
fn serving_shards<'a>(snapshot: &Snapshot, topology: &'a Topology) -> Option<&'a Shards<'a>> {
    match topology {
        Topology::Sharded(shards) if !snapshot.mirrors_source() => Some(shards),
        _ => None,
    }
}

/// Whether the pod is in sync, and has files that it could not load after a restart in cluster mode.
fn awaits_rewrite(snapshot: &Snapshot, pod: &PodState) -> bool {
    let is_rewriting = snapshot.report(pod).is_some_and(|it| it.status.ready && !it.health.convertible);
    let wants_shards = snapshot.spec.valid.as_ref().is_some_and(|spec| spec.shards.is_some());
    wants_shards && !snapshot.sharded && !pod.in_cluster_mode && pod.has_claim && is_rewriting
}

fn step_of(
    snapshot: &Snapshot,
    topology: &Topology,
    GroupRollout { group, plan }: &GroupRollout,
    revision: &str,
) -> Option<DisruptiveStep> {
    let successor = match plan.step? {
        Step::Restart(ordinal) => {
            let pod = group.workload.pod(ordinal).filter(|pod| !awaits_rewrite(snapshot, pod));
            return pod.map(|pod| DisruptiveStep::Restart(pod.clone().into()));
        }
        Step::Handover { to } => group.names().pod(to),
    };
    let command = match serving_shards(snapshot, topology) {
        None => topology.roles(group.index())?.handover(&successor),
        Some(shards @ Shards { cluster, .. }) => {
            // Any updated pod will do, and another may spread the primaries better over the nodes.
            let is_updated = |name: &str| snapshot.pod(name).is_some_and(|pod| pod.revision == revision);
            let shard = cluster.shard(group.index())?;
            let best = cluster.successor(shard, |it: &ShardPod| it.name == successor || is_updated(&it.name))?;
            slots::handover(shards, shard, best)
        }
    };
    command.map(DisruptiveStep::Handover)
}
