//! Gives each replication group to the rollout planner, [`larder_protocol::rollout`], which returns its size and which of
//! its pods is next.

use larder_api::{redis::RedisClusterSpec, status::Runtime};
use larder_protocol::rollout::{self, GroupPlan, Primary};

use super::slots;
use crate::{
    rediscluster::snapshot::{ReplicationGroup, Snapshot, Topology},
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
        planned.unsound = snapshot.is_overfull(group, pod)
            || snapshot.report(pod).map_or(pod.ready, |it| !it.applied.refused_at_start.is_empty());
        planned.down &= !snapshot.may_have_local_copy(group, pod);
    }
    let copy = snapshot.standby_report(group).and_then(|report| report.copy.as_ref());
    input.primary_refuses_replicas = copy.is_some_and(|copy| copy.refuses_replicas);
    if let Some(roles) = topology.roles(group.index()) {
        return roles.describe(input, |pod| workload.names.ordinal(pod));
    }
    let Topology::Sharded(shards) = topology else { return input };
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
