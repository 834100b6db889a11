//! The pods of a cluster, as sources for a backup. No I/O.

use std::collections::BTreeMap;

use larder_api::{backup::BackupStore, status::Condition};
use larder_protocol::{backup::TaskState, failover::AgentState, roles::Roles, shards::Slots};

use crate::{
    agents::Connection,
    rediscluster::snapshot::{ReplicationGroup, Shards, Snapshot, Topology},
};

#[derive(Clone, Debug, Default)]
pub struct BackupSources {
    /// From the cluster's `spec.backup`.
    pub store: Option<BackupStore>,
    pub pods: Vec<SourcePod>,
    /// For each replication group that has one: the name of the best pod to back up.
    pub best: BTreeMap<u32, String>,
    /// Absent for a cluster without shards.
    pub slots: Option<SlotLayout>,
}

#[derive(Clone, Debug)]
pub struct SourcePod {
    pub name: String,
    pub uid: String,
    pub terminating: bool,
    pub connection: Option<Connection>,
}

#[derive(Clone, Debug)]
pub struct SlotLayout {
    /// Slots are moving, or are about to.
    pub resharding: bool,
    /// The slots of each shard that owns some. Absent while a slot is moving, or the engines disagree.
    pub owners: Option<BTreeMap<u32, String>>,
}

impl BackupSources {
    pub fn new(cluster: &Snapshot) -> Self {
        let topology = Topology::new(cluster);
        let best = |group: &ReplicationGroup| match &topology {
            Topology::Unsharded(roles) => best_by_lease(cluster, roles),
            Topology::Sharded(shards) if cluster.is_standby_copy() => {
                best_by_lease(cluster, shards.roles.get(&group.index())?)
            }
            Topology::Sharded(shards) => best_in_shard(shards, group),
        };
        let pods = cluster.pods().map(|pod| SourcePod {
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            terminating: pod.terminating,
            connection: cluster.connections.get(&pod.uid).cloned(),
        });
        Self {
            store: cluster.spec.valid.as_ref().and_then(|spec| Some(spec.backup.as_ref()?.store.clone())),
            pods: pods.collect(),
            best: cluster.groups.iter().filter_map(|group| Some((group.index(), best(group)?))).collect(),
            slots: if let Topology::Sharded(shards) = &topology { Some(slot_layout(cluster, shards)) } else { None },
        }
    }

    /// The pod with this UID, unless it is gone or terminating.
    pub fn staying(&self, uid: &str) -> Option<&SourcePod> {
        self.pods.iter().find(|pod| pod.uid == uid && !pod.terminating)
    }

    pub fn best_of(&self, group: u32) -> Option<&SourcePod> {
        self.pods.iter().find(|pod| self.best.get(&group) == Some(&pod.name))
    }

    /// Any pod whose agent is connected, and the one with this UID if possible.
    pub fn any_connected(&self, preferred: Option<&str>) -> Option<&SourcePod> {
        let connected =
            self.pods.iter().filter(|pod| !pod.terminating && matches!(pod.connection, Some(Connection::Up(_))));
        connected.min_by_key(|pod| Some(&*pod.uid) != preferred)
    }

    /// What the pod with this UID last reported about a task.
    pub fn progress(&self, uid: &str, task: &str) -> Option<&TaskState> {
        match self.pods.iter().find(|pod| pod.uid == uid)?.connection.as_ref()? {
            Connection::Up(report) => report.tasks.get(task),
            Connection::Connecting | Connection::Down => None,
        }
    }
}

/// A replica that is in sync, to spare the primary, or else the primary. None before the cluster has its first data.
fn best_by_lease(cluster: &Snapshot, roles: &Roles) -> Option<String> {
    let awaits_source =
        cluster.spec.valid.as_ref().is_some_and(|spec| spec.follow.is_some()) && !cluster.has_source_data();
    let awaits_source = awaits_source || (cluster.is_standby_copy() && !cluster.has_standby_data());
    let primary = roles.confirmed_primary().filter(|_| !roles.is_regrouping() && !awaits_source)?;
    let replicas = roles
        .pods
        .iter()
        .filter(|pod| roles.is_eligible(pod.uid) && pod.status.is_some_and(|it| it.state == AgentState::Replica));
    replicas.rev().chain([&primary]).find(|pod| !pod.terminating).map(|pod| pod.name.into())
}

fn best_in_shard(shards: &Shards, group: &ReplicationGroup) -> Option<String> {
    let (primary, _) = shards.primary(group.index()).filter(|(_, node)| node.owns_slots())?;
    let in_sync = group.workload.pods.iter().filter(|pod| !pod.terminating && shards.is_in_sync(group.index(), pod));
    in_sync.max_by_key(|pod| pod.name != primary.name).map(|pod| pod.name.clone())
}

fn slot_layout(snapshot: &Snapshot, Shards { cluster, .. }: &Shards) -> SlotLayout {
    if snapshot.is_standby_copy() {
        let slots = cluster.shards.iter().filter_map(|shard| Some((shard.index, &shard.ownership()?.slots)));
        let owners = slots.filter(|(_, slots)| !slots.is_empty()).map(|(index, slots)| (index, slots.to_string()));
        let resharding = cluster.is_migrating() || snapshot.recorded_slots() != Slots::all();
        return SlotLayout { resharding, owners: (!resharding).then(|| owners.collect()) };
    }
    // A resharding that is paused or has failed does not hold up backups.
    let is_progressing = snapshot.previous.common.is_true(Condition::PROGRESSING);
    let primaries = cluster.shards.iter().filter_map(|shard| Some((shard.index, cluster.primary(shard)?.1)));
    let owners =
        primaries.filter(|(_, node)| node.owns_slots()).map(|(index, node)| (index, node.view.me.slots.to_string()));
    SlotLayout {
        resharding: cluster.is_migrating() || (snapshot.previous.resharding.is_some() && is_progressing),
        owners: (cluster.slots_agreed() && !cluster.is_migrating()).then(|| owners.collect()),
    }
}
