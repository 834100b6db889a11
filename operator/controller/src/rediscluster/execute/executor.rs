//! The order of execution, the disruptive step, and the messages to the agents.

use std::{sync::Arc, time::Duration};

use larder_api::{backup::LAST_BACKUP_FINALIZER, status::Condition};
use larder_protocol::{
    record::LeaseRecord,
    wire::{Frame, Settings},
};

use super::{backups, children, results::Results};
use crate::{
    agents::{Agents, PodCommand},
    kubernetes::{Event, Writer},
    rediscluster::{
        credentials::{Identities, Identity},
        plan::{DisruptiveStep, FirstRecord, Plan, RestoreAction, is_pending},
        snapshot::{CLEARING_GRACE, Remnant, Snapshot, record_in},
    },
    runtime::{Kind, Propagation, Result},
    workload::execute::restart_pod,
};

/// A command is sent again this often, until a report shows its effect.
const REPEAT: Duration = Duration::from_secs(1);

pub struct Executor<'a> {
    pub writer: Writer<'a>,
    pub agents: &'a Agents,
    pub identities: &'a Identities,
}

impl Executor<'_> {
    pub async fn execute(&mut self, snapshot: &Snapshot, plan: &Plan) -> Results {
        let (owner, mut results) = (&snapshot.resource.owner, Results::default());
        for change in &plan.claims_to_keep {
            children::change_claim(&self.writer, change, &mut results.problems).await;
        }
        if let Some(present) = plan.last_backup.finalizer {
            let is_set =
                results.problems.check(self.writer.set_finalizer(LAST_BACKUP_FINALIZER, present).await).is_some();
            if is_set && snapshot.resource.deleting {
                return Results { released: true, ..Results::default() };
            }
        }
        if let Some(action) = &plan.last_backup.action {
            results.last_backup_refusal =
                results.problems.check(backups::last_backup(&self.writer, owner, action).await).flatten();
        }
        match &plan.restore {
            Some(RestoreAction::BackUp(name)) => {
                results
                    .problems
                    .check(backups::create(&self.writer, owner, name, false, "a restore will replace the data").await);
            }
            Some(RestoreAction::Delete(remnants)) => {
                for remnant in remnants {
                    results.problems.check(self.clear(remnant).await);
                }
            }
            None => {}
        }
        if let Some(identity) = &snapshot.identity {
            self.sync_agents(snapshot, identity, snapshot.settings());
        }
        let mut commands = plan.commands.clone();
        if let Some(resources) = &plan.resources {
            let sync_agents =
                |settings: Option<&Settings>| self.sync_agents(snapshot, &resources.shared.identity, settings);
            let is_current = children::apply(&self.writer, resources, &sync_agents, &mut results).await;
            // A pod that is deleted before the StatefulSet controller has seen the new template comes back with the old one.
            if let Some(step) = plan.step.as_ref().filter(|_| is_current) {
                commands.extend(self.take_step(snapshot, step, &mut results).await);
            }
        }
        for first in &plan.first_records {
            let written = results.problems.check(self.write_first_record(snapshot, first).await).flatten();
            results.shard_records.extend(written.map(|record| (first.shard, record)));
        }
        if plan.mark_formed {
            self.mark_formed(snapshot, &mut results).await;
        }
        if let Some(schedule) = &plan.schedule {
            backups::keep_schedule(&self.writer, owner, schedule, &mut results).await;
        }
        self.send_to_agents(snapshot, plan, commands, &mut results);
        results
    }

    /// Connects to each pod's agent, and sends it the settings. Both arguments must come from the system Secret.
    fn sync_agents(&self, snapshot: &Snapshot, identity: &Arc<Identity>, settings: Option<&Settings>) {
        let owner = self.writer.owner();
        self.identities.remember(owner, identity);
        if let Some(settings) = settings {
            let (pods, routes) = (snapshot.endpoints(), snapshot.standby_routes());
            self.agents.sync(&owner.key, &identity.link, settings, &pods, routes);
        }
    }

    /// Returns the step's command, if an agent carries it out.
    async fn take_step(&self, snapshot: &Snapshot, step: &DisruptiveStep, results: &mut Results) -> Option<PodCommand> {
        match step {
            DisruptiveStep::Handover(command) | DisruptiveStep::MoveSlots(command) => return Some(command.clone()),
            DisruptiveStep::Restart(pod) => {
                results.restarted =
                    results.problems.check(restart_pod(&self.writer, pod).await).map(|()| pod.uid.clone())
            }
            DisruptiveStep::RemoveShard(index) => {
                results.problems.check(self.remove_shard(snapshot, *index).await);
            }
        }
        None
    }

    async fn clear(&self, Remnant { kind, name, uid, .. }: &Remnant) -> Result<()> {
        let (api, key) = (self.writer.api("a restore replaces the data"), self.writer.key(name));
        let deleted = match kind {
            Kind::Pod => api.delete_pod_within(&key, uid, CLEARING_GRACE).await,
            _ => api.delete(*kind, &key, uid, Propagation::Cascade).await,
        };
        deleted.map(drop).or_else(|error| if error.code() == Some(404) { Ok(()) } else { Err(error) })
    }

    async fn remove_shard(&self, snapshot: &Snapshot, index: u32) -> Result<()> {
        let names = snapshot.names.of_shard(index);
        self.writer.remove(Kind::PodDisruptionBudget, names.base()).await?;
        self.writer.remove(Kind::StatefulSet, names.base()).await?;
        self.writer
            .publish(Event::normal("RemovingShard", format!("shard {index} owns no slot, and is removed")))
            .await;
        Ok(())
    }

    async fn write_first_record(&self, snapshot: &Snapshot, first: &FirstRecord) -> Result<Option<LeaseRecord>> {
        let Some(lease) = self.writer.child(Kind::Lease, snapshot.names.of_shard(first.shard).base()) else {
            return Ok(None);
        };
        if record_in(&lease.decode()?) != first.before {
            return Ok(None);
        }
        children::write_record(&self.writer, &lease, first.record.clone(), "the shard gets its slots").await.map(Some)
    }

    async fn mark_formed(&self, snapshot: &Snapshot, results: &mut Results) {
        let Some(lease) = self.writer.child(Kind::Lease, snapshot.names.base()) else { return };
        let written = children::write_record(
            &self.writer,
            &lease,
            LeaseRecord { epoch: 1, ..LeaseRecord::default() },
            "every slot has an owner",
        );
        results.record = results.problems.check(written.await);
        if results.record.is_some() && !snapshot.formed {
            self.writer
                .publish(Event::normal("Formed", format!("the {} shards own all slots", snapshot.groups.len())))
                .await;
        }
        results.problems.requeue_after(Duration::ZERO);
    }

    fn send_to_agents(&self, snapshot: &Snapshot, plan: &Plan, mut commands: Vec<PodCommand>, results: &mut Results) {
        let key = &self.writer.owner().key;
        let epoch = snapshot.groups.iter().map(|group| snapshot.record_of(group).epoch).max().unwrap_or(0);
        let is_commanding = !commands.is_empty() || is_pending(&plan.requests);
        if is_commanding {
            results.problems.requeue_after(REPEAT);
        }
        // During a planned change, the next change of primary belongs in the operator's trace.
        let is_progressing = snapshot.previous.common.is_true(Condition::PROGRESSING);
        self.agents.set_trace(key, larder_telemetry::current(), (is_commanding || is_progressing).then_some(epoch + 1));
        plan.bootstrap.tasks.iter().for_each(|(uid, task)| self.agents.send_task(key, uid, task));
        for (uid, epoch, source) in &plan.bootstrap.sources {
            self.agents.send(key, uid, Frame::Follow { epoch: *epoch, source: source.clone().into() });
        }
        commands.extend(plan.vacancy_notices.iter().cloned());
        self.agents.send_commands(key, &commands);
    }
}
