use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, LazyLock},
};

use larder_api::{
    follow::DataOrigin,
    names::Names,
    redis::{RedisClusterSpec, RedisClusterStatus},
    shards::ShardStatus,
};
use larder_protocol::{
    failover::AgentState,
    record::LeaseRecord,
    roles::Roles,
    shards::Slots,
    source::{SourceLink, SourceStatus},
    wire::{AgentReport, AppliedConfig, Settings},
};

use super::{
    backups::Backups,
    conversion,
    external::ExternalService,
    group::{ClaimState, ReplicationGroup},
    inputs::ChildInputs,
    lease::claimed_at,
    restore_request::Remnant,
    room,
};
use crate::{
    agents::{Connection, Endpoint},
    kubernetes::{OperatorConfig, Resource, ValidatedSpec},
    rediscluster::credentials::{Identity, SystemSecret},
    runtime::{Error, Kind},
    workload::{PodState, Recorded, Warnings},
};

#[derive(Clone)]
pub struct Snapshot {
    pub config: Arc<OperatorConfig>,
    pub resource: Resource,
    pub spec: ValidatedSpec<RedisClusterSpec>,
    /// The status that the last reconcile wrote.
    pub previous: RedisClusterStatus,
    pub mode: Mode,
    pub names: Names,
    pub sharded: bool,
    /// By index. With shards: those that exist, those that last had slots, and those that the spec asks for.
    pub groups: Vec<ReplicationGroup>,
    /// The claims that shards which have been removed left behind.
    pub leftover_claims: Vec<ClaimState>,
    pub recorded: Recorded,
    /// From the cluster's Lease. It is empty if there is none. With shards, it says only whether they are `formed`.
    pub record: LeaseRecord,
    /// From the shards' own Leases, by index.
    pub shard_records: BTreeMap<u32, LeaseRecord>,
    /// By node name. It is read only when first primaries are about to be chosen.
    pub zones: BTreeMap<String, String>,
    /// The shards have at some time owned all slots.
    pub formed: bool,
    /// By pod UID.
    pub connections: BTreeMap<String, Connection>,
    pub system_secret: Option<SystemSecret>,
    /// The identity that the system Secret has, or had before it was edited or deleted.
    pub identity: Option<Arc<Identity>>,
    pub has_connection_secret: bool,
    /// The names of the further users' connection Secrets.
    pub user_secrets: Vec<String>,
    /// What a requested restore has yet to delete.
    pub to_clear: Vec<Remnant>,
    pub has_write_service: bool,
    /// The cluster IPs of the pods' own Services, by the Service's name.
    pub pod_services: BTreeMap<String, IpAddr>,
    /// The Services for outside clients, by name.
    pub external_services: BTreeMap<String, ExternalService>,
    pub standby_service: Option<ExternalService>,
    /// `spec.storage.whenDeleted` is `Delete`, as the user wrote it, even in a spec that is not applied.
    pub deletes_volumes: bool,
    /// The last password of the user `default` that was handed out.
    pub last_password: Option<Vec<u8>>,
    pub backups: Backups,
    pub api_reads: ApiReads,
    pub warnings: Warnings,
}

/// The outcome of the reads from the API server. After a failure, commands are still sent, since they need no API server.
#[derive(Clone)]
pub enum ApiReads {
    /// The cluster is not active, so no children are built.
    NotNeeded,
    Succeeded(ChildInputs),
    InputsFailed(Error),
    /// The pods and the Lease could not be read afresh, so the snapshot has the stored ones.
    RefreshFailed(Error),
}

impl ApiReads {
    pub fn inputs(&self) -> Option<&ChildInputs> {
        if let Self::Succeeded(inputs) = self { Some(inputs) } else { None }
    }

    pub fn error(&self) -> Option<&Error> {
        if let Self::InputsFailed(error) | Self::RefreshFailed(error) = self { Some(error) } else { None }
    }
}

/// What the operator may do. The first that applies counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The first attempt to reach a ready pod's agent has not ended, as after a start of the operator. A healthy cluster
    /// would look unreachable, and a plan made from that could undo the last write before the start.
    WaitingForAgents,
    Deleting,
    Paused,
    /// The pods, volumes and Leases are being deleted for a restore that a user has requested.
    Clearing,
    /// This pod or StatefulSet of an earlier cluster with the same name still exists. Its agents would write to the new
    /// Lease, and the new cluster would then pass for one that has run, and skip its restore.
    WaitingForPredecessor(Kind, String),
    Active,
}

impl Snapshot {
    /// The spec to apply, if the cluster is active.
    pub fn active_spec(&self) -> Option<&RedisClusterSpec> {
        self.spec.valid.as_ref().filter(|_| self.mode == Mode::Active)
    }

    /// The number of groups that the cluster should have.
    pub fn wanted_groups(&self) -> u32 {
        self.wanted_shards().unwrap_or(self.groups.len() as u32)
    }

    /// `spec.shards`, unless the cluster is not ready for that number yet. A standby has as many as its source.
    pub fn wanted_shards(&self) -> Option<u32> {
        let shards = self.spec.valid.as_ref()?.shards?;
        (self.sharded && !self.mirrors_source() && self.stays_source())
            .then_some(shards as u32)
            .or(self.source_shards())
    }

    /// The shards are those of a source: the one in `spec.follow` until the cut-over, or the peer of a standby.
    pub fn mirrors_source(&self) -> bool {
        self.sharded
            && (self.spec.valid.as_ref().is_some_and(|spec| spec.follow.is_some())
                || self.previous.origin == Some(DataOrigin::Following)
                || self.settings().is_some_and(|settings| settings.following)
                || self.is_standby_copy())
    }

    /// The pods are being restarted in cluster mode or, if `spec.shards` was removed meanwhile, out of it.
    pub fn is_converting(&self) -> bool {
        let wants_shards = self.spec.valid.as_ref().is_some_and(|spec| spec.shards.is_some());
        !self.sharded && (wants_shards || self.pods().any(|pod| pod.in_cluster_mode))
    }

    /// Whether the write Service leads to the primary. After a conversion, it does until there is a second shard.
    pub fn routes_writes(&self) -> bool {
        let is_whole = self.names.is_converted() && self.groups.len() == 1;
        !self.sharded || (is_whole && self.settings().is_none_or(|settings| settings.plain_clients))
    }

    /// The cluster has neither a StatefulSet nor a pod.
    pub fn has_no_workload(&self) -> bool {
        !self.has_statefulset() && self.pods().next().is_none()
    }

    pub fn group(&self, index: u32) -> Option<&ReplicationGroup> {
        self.groups.iter().find(|group| group.index() == index)
    }

    pub fn record_of(&self, group: &ReplicationGroup) -> &LeaseRecord {
        static BLANK: LazyLock<LeaseRecord> = LazyLock::new(LeaseRecord::default);
        group.names().shard().map_or(&self.record, |index| self.shard_records.get(&index).unwrap_or(&BLANK))
    }

    /// According to the last status.
    pub fn last_shard_status(&self, index: u32) -> Option<&ShardStatus> {
        self.previous.shards.iter().find(|shard| shard.index as u32 == index)
    }

    pub fn had_slots(&self, index: u32) -> bool {
        self.last_shard_status(index).is_some_and(|shard| !shard.slots.is_empty())
    }

    /// Whether only the cache's own pods may join. That is so from the start, or once no shard is led by its engines.
    pub fn has_closed_bus(&self) -> bool {
        let is_new = self.has_no_workload() && self.previous.common.runtime.is_none();
        let all_have_holders = self.groups.iter().all(|group| self.record_of(group).holder.is_some());
        self.is_converting()
            || (self.sharded && (self.settings().is_some_and(|it| it.closed_bus) || is_new || all_have_holders))
    }

    /// The shards that wait to be told their slots, or nothing while one of their pods is still starting.
    pub fn shards_to_start(&self) -> Vec<&ReplicationGroup> {
        let waits = |group: &&ReplicationGroup| {
            let record = self.record_of(group);
            self.sharded && record.fresh && record.ownership.is_none()
        };
        let has_started = |group: &&ReplicationGroup| {
            let is_known =
                |pod: &PodState| pod.failure.is_some() || self.report(pod).is_some_and(|it| it.node.is_some());
            group.workload.exists() && (0..group.workload.size()).all(|it| group.workload.pod(it).is_some_and(is_known))
        };
        let waiting = Vec::from_iter(self.groups.iter().filter(waits));
        if waiting.iter().all(has_started) { waiting } else { Vec::new() }
    }

    pub fn has_statefulset(&self) -> bool {
        self.groups.iter().any(|group| group.workload.exists())
    }

    pub fn pods(&self) -> impl DoubleEndedIterator<Item = &PodState> + Clone {
        self.groups.iter().flat_map(|group| &group.workload.pods)
    }

    pub fn pod(&self, name: &str) -> Option<&PodState> {
        self.pods().find(|pod| pod.name == name)
    }

    pub fn endpoints(&self) -> Vec<Endpoint<'_>> {
        self.pods().filter_map(|pod| Some(Endpoint { pod: &pod.name, uid: &pod.uid, address: pod.address? })).collect()
    }

    pub fn claims(&self) -> impl Iterator<Item = &ClaimState> {
        self.groups.iter().flat_map(|group| &group.claims).chain(&self.leftover_claims)
    }

    /// The agents' settings, as the system Secret has them.
    pub fn settings(&self) -> Option<&Settings> {
        self.system_secret.as_ref()?.settings.as_ref()
    }

    /// The system Secret was copied from another namespace. The copy needs an identity of its own, or its pods could
    /// join those of the original.
    pub fn is_copy(&self) -> bool {
        self.settings().is_some_and(|settings| settings.logs.namespace != self.resource.owner.key.namespace)
    }

    /// What the pod's agent last reported, if it is connected.
    pub fn report(&self, pod: &PodState) -> Option<&AgentReport> {
        match self.connections.get(&pod.uid)? {
            Connection::Up(report) => Some(report),
            Connection::Connecting | Connection::Down => None,
        }
    }

    pub fn reports(&self) -> impl Iterator<Item = (&PodState, &AgentReport)> {
        self.pods().filter_map(|pod| Some((pod, self.report(pod)?)))
    }

    pub fn state(&self, pod: &PodState) -> Option<&AgentState> {
        self.report(pod).map(|report| &report.status.state)
    }

    /// What the pod's engine accepted and refused, once it has been given the current settings.
    pub fn applied_config(&self, pod: &PodState) -> Option<&AppliedConfig> {
        let is_current =
            |applied: &&AppliedConfig| self.settings().is_none_or(|it| it.live_revision == applied.live_revision);
        self.report(pod).map(|report| &report.applied).filter(is_current)
    }

    /// The pod that the group's Lease names, if its agent is connected.
    pub fn holder_of(&self, group: &ReplicationGroup) -> Option<(&PodState, &AgentReport)> {
        let holder = self.record_of(group).holder.as_ref()?;
        self.reports().find(|(pod, _)| pod.uid == holder.uid)
    }

    /// Whether the pod has the revision that was last applied.
    pub fn is_updated(&self, pod: &PodState) -> bool {
        self.recorded.runtime.as_ref().is_some_and(|runtime| runtime.revision == pod.revision)
    }

    /// Whether this pod is updated, and has too little room for the data that the outdated pods of its group still hold.
    pub fn is_overfull(&self, group: &ReplicationGroup, pod: &PodState) -> bool {
        let memory = |pod: &PodState| self.report(pod).map(|report| report.health.memory).unwrap_or_default();
        let outdated = group.workload.pods.iter().filter(|other| !self.is_updated(other));
        self.is_updated(pod) && room::is_overfull(memory(pod), outdated.map(memory))
    }

    /// Whether a crash of this pod may have left a local copy of the data, which would be deleted with the pod.
    pub fn may_have_local_copy(&self, group: &ReplicationGroup, pod: &PodState) -> bool {
        let record = self.record_of(group);
        let has_served_behind_gate = record.gated && record.holder.as_ref().is_some_and(|it| it.uid == pod.uid);
        pod.has_run
            && !pod.has_claim
            && (group.workload.size() > 1 || has_served_behind_gate)
            && (!self.sharded || self.has_closed_bus())
    }

    /// Whether a pod serves whose promotion the last status does not show. After a lost Lease, the epoch can repeat.
    pub fn has_unreported_primary(&self, roles: &Roles) -> bool {
        let is_later =
            claimed_at(&self.record).zip(self.previous.failovers.first()).is_some_and(|(at, last)| at > last.time);
        roles.primary().is_some() && (self.previous.epoch != Some(self.record.epoch as i64) || is_later)
    }

    /// Settles which spec is applied. That is the last applied one if the data would not survive the new one.
    pub fn choose_spec(&mut self) {
        let applied = self.recorded.applied_spec.as_ref().and_then(|text| serde_json::from_str(text).ok());
        let used = self.reports().map(|(_, report)| report.health.memory.used).max().unwrap_or(0);
        let check = |(old, new)| room::check(old, new, used).or_else(|| conversion::check(self, old, new));
        if let Some(reason) = applied.as_ref().zip(self.spec.valid.as_ref()).and_then(check) {
            (self.spec.valid, self.spec.error) = (applied, Some(reason));
        }
        self.resource.owner.common =
            self.spec.valid.as_ref().and_then(|it| it.common_metadata.clone()).unwrap_or_default();
    }

    /// What the group's primary says about the server in `spec.follow`.
    pub fn source_status(&self, group: &ReplicationGroup) -> Option<&SourceStatus> {
        self.holder_of(group)?.1.source.as_deref()
    }

    /// The slots that the shards' Leases have.
    pub fn recorded_slots(&self) -> Slots {
        Slots::union(self.shard_records.values().filter_map(|record| Some(&record.ownership.as_ref()?.slots)))
    }

    /// Every primary is in sync with the server in `spec.follow`.
    pub fn has_source_data(&self) -> bool {
        self.groups.iter().all(|group| self.source_status(group).is_some_and(|it| it.link == SourceLink::Up))
            && (!self.sharded || self.recorded_slots() == Slots::all())
    }
}
