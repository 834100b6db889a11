//! Plans each group's size, and picks the one disruptive step of the whole cluster.
//!
//! The order within a group is decided by [`larder_protocol::rollout`]. Groups are updated one after the other. Pods
//! come before slots, so that a higher memory limit is in place before a scale-in that needs it.

use larder_api::{redis::RedisClusterSpec, status::Runtime};
use larder_protocol::{
    rollout::{self, GroupPlan, Primary},
    shards::ShardPod,
};

use super::{slots, step::DisruptiveStep};
use crate::{
    rediscluster::snapshot::{ReplicationGroup, Shards, Snapshot, Topology},
    runtime::{Error, Kind},
};

pub struct Rollout<'a> {
    /// The images and the revision that the pods should have.
    pub runtime: Runtime,
    /// All groups but the shards that have been removed, whose pods are terminating.
    pub groups: Vec<GroupRollout<'a>>,
}

pub struct GroupRollout<'a> {
    pub group: &'a ReplicationGroup,
    pub plan: GroupPlan,
}

impl<'a> Rollout<'a> {
    pub fn plan(snapshot: &'a Snapshot, spec: &RedisClusterSpec, topology: &Topology, runtime: Runtime) -> Self {
        let inputs =
            snapshot.groups.iter().map(|group| planner_input(snapshot, spec, topology, group, &runtime.revision));
        let groups = snapshot
            .groups
            .iter()
            .zip(rollout::plan(inputs.collect()))
            .map(|(group, plan)| GroupRollout { group, plan });
        let is_removed = |group: &ReplicationGroup| match topology {
            Topology::Sharded(shards) => !group.workload.exists() && slots::is_surplus(snapshot, shards, group.index()),
            Topology::Unsharded(_) => false,
        };
        Self { groups: groups.filter(|it| !is_removed(it.group)).collect(), runtime }
    }

    /// For each group: the first claim that a planned pod would use, and that belongs to someone else.
    pub fn claim_clashes(&self) -> Vec<Error> {
        let clash = |it: &GroupRollout| {
            let ordinal = it.group.foreign_claims.iter().find(|ordinal| **ordinal < it.plan.size)?;
            Some(Error::NameClash { kind: Kind::PersistentVolumeClaim, name: it.group.names().claim(*ordinal) })
        };
        self.groups.iter().filter_map(clash).collect()
    }

    pub fn next_step(
        &self,
        snapshot: &Snapshot,
        spec: &RedisClusterSpec,
        topology: &Topology,
    ) -> Option<DisruptiveStep> {
        let shards = if let Topology::Sharded(shards) = topology { Some(shards) } else { None };
        let is_healthy = |group: &ReplicationGroup, ordinal| {
            group.workload.pod(ordinal).is_some_and(|pod| pod.ready && topology.is_in_sync(group, pod))
        };
        // A pod that serves nobody goes first, so that a corrected spec is never stuck behind a broken pod.
        let broken = self
            .groups
            .iter()
            .find(|it| matches!(it.plan.step, Some(rollout::Step::Restart(ordinal)) if !is_healthy(it.group, ordinal)));
        let urgent = shards.and_then(|shards| slots::removal(snapshot, shards));
        let urgent = urgent.or_else(|| self.step_of(broken?, snapshot, topology));
        if urgent.is_some() || shards.is_some_and(|shards| !slots::are_stable(snapshot, shards)) {
            return urgent;
        }
        let is_unfinished = |it: &&GroupRollout| {
            let stays = it.group.index() < snapshot.wanted_groups();
            it.plan.step.is_some() || (stays && !(0..spec.replicas as u32).all(|ordinal| is_healthy(it.group, ordinal)))
        };
        match self.groups.iter().find(is_unfinished) {
            Some(group) => self.step_of(group, snapshot, topology),
            None => slots::rebalance(snapshot, shards?),
        }
    }

    fn step_of(
        &self,
        GroupRollout { group, plan }: &GroupRollout,
        snapshot: &Snapshot,
        topology: &Topology,
    ) -> Option<DisruptiveStep> {
        let successor = match plan.step? {
            rollout::Step::Restart(ordinal) => {
                return group.workload.pod(ordinal).cloned().map(DisruptiveStep::Restart);
            }
            rollout::Step::Handover { to } => group.names().pod(to),
        };
        let command = match topology {
            Topology::Unsharded(roles) => roles.handover(&successor),
            Topology::Sharded(Shards { cluster, .. }) => {
                // Any updated pod will do, and another may spread the primaries better over the nodes.
                let is_updated =
                    |name: &str| snapshot.pod(name).is_some_and(|pod| pod.revision == self.runtime.revision);
                let shard = cluster.shard(group.index())?;
                let best = cluster.successor(shard, |it: &ShardPod| it.name == successor || is_updated(&it.name))?;
                slots::handover(cluster, shard, best)
            }
        };
        command.map(DisruptiveStep::Handover)
    }
}

fn planner_input(
    snapshot: &Snapshot,
    spec: &RedisClusterSpec,
    topology: &Topology,
    group: &ReplicationGroup,
    revision: &str,
) -> rollout::Group {
    let workload = &group.workload;
    let mut input = workload.rollout(spec.replicas as u32, revision, spec.storage.is_some());
    for (planned, pod) in input.pods.iter_mut().zip(&workload.pods) {
        planned.settings_unconfirmed =
            snapshot.report(pod).map_or(pod.ready, |it| !it.applied.refused_at_start.is_empty());
    }
    let shards = match topology {
        Topology::Unsharded(roles) => return roles.describe(input, |pod| workload.names.ordinal(pod)),
        Topology::Sharded(shards) => shards,
    };
    let primary = shards.primary(group.index()).filter(|(_, node)| node.serving);
    for (planned, pod) in input.pods.iter_mut().zip(&workload.pods) {
        planned.in_sync &= primary.is_some() && shards.is_in_sync(group.index(), pod);
    }
    input.primary = match primary.and_then(|(member, node)| Some((workload.names.ordinal(&member.name)?, node))) {
        Some((ordinal, node)) if node.owns_slots() || !node.view.open_slots.is_empty() => Primary::Serving(ordinal),
        // It has nothing to hand over, and the engines would hold no election for it.
        Some(_) => Primary::NotNeeded,
        None => Primary::Absent { last: workload.pods.last().map(|pod| pod.ordinal).filter(|_| snapshot.formed) },
    };
    input
}
