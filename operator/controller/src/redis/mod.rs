//! The RedisCluster controller. The agents choose the primary; the operator gives them their surroundings, routes
//! to their choice, and leads them through planned changes. With shards, the engines choose: see [`shards`].

mod agents;
mod backups;
mod children;
mod claims;
mod converge;
mod credentials;
mod crew;
mod dialler;
mod epochs;
mod identity;
mod keyring;
mod observe;
mod origin;
mod password;
mod picture;
mod plan;
mod ports;
mod requests;
mod routing;
mod shards;
mod status;

use std::time::Duration;

pub use crew::Crew;
pub use epochs::{new_epoch, succession, unreported};
use larder_api::{
    backup::LAST_BACKUP_FINALIZER,
    redis::{RedisClusterSpec, RedisClusterStatus},
    status::Condition,
};
use larder_protocol::wire::{Briefing, Command};
pub use routing::route;
use tracing::Instrument;

use self::{
    agents::Agents, identity::Identities, keyring::Keyring, observe::Observed, origin::Intake, ports::Ports,
    status::Course,
};
use crate::{
    reconcile::{Pass, Problems},
    runtime::{Key, Kind, Outcome, Queue, Result, Standing, step},
};

/// A change of primary takes several swaps and reports. Waiting this long usually shows its end, not its middle.
pub const SETTLE: Duration = Duration::from_millis(200);

/// A command is repeated this often, until what it asked for is seen.
const REPEAT: Duration = Duration::from_secs(1);

pub struct Redis {
    agents: Agents,
    identities: Identities,
}

impl Redis {
    pub fn new(queue: Queue) -> Self {
        Self { agents: Agents::new(queue), identities: Identities::default() }
    }

    pub async fn reconcile(&self, key: Key, pass: Option<Pass>) -> Outcome {
        let Some(mut pass) = pass else {
            self.agents.forget(&key);
            self.identities.forget(&key);
            return Ok(None);
        };
        let mut problems = Problems::default();
        let mut seen = step("observe").in_scope(|| Observed::from_cache(&pass));
        let (spec, invalid) =
            step("validate").in_scope(|| pass.spec::<RedisClusterSpec>(seen.workload.applied_spec.as_deref()));
        let at_work = !pass.deleting && !pass.is_paused();
        let (was_held, mut holdup) = (pass.deleting && pass.has_finalizer(LAST_BACKUP_FINALIZER), None);
        if let Some(spec) = &spec {
            let held = backups::hold_deletion(&mut pass, spec, &mut problems).await;
            holdup = problems.check(held).flatten();
        }
        if was_held && !pass.has_finalizer(LAST_BACKUP_FINALIZER) {
            return Ok(None);
        }
        let (mut intake, mut schedule) = (Intake::as_before(&pass), pass.full_status::<RedisClusterStatus>().backup);
        let is_new = pass.status.phase.is_none() && !seen.workload.exists();

        step("observe").in_scope(|| self.brief(&pass, &mut seen));
        seen.catch_up(&pass).await?;
        spec.iter().filter(|spec| spec.shards.is_some()).for_each(|spec| seen.expect_shards(&pass, spec));
        let at_work = at_work && problems.check(seen.check_for_predecessor(&pass)).is_some();
        // Right after a start, a healthy cluster would look as if none of its agents could be reached, and a plan
        // made from that could undo the last write before the start.
        let informed = !seen.awaits_first_contact();
        let (requests, mut commands) = requests::serve(&pass, &seen, at_work && informed);
        if let Some(spec) = spec.as_ref().filter(|_| at_work && informed) {
            let may_step = !requests::is_pending(&requests);
            let converge = async {
                if seen.is_sharded {
                    self.converge_shards(&pass, spec, &mut seen, may_step, &mut intake, &mut problems).await
                } else {
                    self.converge(&pass, spec, &mut seen, may_step, &mut intake, &mut problems).await
                }
            };
            commands.extend(converge.instrument(step("apply")).await);
            self.brief(&pass, &mut seen);
            problems.check(seen.catch_up(&pass).await);
            if seen.is_sharded {
                // Also where the pass did not get so far as to look at the restore.
                intake.restoring |= spec.restore.is_some() && intake.origin.is_none() && !seen.formed;
                commands.extend(shards::heal(&pass, &mut seen, &intake, &mut problems).instrument(step("heal")).await);
            }
            schedule = match &spec.backup {
                Some(backup) => backups::keep_schedule(&pass, backup, schedule.as_ref(), &mut problems).await,
                None => None,
            };
        }
        if was_held && seen.formed && informed && !pass.is_paused() {
            // The last backup needs every shard, and no slot half moved.
            commands.extend(shards::heal(&pass, &mut seen, &intake, &mut problems).instrument(step("heal")).await);
        }
        let is_commanding = !commands.is_empty() || requests::is_pending(&requests);
        if is_commanding {
            problems.look_again(REPEAT);
        }
        let is_planned = is_commanding || pass.status.condition(Condition::PROGRESSING).is_some_and(Condition::is_true);
        self.agents.tell_change(&key, larder_telemetry::current(), is_planned.then_some(seen.record.epoch + 1));
        commands.extend(problems.check(vacancies(&pass, &mut seen).await).unwrap_or_default());
        self.agents.command(&key, &commands);

        problems.found.splice(..0, invalid);
        let whole = (!seen.is_sharded).then_some(&seen.workload);
        for workload in whole.into_iter().chain(seen.shards.values().filter(|shard| shard.exists())) {
            workload.diagnose(&pass, &mut problems).instrument(step("diagnose")).await;
        }
        if is_new && seen.workload.exists() && problems.is_empty() {
            // Its pods are about to appear and outdate a status, which is the dearest of all writes.
            problems.look_again(SETTLE);
        } else if informed && !problems.incomplete && !seen.is_settling() {
            let (status, events) =
                status::describe(&pass, &seen, spec.as_ref(), &problems, Course { requests, intake, schedule, holdup });
            pass.report(&status, &status.common, events).instrument(step("report")).await?;
        }
        if pass.context.standing(Kind::RedisCluster, &key) == Standing::AtRest {
            self.agents.tell_change(&key, None, None);
        }
        problems.into_result()
    }

    /// Keeps a link to each agent, and tells it the settings as they are stored.
    fn brief(&self, pass: &Pass, seen: &mut Observed) {
        let secret = pass.child(Kind::Secret, &seen.workload.names.system_secret()).map(|secret| secret.value());
        let Some((identity, settings)) = secret.as_ref().and_then(|secret| self.identities.stored(pass, secret)) else {
            return;
        };
        let addresses = seen.workload.pods.iter().filter_map(|pod| Some((pod.name.clone(), pod.address?))).collect();
        seen.live_revision = Some(settings.live_revision.clone());
        seen.ports = Some(Ports::of(&settings));
        seen.shards_in_settings = settings.shards;
        seen.following = Some(settings.following);
        seen.keyring = secret.as_ref().map(Keyring::stored);
        self.agents.connect(
            &pass.owner.key,
            &identity,
            Briefing { settings, addresses, traceparent: None },
            &seen.workload.pods,
        );
        seen.contacts = self.agents.contacts(&pass.owner.key);
    }
}

/// Tells the agents of a cluster with no primary which pods they need not wait for, and which Lease there is now.
async fn vacancies(pass: &Pass, seen: &mut Observed) -> Result<Vec<plan::Order>> {
    if seen.is_sharded
        || seen.primary().is_some()
        || seen.record.fresh
        || !seen.workload.pods.iter().any(|pod| seen.report(pod).is_some())
    {
        return Ok(Vec::new());
    }
    if !plan::vacant_pods(seen).is_empty() {
        seen.reread(pass).await?;
    }
    let command = Command::Vacant { counter: seen.record.counter, pods: plan::vacant_pods(seen) };
    Ok(seen.workload.pods.iter().map(|pod| (pod.name.clone(), command.clone())).collect())
}
