//! Which pod of each group is the primary, and which pods are in sync.
//!
//! The group's Lease has the answer. The exception is a shard that agents of version 1 still run: it is in the engines' own
//! views of the cluster, which the agents report.

use std::collections::{BTreeMap, BTreeSet};

use larder_protocol::{
    roles::{PodReport, Roles},
    shards::{NodeReport, Presence, Shard, ShardLease, ShardPod, ShardedCluster},
};

use super::{cluster::Snapshot, group::ReplicationGroup, lease::claimed_at};
use crate::workload::PodState;

pub enum Topology<'a> {
    Unsharded(Roles<'a>),
    Sharded(Shards<'a>),
}

pub struct Shards<'a> {
    snapshot: &'a Snapshot,
    pub cluster: ShardedCluster<'a>,
    /// By index, for each shard that goes by its Lease.
    pub roles: BTreeMap<u32, Roles<'a>>,
}

impl<'a> Topology<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        if !snapshot.sharded {
            return Self::Unsharded(roles(snapshot, &snapshot.groups[0]));
        }
        let by_lease = snapshot.groups.iter().filter(|group| !is_engine_led(snapshot, group));
        let roles = BTreeMap::from_iter(by_lease.map(|group| (group.index(), roles(snapshot, group))));
        let shards = snapshot.groups.iter().map(|group| shard(snapshot, group, roles.get(&group.index()))).collect();
        Self::Sharded(Shards { snapshot, cluster: ShardedCluster::new(shards, snapshot.wanted_groups()), roles })
    }

    /// `None` for a shard that its engines lead.
    pub fn roles(&self, index: u32) -> Option<&Roles<'a>> {
        match self {
            Self::Unsharded(roles) => Some(roles),
            Self::Sharded(shards) => shards.roles.get(&index),
        }
    }

    /// The name of the pod that is the group's primary, and has its ports open.
    pub fn primary(&self, group: &ReplicationGroup) -> Option<&str> {
        match (self.roles(group.index()), self) {
            (None, Self::Sharded(shards)) => {
                shards.primary(group.index()).filter(|(_, it)| it.serving).map(|(it, _)| &*it.name)
            }
            (roles, _) => roles?.primary().map(|pod| pod.name),
        }
    }

    /// The pod is its group's primary, or has all of that primary's data.
    pub fn is_in_sync(&self, group: &ReplicationGroup, pod: &PodState) -> bool {
        match self {
            Self::Unsharded(roles) => roles.is_in_sync(&pod.uid),
            Self::Sharded(shards) => shards.is_in_sync(group.index(), pod),
        }
    }
}

impl Shards<'_> {
    /// The shard's primary, even if it does not serve yet.
    pub fn primary(&self, index: u32) -> Option<(&ShardPod<'_>, &NodeReport)> {
        self.cluster.primary(self.cluster.shard(index)?)
    }

    pub fn is_in_sync(&self, index: u32, pod: &PodState) -> bool {
        if let Some(roles) = self.roles.get(&index) {
            return roles.is_in_sync(&pod.uid);
        }
        let node = self.snapshot.report(pod).filter(|report| report.status.ready).and_then(|it| it.node.as_ref());
        node.zip(self.primary(index)).is_some_and(|(node, (_, primary))| {
            node.id() == primary.id() || (node.linked && node.follows(primary.id()))
        })
    }

    /// Whether a pod serves whose promotion the last status does not show. After a lost Lease, the epoch can repeat.
    pub fn has_unreported_primary(&self, index: u32) -> bool {
        let last = self.snapshot.last_shard_status(index).map(|it| (it.epoch, it.primary_since.clone()));
        self.roles.get(&index).is_some_and(|roles| {
            roles.primary().is_some() && last != Some((Some(roles.record.epoch as i64), claimed_at(roles.record)))
        })
    }
}

/// What the group's Lease and its agents' reports say, whether or not the group goes by them.
pub fn roles<'a>(snapshot: &'a Snapshot, group: &'a ReplicationGroup) -> Roles<'a> {
    let report = |pod: &'a PodState| PodReport {
        name: &pod.name,
        uid: &pod.uid,
        ordinal: pod.ordinal,
        ready: pod.ready,
        terminating: pod.terminating,
        status: snapshot.report(pod).map(|report| &report.status),
    };
    Roles { record: snapshot.record_of(group), pods: group.workload.pods.iter().map(report).collect() }
}

/// Whether the shard has, or may have, an agent of version 1, and no later one has taken over.
fn is_engine_led(snapshot: &Snapshot, group: &ReplicationGroup) -> bool {
    let may_be_older = |pod: &PodState| snapshot.report(pod).map_or(!snapshot.has_closed_bus(), |it| it.version < 2);
    let pods = &group.workload.pods;
    snapshot.record_of(group).holder.is_none()
        && (pods.iter().any(may_be_older) || (pods.is_empty() && !snapshot.has_closed_bus()))
}

fn shard<'a>(snapshot: &'a Snapshot, group: &'a ReplicationGroup, roles: Option<&Roles<'a>>) -> Shard<'a> {
    let (workload, index) = (&group.workload, group.index());
    let replicas = snapshot.spec.valid.as_ref().map(|spec| spec.replicas as u32);
    let wants_volume = snapshot.spec.valid.as_ref().is_some_and(|spec| spec.storage.is_some());
    // Every pod that the spec asks for counts, even if someone has deleted or shrunk the StatefulSet. Its volume may hold
    // the newest data, so its node must not be forgotten or replaced meanwhile.
    let is_needed = !snapshot.formed || index < snapshot.wanted_groups() || snapshot.had_slots(index);
    let coming = replicas.filter(|_| is_needed);
    let ordinals = (0..workload.size().max(coming.unwrap_or(0))).chain(workload.pods.iter().map(|pod| pod.ordinal));
    // A spare pod stays until the lone pod has been replaced.
    let is_replaced = |pod: &PodState| {
        let needs_no_spare = if wants_volume { pod.has_claim } else { !pod.on_cordoned_node };
        snapshot.is_updated(pod) && !pod.terminating && needs_no_spare
    };
    let staying =
        replicas.map(|replicas| if workload.pod(0).is_some_and(is_replaced) { replicas } else { replicas.max(2) });
    let member = |ordinal: u32| {
        let pod = workload.pod(ordinal);
        ShardPod {
            name: workload.names.pod(ordinal),
            address: pod.and_then(|pod| pod.address),
            host: pod.and_then(|pod| pod.node.as_deref()),
            leaving: staying.is_some_and(|staying| ordinal >= staying) || pod.is_some_and(|pod| pod.terminating),
            presence: presence(snapshot, group, ordinal),
        }
    };
    let lease =
        roles.map(|roles| ShardLease { record: roles.record, primary: roles.confirmed_primary().map(|it| it.name) });
    Shard { index, lease, pods: BTreeSet::from_iter(ordinals).into_iter().map(member).collect() }
}

fn presence<'a>(snapshot: &'a Snapshot, group: &ReplicationGroup, ordinal: u32) -> Presence<'a> {
    let pod = group.workload.pod(ordinal);
    if let Some(report) = pod.and_then(|pod| snapshot.report(pod)) {
        return report.node.as_deref().map_or(Presence::Stopped, Presence::Reporting);
    }
    let has_volume = pod.map_or(group.workload.has_volumes(), |pod| pod.has_claim);
    let may_have_data = has_volume && group.claim(ordinal).is_none_or(|claim| !claim.blank);
    // A new cluster waits for the pods that are still starting, so that its primaries can be spread over the nodes.
    let is_awaited = !snapshot.formed && pod.is_none_or(|pod| pod.failure.is_none());
    match pod {
        Some(pod) if pod.running => Presence::Unreachable { ready: pod.ready },
        _ if may_have_data || is_awaited => Presence::Stopped,
        _ => Presence::Vacant,
    }
}
