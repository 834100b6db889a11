//! Decides what to write and what to tell the agents. [`plan`] is a pure function of the snapshot and the time.

mod bootstrap;
mod children;
mod claims;
mod credentials;
mod data_loss;
mod external;
mod follow;
mod holds;
mod last_backup;
mod next_step;
mod pod_services;
mod request_rules;
mod requests;
mod restore;
mod restore_request;
mod retention;
mod rollout;
mod schedule;
mod shard_leases;
mod slots;
mod standby;
mod step;

pub use bootstrap::BootstrapState;
pub use children::{Resources, SharedResources};
pub use claims::ClaimChange;
pub use data_loss::shard_losses;
pub use holds::{HoldRelease, plan_release};
pub use last_backup::{LastBackup, last_backup_failing};
pub use pod_services::PodServices;
pub use requests::is_pending;
pub use restore_request::RestoreAction;
pub use retention::Disposal;
pub use schedule::{BACKUP_FAILING, SchedulePlan};
pub use shard_leases::FirstRecord;
pub use slots::unreported_losses;
pub use standby::StandbyPlan;
pub use step::DisruptiveStep;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    backup::LAST_BACKUP_FINALIZER,
    history::DataLoss,
    redis::RedisClusterSpec,
    requests::{RESTART, Requests},
};
use larder_protocol::wire::AgentCommand;

use self::{last_backup::LastBackupPlan, rollout::Rollout};
use crate::{
    agents::PodCommand,
    kubernetes::Problems,
    rediscluster::{
        resources::statefulset::revision_inputs,
        snapshot::{ApiReads, Mode, NOT_ENOUGH_ROOM, ReplicationGroup, Snapshot, Topology, roles},
    },
    runtime::Error,
    workload::revision,
};

/// No report wakes a reconcile when keys are deleted.
const ROOM_POLL: Duration = Duration::from_secs(5);

/// The fields are in the order in which they are executed.
#[derive(Default)]
pub struct Plan {
    pub claims_to_keep: Vec<ClaimChange>,
    pub last_backup: LastBackupPlan,
    pub restore: Option<RestoreAction>,
    /// Absent if nothing may be applied.
    pub resources: Option<Resources>,
    pub step: Option<DisruptiveStep>,
    pub first_records: Vec<FirstRecord>,
    /// Every slot has an owner for the first time, which is recorded in the Lease.
    pub mark_formed: bool,
    pub schedule: Option<SchedulePlan>,
    pub bootstrap: BootstrapState,
    pub standby: StandbyPlan,
    /// The commands for users' requests, and those that repair the shards' topology. Each is repeated until it shows.
    pub commands: Vec<PodCommand>,
    /// These tell an election which pods it need not wait for.
    pub vacancy_notices: Vec<PodCommand>,
    /// The users' requests, as status should show them.
    pub requests: Requests,
    /// The latest loss of data, as status should show it.
    pub data_loss: Option<DataLoss>,
    pub problems: Problems,
}

pub fn plan(snapshot: &Snapshot, now: Timestamp) -> Plan {
    let topology = Topology::new(snapshot);
    let mut plan = Plan {
        claims_to_keep: claims::to_keep(snapshot),
        requests: snapshot.previous.requests.clone(),
        bootstrap: BootstrapState { origin: snapshot.previous.origin, ..BootstrapState::default() },
        vacancy_notices: snapshot.groups.iter().flat_map(|group| vacancy_notices(snapshot, group)).collect(),
        ..Plan::default()
    };
    plan.last_backup = last_backup::plan(snapshot, now, &mut plan.problems);
    snapshot.api_reads.error().into_iter().for_each(|error| plan.problems.record(error.clone()));
    match &snapshot.mode {
        Mode::Active => {
            (plan.requests, plan.commands) = requests::plan(snapshot, &topology);
            snapshot.spec.valid.iter().for_each(|spec| plan.converge(snapshot, spec, &topology, now));
        }
        Mode::Deleting => {
            // The last backup needs every shard, and no slot that is half moved.
            let resource = &snapshot.resource;
            if resource.has_finalizer(LAST_BACKUP_FINALIZER) && snapshot.formed && !resource.is_paused() {
                plan.repair_shards(snapshot, &topology);
            }
        }
        Mode::WaitingForPredecessor(kind, name) => {
            plan.problems.record(Error::Deleting { kind: *kind, name: name.clone() })
        }
        Mode::WaitingForAgents | Mode::Paused | Mode::Clearing => {}
    }
    (plan.requests.restore, plan.restore) = restore_request::plan(snapshot, &plan.bootstrap, &mut plan.problems);
    plan.data_loss = data_loss::latest(snapshot, &topology, &plan.requests, &plan.bootstrap, now);
    if let Some(backup) = snapshot.active_spec().and_then(|spec| spec.backup.as_ref()) {
        plan.schedule = schedule::plan(snapshot, backup, plan.data_loss.as_ref(), now, &mut plan.problems);
    }
    let is_held = snapshot.spec.error.as_ref().is_some_and(|error| error.code == NOT_ENOUGH_ROOM);
    if is_held || snapshot.groups.iter().any(|it| it.workload.pods.iter().any(|pod| snapshot.is_overfull(it, pod))) {
        plan.problems.requeue_after(ROOM_POLL);
    }
    plan
}

impl Plan {
    fn converge(&mut self, snapshot: &Snapshot, spec: &RedisClusterSpec, topology: &Topology, now: Timestamp) {
        self.resources = self.plan_resources(snapshot, spec, topology, now);
        // Even if the restore could not be planned, the shards must not be formed empty.
        self.bootstrap.restoring |= snapshot.sharded
            && !snapshot.formed
            && snapshot.pending_restore().is_some()
            && self.bootstrap.origin.is_none();
        self.first_records = shard_leases::plan(snapshot, &self.bootstrap);
        self.commands.extend(follow::slot_assignments(snapshot));
        self.commands.extend(standby::layout_command(snapshot));
        self.repair_shards(snapshot, topology);
    }

    /// Also plans the bootstrap and the step. Returns `None` where a problem leaves nothing that is safe to apply.
    fn plan_resources(
        &mut self,
        snapshot: &Snapshot,
        spec: &RedisClusterSpec,
        topology: &Topology,
        now: Timestamp,
    ) -> Option<Resources> {
        let (inputs, problems) = (snapshot.api_reads.inputs()?, &mut self.problems);
        let is_converted = spec.shards.is_some() && (snapshot.names.is_converted() || !snapshot.sharded);
        let revision_inputs = revision_inputs(spec, is_converted, snapshot.resource.annotation(RESTART));
        let (recorded, images) = (snapshot.recorded.runtime.as_ref(), &snapshot.config.images);
        let runtime = revision::choose(&revision_inputs, recorded, images, snapshot.pods());
        let rollout = Rollout::plan(snapshot, spec, topology, runtime);

        // A StatefulSet would use someone else's claim, and the engine would overwrite the data on it.
        let clashes = rollout.claim_clashes();
        let has_clash = !clashes.is_empty();
        clashes.into_iter().for_each(|clash| problems.record(clash));
        if has_clash && !snapshot.has_statefulset() {
            return None;
        }
        restore::plan(snapshot, inputs, topology, &mut self.bootstrap, problems);
        follow::plan(snapshot, spec, inputs, &mut self.bootstrap, problems)?;
        let credentials = credentials::plan(snapshot, spec, inputs, now, problems)?;
        self.standby = standby::plan(snapshot, spec, inputs, &rollout, now, problems);

        let mut resources =
            Resources::shared(snapshot, spec, inputs, &credentials, &rollout, &self.bootstrap, &self.standby);
        let is_blocked = has_clash || (resources.is_new && !problems.is_empty());
        if is_blocked {
            resources.budgets =
                children::budgets(snapshot, spec, rollout.groups.iter().filter(|it| it.group.workload.exists()));
            return Some(resources);
        }
        // A request changes the primary too, so it counts as this plan's disruptive step.
        self.step = next_step::pick(snapshot, topology, &rollout).filter(|_| !requests::is_pending(&self.requests));
        resources.add_groups(snapshot, spec, &revision_inputs, &rollout, self.step.as_ref());
        Some(resources)
    }

    fn repair_shards(&mut self, snapshot: &Snapshot, topology: &Topology) {
        if let Topology::Sharded(shards) = topology {
            self.commands.extend(slots::repairs(snapshot, shards, &self.bootstrap));
            self.mark_formed = slots::has_just_formed(snapshot, shards, &self.bootstrap);
        }
    }

    /// Whether the plan deletes a pod, or lets an election go ahead without one. Such a plan must be made again from
    /// what the API server says now, since the store may lag.
    pub fn is_irreversible(&self, snapshot: &Snapshot) -> bool {
        let shrinks = |group: &ReplicationGroup| {
            let mut planned = self.resources.iter().flat_map(|resources| &resources.statefulsets).map(|it| &it.desired);
            planned.any(|set| set.names.base() == group.names().base() && set.replicas < group.workload.size())
        };
        let names_a_pod =
            |(_, notice): &PodCommand| matches!(notice, AgentCommand::Vacant { pods, .. } if !pods.is_empty());
        matches!(self.step, Some(DisruptiveStep::Restart(_) | DisruptiveStep::RemoveShard(_)))
            || snapshot.mode == Mode::Clearing
            || snapshot.groups.iter().any(shrinks)
            || self.vacancy_notices.iter().any(names_a_pod)
    }
}

fn vacancy_notices(snapshot: &Snapshot, group: &ReplicationGroup) -> Vec<PodCommand> {
    let (roles, workload) = (roles(snapshot, group), &group.workload);
    // In a shard, an agent of version 1 holds no election.
    if snapshot.sharded && workload.pods.iter().filter_map(|pod| snapshot.report(pod)).any(|it| it.version < 2) {
        return Vec::new();
    }
    let holds_no_data = |ordinal: &u32| {
        workload.pod(*ordinal).is_none_or(|pod| pod.node.is_none())
            && group.claim(*ordinal).map_or(!workload.has_volumes(), |claim| claim.blank)
    };
    let vacant = Vec::from_iter((0..workload.size()).filter(holds_no_data).map(|ordinal| workload.names.pod(ordinal)));
    // If the pods could not be read afresh, one that looks vacant may have started meanwhile.
    let is_stale = matches!(snapshot.api_reads, ApiReads::RefreshFailed(_));
    if is_stale && !vacant.is_empty() { Vec::new() } else { roles.vacancy_notices(vacant) }
}
