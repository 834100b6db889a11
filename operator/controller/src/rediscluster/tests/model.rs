//! A cluster in which every write succeeds, pods start at once, and agents obey at once.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::core::v1::Secret,
    jiff::{SignedDuration, Timestamp},
};
use larder_api::{backup::RedisBackupStatus, names::Names, redis::RedisClusterStatus, status::Phase};
use larder_protocol::{
    failover::{AgentState, AgentStatus, ElectionWait},
    record::{LeaseRecord, Member},
    shards::{ClusterNode, ClusterView, Freshness, NodeReport, Ownership, ShardCommand, Slots},
    wire::{AgentCommand, AgentReport, AppliedConfig, VERSION},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    agents::{Connection, PodCommand},
    kubernetes::{SecretData, StatusUpdate, testing},
    rediscluster::{
        credentials::{Identity, SystemSecret},
        execute::Results,
        plan::{DisruptiveStep, Plan, plan},
        snapshot::{
            ApiReads, BackupState, ChildInputs, ClaimState, Mode, ReplicationGroup, Snapshot, password_references,
        },
        status::status,
    },
    runtime::Kind,
    tls::CertificateSource,
    workload::{PodState, Workload, testing as workloads},
};

#[derive(Clone)]
pub struct Model {
    /// Tests change it freely. [`Self::recover`] undoes their faults.
    pub snapshot: Snapshot,
    pub now: Timestamp,
    /// The last reconcile has asked for another at once.
    pub is_requeued: bool,
    /// By group: the ordinal of its primary, if that is not 0.
    primaries: BTreeMap<u32, u32>,
    slots: BTreeMap<u32, Slots>,
    /// By group, if it is not 1.
    epochs: BTreeMap<u32, u64>,
    serial: u32,
}

impl Model {
    /// A resource that has just been created.
    pub fn new(spec: Value) -> Self {
        let mut identity = Identity::generate(Some("generated".into())).unwrap();
        (identity.certificate, identity.key) = ("agent certificate".into(), "agent key".into());
        (identity.operator_password, identity.replication_password) = ("operator".into(), "replication".into());
        let snapshot = Snapshot {
            config: testing::config("larder:1", false),
            resource: testing::resource(Kind::RedisCluster),
            spec: testing::valid_spec(&spec),
            previous: RedisClusterStatus::default(),
            mode: Mode::Active,
            names: Names::redis("shop"),
            sharded: spec.get("shards").is_some(),
            groups: Vec::new(),
            leftover_claims: Vec::new(),
            recorded: Default::default(),
            record: LeaseRecord::default(),
            shard_records: [].into(),
            zones: [].into(),
            formed: false,
            connections: [].into(),
            system_secret: None,
            identity: None,
            has_connection_secret: false,
            user_secrets: Vec::new(),
            to_clear: Vec::new(),
            has_write_service: true,
            pod_services: [].into(),
            external_services: [].into(),
            standby_service: None,
            deletes_volumes: false,
            last_password: None,
            backups: Default::default(),
            api_reads: ApiReads::Succeeded(ChildInputs {
                secrets: [].into(),
                identity: identity.into(),
                certificate_source: None,
            }),
            warnings: Default::default(),
        };
        let mut model = Self {
            snapshot,
            now: testing::now(),
            is_requeued: false,
            primaries: [].into(),
            slots: [].into(),
            epochs: [].into(),
            serial: 0,
        };
        model.edit(spec);
        model
    }

    /// A cluster that has converged.
    pub fn running(spec: Value) -> Self {
        let mut model = Self::new(spec);
        model.converge();
        model
    }

    /// Replaces the spec. Each Secret that it names exists.
    pub fn edit(&mut self, spec: Value) {
        let snapshot = &mut self.snapshot;
        snapshot.spec = testing::valid_spec(&spec);
        snapshot.deletes_volumes = spec["storage"]["whenDeleted"] == "Delete";
        snapshot.choose_spec();
        snapshot.resource.generation = Some(snapshot.previous.common.observed_generation.unwrap_or(0) + 1);
        let spec = snapshot.spec.valid.as_ref().unwrap();
        let ApiReads::Succeeded(inputs) = &mut snapshot.api_reads else { panic!("a read has failed") };
        for (_, reference) in password_references(spec) {
            let password = format!("p@ss of {}", reference.name);
            inputs.secrets.insert(reference.name.clone(), SecretData::from_iter([("password", password.as_bytes())]));
        }
        inputs.certificate_source = spec.tls.as_ref().map(CertificateSource::fixed);
        for index in snapshot.groups.len() as u32..spec.shards.unwrap_or(1) as u32 {
            let names = if snapshot.sharded { snapshot.names.of_shard(index) } else { snapshot.names.clone() };
            let workload = Workload { names, statefulset: None, pods: Vec::new() };
            snapshot.groups.push(ReplicationGroup { workload, claims: Vec::new(), foreign_claims: Vec::new() });
        }
    }

    pub fn inputs(&mut self) -> &mut ChildInputs {
        let ApiReads::Succeeded(inputs) = &mut self.snapshot.api_reads else { panic!("a read has failed") };
        inputs
    }

    pub fn annotate(&mut self, name: &str, value: &str) {
        self.snapshot.resource.annotations.insert(name.into(), value.into());
    }

    pub fn plan(&self) -> Plan {
        plan(&self.snapshot, self.now)
    }

    /// One reconcile, whose writes all succeed. Neither the pods nor the agents react yet.
    pub fn reconcile(&mut self) -> (Plan, Option<StatusUpdate<RedisClusterStatus>>) {
        let plan = self.plan();
        let results = self.results_of(&plan);
        let (update, problems) = status(&self.snapshot, &plan, &results, self.now);
        self.is_requeued = matches!(problems.into_result(), Ok(Some(Duration::ZERO)));
        self.snapshot = results.applied_to(&self.snapshot);
        for service in plan.resources.iter().flat_map(|it| &it.shared.pod_services.services) {
            let address = [10, 96, 0, self.snapshot.pod_services.len() as u8].into();
            self.snapshot.pod_services.entry(service.key.name.clone()).or_insert(address);
        }
        update.iter().for_each(|update| self.snapshot.previous = update.status.clone());
        self.snapshot.last_password = self.snapshot.system_secret.as_ref().and_then(|it| it.password.clone());
        (plan, update)
    }

    fn results_of(&self, plan: &Plan) -> Results {
        let mut results = Results::default();
        if let Some(resources) = &plan.resources {
            let secret = Secret::deserialize(resources.shared.system_secret.body()).unwrap();
            (results.system_secret, results.has_connection_secret) = (Some(SystemSecret::new(&secret.into())), true);
            results.record = resources.shared.mark_fresh.then(|| LeaseRecord { fresh: true, ..LeaseRecord::default() });
            let fresh = resources.shared.shard_leases.iter().filter(|it| it.mark_fresh);
            results
                .shard_records
                .extend(fresh.map(|it| (it.shard, LeaseRecord { fresh: true, ..LeaseRecord::default() })));
            for set in &resources.statefulsets {
                results
                    .statefulsets
                    .insert(set.desired.names.base().into(), workloads::applied(&self.snapshot.resource.owner, set));
            }
        }
        results.shard_records.extend(plan.first_records.iter().map(|first| (first.shard, first.record.clone())));
        if plan.mark_formed {
            results.record = Some(LeaseRecord { epoch: 1, ..LeaseRecord::default() });
        }
        results.restarted =
            if let Some(DisruptiveStep::Restart(pod)) = &plan.step { Some(pod.uid.clone()) } else { None };
        results.started_scheduled_backup = plan.schedule.as_ref().is_some_and(|it| it.start.is_some());
        results
    }

    /// Reconciles until nothing changes, and returns the steps that were taken.
    pub fn converge(&mut self) -> Vec<String> {
        self.converge_checking(|_, _| {})
    }

    pub fn converge_checking(&mut self, mut check: impl FnMut(&Snapshot, &Plan)) -> Vec<String> {
        let mut steps = Vec::new();
        for _ in 0..500 {
            let before = self.snapshot.clone();
            let plan = self.advance();
            check(&before, &plan);
            steps.extend(plan.step.as_ref().map(describe));
            let pods = |snapshot: &Snapshot| Vec::from_iter(snapshot.pods().map(|pod| pod.uid.clone()));
            let is_idle =
                plan.step.is_none() && plan.commands.is_empty() && !plan.mark_formed && plan.first_records.is_empty();
            if is_idle && before.previous == self.snapshot.previous && pods(&before) == pods(&self.snapshot) {
                return steps;
            }
        }
        panic!("the cluster does not converge: {steps:?}\n{:#?}", self.snapshot.previous);
    }

    /// One reconcile, and the reaction of the pods and agents to it.
    pub fn advance(&mut self) -> Plan {
        let (plan, _) = self.reconcile();
        self.obey(&plan);
        self.recover();
        plan
    }

    fn obey(&mut self, plan: &Plan) {
        plan.commands.iter().for_each(|command| self.obey_command(command));
        for first in &plan.first_records {
            let preferred = first.record.preferred.as_ref().and_then(|pod| self.snapshot.pod(pod));
            self.primaries.insert(first.shard, preferred.map_or(0, |pod| pod.ordinal));
            self.slots.insert(first.shard, first.record.ownership.clone().unwrap().slots);
        }
        match &plan.step {
            Some(DisruptiveStep::Handover(command) | DisruptiveStep::MoveSlots(command)) => self.obey_command(command),
            Some(DisruptiveStep::RemoveShard(index)) => self.snapshot.groups.retain(|group| group.index() != *index),
            Some(DisruptiveStep::Restart(_)) | None => {}
        }
    }

    fn obey_command(&mut self, (pod, command): &PodCommand) {
        match command {
            AgentCommand::Handover { to, .. } => self.promote(to),
            AgentCommand::Force { .. } | AgentCommand::Shard(ShardCommand::Failover { .. }) => self.promote(pod),
            AgentCommand::Shard(ShardCommand::AddSlots(slots)) => self.assign(pod, slots),
            AgentCommand::Shard(ShardCommand::Migrate(transfer)) => self.assign(&transfer.to, &transfer.slots),
            _ => {}
        }
    }

    fn group_of(&self, pod: &str) -> u32 {
        self.snapshot.names.shard_of(pod).unwrap_or(0)
    }

    pub fn promote(&mut self, pod: &str) {
        self.primaries.insert(self.group_of(pod), self.snapshot.pod(pod).unwrap().ordinal);
        *self.epochs.entry(self.group_of(pod)).or_insert(1) += 1;
    }

    fn assign(&mut self, pod: &str, slots: &Slots) {
        let group = self.group_of(pod);
        self.slots.values_mut().for_each(|owned| *owned = owned.without(slots));
        self.slots.insert(group, Slots::union(self.slots.get(&group).into_iter().chain([slots])));
    }

    fn epoch_of(&self, group: u32) -> u64 {
        self.epochs.get(&group).copied().unwrap_or(1)
    }

    fn is_primary(&self, pod: &PodState) -> bool {
        self.primaries.get(&self.group_of(&pod.name)).unwrap_or(&0) == &pod.ordinal
    }

    /// Lets every pod start, sync and report.
    pub fn recover(&mut self) {
        let storage = self.snapshot.spec.valid.as_ref().and_then(|spec| spec.storage.clone());
        for group in &mut self.snapshot.groups {
            workloads::run_pods(&mut group.workload, &mut self.serial);
            for pod in group.workload.pods.iter().filter(|pod| pod.has_claim) {
                if group.claims.iter().all(|claim| claim.ordinal != pod.ordinal) {
                    let (name, bytes) =
                        (group.workload.names.claim(pod.ordinal), storage.as_ref().and_then(|it| it.size.units()));
                    group.claims.push(ClaimState {
                        name,
                        ordinal: pod.ordinal,
                        bound: true,
                        bytes,
                        ..ClaimState::default()
                    });
                }
            }
        }
        self.primaries.retain(|index, _| self.snapshot.group(*index).is_some());
        let peers = Vec::from_iter(self.snapshot.pods().map(|pod| self.peer(pod)));
        let connection = |(pod, me): (&PodState, &ClusterNode)| {
            (pod.uid.clone(), Connection::Up(self.report(pod, me, &peers).into()))
        };
        self.snapshot.connections = self.snapshot.pods().zip(&peers).map(connection).collect();
        let mut records = BTreeMap::from_iter(self.snapshot.groups.iter().map(|it| (it.index(), self.record_of(it))));
        if self.snapshot.sharded {
            (self.snapshot.formed, self.snapshot.shard_records) = (self.snapshot.record.epoch > 0, records);
        } else {
            self.snapshot.record = records.remove(&0).unwrap();
        }
    }

    fn record_of(&self, group: &ReplicationGroup) -> LeaseRecord {
        let (pods, before) = (&group.workload.pods, self.snapshot.record_of(group));
        if pods.is_empty() || (self.snapshot.sharded && before.ownership.is_none()) {
            return before.clone();
        }
        let member = |pod: &PodState| Member { pod: pod.name.clone(), uid: pod.uid.clone(), run_id: String::new() };
        LeaseRecord {
            epoch: self.epoch_of(group.index()),
            holder: pods.iter().find(|pod| self.is_primary(pod)).map(member),
            eligible: pods.iter().filter(|pod| !self.is_primary(pod)).map(member).collect(),
            ownership: self.slots.get(&group.index()).cloned().map(Ownership::new),
            ..LeaseRecord::default()
        }
    }

    /// A node's ID is its pod's name.
    fn peer(&self, pod: &PodState) -> ClusterNode {
        let group = self.group_of(&pod.name);
        let peer =
            ClusterNode { id: pod.name.clone(), address: pod.address, reachable: true, ..ClusterNode::default() };
        if self.is_primary(pod) {
            return ClusterNode {
                epoch: self.epoch_of(group),
                slots: self.slots.get(&group).cloned().unwrap_or_default(),
                ..peer
            };
        }
        ClusterNode {
            follows: Some(self.snapshot.names.of_shard(group).pod(*self.primaries.get(&group).unwrap_or(&0))),
            ..peer
        }
    }

    fn report(&self, pod: &PodState, me: &ClusterNode, all: &[ClusterNode]) -> AgentReport {
        let state = if self.is_primary(pod) { AgentState::Primary } else { AgentState::Replica };
        let view = ClusterView {
            me: me.clone(),
            peers: all.iter().filter(|it| it.id != me.id).cloned().collect(),
            ..ClusterView::default()
        };
        let node = NodeReport {
            view,
            serving: true,
            cluster_ok: true,
            data: Freshness::Fresh,
            linked: me.follows.is_some(),
            ..NodeReport::default()
        };
        AgentReport {
            version: VERSION,
            status: AgentStatus {
                state,
                epoch: self.epoch_of(self.group_of(&pod.name)),
                ready: true,
                reaches_api: true,
                ..AgentStatus::default()
            },
            applied: AppliedConfig {
                live_revision: self.snapshot.settings().unwrap().live_revision.clone(),
                ..AppliedConfig::default()
            },
            node: self.snapshot.sharded.then_some(node.into()),
            ..AgentReport::default()
        }
    }
}

/// Faults. Each takes the end of a pod's name, such as `1` or, with shards, `2-1`.
impl Model {
    pub fn pod(&mut self, pod: &str) -> &mut PodState {
        let mut pods = self.snapshot.groups.iter_mut().flat_map(|group| &mut group.workload.pods);
        pods.find(|it| it.name == format!("shop-redis-{pod}")).unwrap()
    }

    pub fn edit_report(&mut self, pod: &str, edit: impl FnOnce(&mut AgentReport)) {
        let uid = self.pod(pod).uid.clone();
        if let Some(Connection::Up(report)) = self.snapshot.connections.get_mut(&uid) {
            edit(std::sync::Arc::make_mut(report));
        }
    }

    /// The operator loses its connection, while Kubernetes still calls the pod ready.
    pub fn disconnect(&mut self, pod: &str) {
        let uid = self.pod(pod).uid.clone();
        self.snapshot.connections.insert(uid, Connection::Down);
    }

    pub fn crash(&mut self, pod: &str) {
        self.disconnect(pod);
        workloads::crash(self.pod(pod));
    }

    pub fn fall_behind(&mut self, pod: &str) {
        self.pod(pod).ready = false;
        self.edit_report(pod, |report| {
            (report.status.state, report.status.ready) = (AgentState::Syncing, false);
            report.node.iter_mut().for_each(|node| (node.linked, node.data) = (false, Freshness::Stale));
        });
    }

    pub fn elect(&mut self, pod: &str, waiting: ElectionWait) {
        self.edit_report(pod, |report| report.status.state = AgentState::Electing(waiting));
    }

    pub fn remove(&mut self, pod: &str) {
        let uid = self.pod(pod).uid.clone();
        self.snapshot.groups.iter_mut().for_each(|group| group.workload.pods.retain(|pod| pod.uid != uid));
    }
}

/// A step in a few words, with the ends of the pods' names.
pub fn describe(step: &DisruptiveStep) -> String {
    let text = match step {
        DisruptiveStep::Restart(pod) => format!("restart {}", pod.name),
        DisruptiveStep::Handover((_, AgentCommand::Handover { to, .. }) | (to, _)) => format!("hand over to {to}"),
        DisruptiveStep::MoveSlots(_) => "move slots".into(),
        DisruptiveStep::RemoveShard(index) => format!("remove shard {index}"),
    };
    text.replace("shop-redis-", "")
}

pub fn backup(name: &str, phase: Phase, age_seconds: i64) -> BackupState {
    let status = RedisBackupStatus { phase: Some(phase), ..RedisBackupStatus::default() };
    BackupState {
        name: name.into(),
        uid: name.into(),
        created: testing::now() - SignedDuration::from_secs(age_seconds),
        status,
    }
}
