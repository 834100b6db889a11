//! The status that clusters with and without shards have in common.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    follow::DataOrigin,
    redis::RedisClusterStatus,
    requests::{RequestOutcome, RequestStatus, RestoreStage},
    status::Condition,
};
use larder_protocol::{failover::AgentState, roles::Roles};

use super::{
    clearing, engine_health, engine_led, external, group, history, redundancy, refused_settings, sharded, standby,
    topology::TopologyStatus, unsharded,
};
use crate::{
    kubernetes::{Event, Health, Problems, Reason, StatusUpdate, transition_events},
    observability::CacheGauges,
    rediscluster::{
        credentials::{Keyring, Ports, password_events},
        execute::Results,
        plan::{Plan, is_pending},
        snapshot::{Mode, ReplicationGroup, Snapshot, Topology, other_databases},
    },
    workload::{CacheStatus, PodState, Workload, gauges},
};

/// Returns the status, unless the reconcile saw too little to replace the last one, and the problems of all stages.
pub fn status(
    snapshot: &Snapshot,
    plan: &Plan,
    results: &Results,
    now: Timestamp,
) -> (Option<StatusUpdate<RedisClusterStatus>>, Problems) {
    if results.released {
        return (None, Problems::default());
    }
    let snapshot = &results.applied_to(snapshot);
    let mut problems = snapshot.spec.problems().and(plan.problems.clone()).and(results.problems.clone());
    if snapshot.mode == Mode::Clearing {
        let status = clearing::describe(snapshot, plan, &problems, now);
        let (gauges, events) = (Some(cluster_gauges(snapshot, &status)), change_events(&snapshot.previous, &status));
        return (Some(StatusUpdate { status, gauges, events }), problems);
    }
    for group in snapshot.groups.iter().filter(|group| !snapshot.sharded || group.workload.exists()) {
        group.workload.diagnose(&snapshot.warnings, &mut problems);
    }
    let topology = Topology::new(snapshot);
    let is_misleading = snapshot.mode == Mode::WaitingForAgents
        || (problems.incomplete && snapshot.previous.common.phase.is_some())
        || snapshot.groups.iter().filter_map(|group| topology.roles(group.index())).any(Roles::is_settling);
    let update = (!is_misleading).then(|| describe(snapshot, &topology, plan, results, &problems, now));
    // Some steps wait until status shows a shard's slots or a standby's role, and the operator's own status wakes no reconcile.
    let role = |status: &RedisClusterStatus| status.standby.as_ref().map(|it| (it.role, it.lag_seconds.is_some()));
    if update
        .as_ref()
        .is_some_and(|it| it.status.shards != snapshot.previous.shards || role(&it.status) != role(&snapshot.previous))
    {
        problems.requeue_after(Duration::ZERO);
    }
    (update, problems)
}

fn describe(
    snapshot: &Snapshot,
    topology: &Topology,
    plan: &Plan,
    results: &Results,
    problems: &Problems,
    now: Timestamp,
) -> StatusUpdate<RedisClusterStatus> {
    let (previous, spec, system_secret) =
        (&snapshot.previous, snapshot.spec.valid.as_ref(), snapshot.system_secret.as_ref());
    let cache = CacheStatus {
        config: &snapshot.config,
        resource: &snapshot.resource,
        previous: &previous.common,
        recorded: &snapshot.recorded,
        problems,
        engine: spec.map(|spec| spec.engine).unwrap_or_default().name(),
        certificate: system_secret.and_then(|secret| secret.certificate.as_ref()),
        connection_secret: snapshot.has_connection_secret.then(|| snapshot.names.base()),
        now,
    };
    let staying = || snapshot.groups.iter().filter(|group| group.index() < snapshot.wanted_groups());
    let replicas =
        spec.map_or_else(|| staying().map(|it| it.workload.size()).max().unwrap_or(0), |it| it.replicas as u32);
    let why_unusable = |workload: &Workload, pod: &PodState| why_unusable(snapshot, topology, workload, pod);
    let mut health = cache.health(staying().map(|group| &group.workload), replicas, why_unusable);
    let own = match topology {
        Topology::Unsharded(roles) => unsharded::describe(snapshot, roles, &plan.bootstrap, replicas, now, &mut health),
        Topology::Sharded(shards) => sharded::describe(snapshot, shards, &plan.bootstrap, replicas, now, &mut health),
    };
    health.deletion_blocker = results.last_backup_refusal.clone().or(plan.last_backup.blocker.clone());
    add_pending_changes(snapshot, plan, &mut health);
    engine_health::add_problems(snapshot, topology, &mut health);
    let (standby, in_sync) = standby::describe(snapshot, &plan.standby, &mut health).unzip();

    // With shards, these count the pods of one shard, as `spec.replicas` does: the most that exist and the fewest ready.
    let ready = |group: &ReplicationGroup| {
        group.workload.pods.iter().filter(|pod| pod.ready && topology.is_in_sync(group, pod)).count()
    };
    let pods = staying().map(|group| group.workload.pods.len()).max().unwrap_or(0);
    // A shard that is still waiting for its pods, as behind a quota, serves nobody yet.
    let has_slots = |group: &&ReplicationGroup| snapshot.had_slots(group.index());
    let fewest_ready = staying().filter(has_slots).map(ready).min().or(staying().map(ready).min());
    let mut common = cache.build(&health, pods, fewest_ready.unwrap_or(0));
    let TopologyStatus { primary, shards, resharding, epoch, engine_version, failover, changes, mut events } = own;
    // Each outcome is `Ok` if all is well, which for DataLost means false.
    let outcomes = [
        (Condition::FAILOVER_READY, failover, true),
        (Condition::REDUNDANT, redundancy::describe(snapshot, topology, replicas), true),
        (Condition::DATA_LOST, history::loss_reason(plan.data_loss.as_ref()), false),
        (Condition::AGENTS_CURRENT, engine_health::agent_versions(snapshot), true),
    ];
    let access = external::describe(snapshot).map(|outcome| (Condition::EXTERNAL_ACCESS, outcome, true));
    let in_sync = in_sync.map(|outcome| (Condition::STANDBY_IN_SYNC, outcome, true));
    for (name, outcome, when_well) in outcomes.into_iter().chain(access).chain(in_sync) {
        let (Ok(reason) | Err(reason)) = &outcome;
        common.conditions.push(cache.conditions().build(name, outcome.is_ok() == when_well, reason));
    }
    events.extend(changes.iter().map(history::change_event));
    events.extend(history::loss_event(previous.data_loss.as_ref(), plan.data_loss.as_ref()));
    let status = RedisClusterStatus {
        common,
        primary,
        shards,
        resharding,
        epoch,
        failovers: history::with_changes(&previous.failovers, changes),
        data_loss: plan.data_loss.clone(),
        engine_version: engine_version
            .map(|it| format!("{}.{}", it.major, it.minor))
            .or(previous.engine_version.clone()),
        external_address: snapshot.external_settings().and_then(|it| Some(it.entry.as_ref()?.to_string())),
        standby,
        users: system_secret.and_then(|it| it.keyring.as_ref()).map_or_else(|| previous.users.clone(), Keyring::status),
        backup: match snapshot.active_spec() {
            Some(_) => plan.schedule.as_ref().map(|schedule| schedule.status(results.started_scheduled_backup)),
            None => previous.backup.clone(),
        },
        origin: plan.bootstrap.origin,
        requests: plan.requests.clone(),
    };
    events.extend(change_events(previous, &status));
    StatusUpdate { gauges: Some(cluster_gauges(snapshot, &status)), status, events }
}

/// Why a running pod is of no use yet. It completes a sentence that starts with the pod's name.
fn why_unusable(snapshot: &Snapshot, topology: &Topology, workload: &Workload, pod: &PodState) -> Option<String> {
    let index = workload.names.shard().unwrap_or(0);
    let out_of_sync = match (topology.roles(index), topology) {
        (None, Topology::Sharded(shards)) => engine_led::why_out_of_sync(snapshot, shards, index, pod),
        (roles, _) => group::why_out_of_sync(snapshot, roles?, pod),
    };
    let lacks_volume = snapshot.spec.valid.as_ref().is_some_and(|spec| spec.storage.is_some()) && !pod.has_claim;
    out_of_sync.or(lacks_volume.then(|| "has no volume yet".into()))
}

/// Adds what is under way or has failed without a pod being restarted for it.
fn add_pending_changes(snapshot: &Snapshot, plan: &Plan, health: &mut Health) {
    health.failure = health.failure.take().or_else(|| refused_settings::find(snapshot));
    if snapshot.is_converting() && snapshot.spec.valid.as_ref().is_some_and(|spec| spec.shards.is_some()) {
        health.failure = other_databases(snapshot).or(health.failure.take());
        health.progress.get_or_insert(Reason::new("Converting", "the pods are being restarted in cluster mode"));
    }
    if let Some(progress) = plan.bootstrap.progress.clone().filter(|_| health.any_running) {
        (health.progress, health.synchronizing) = (Some(progress), true);
    }
    let is_serving = |pod: &&PodState| matches!(snapshot.state(pod), Some(AgentState::Primary | AgentState::Replica));
    if let Some(pod) = snapshot.pods().filter(is_serving).find(|pod| snapshot.applied_config(pod).is_none()) {
        let message = format!("{} has not yet applied the new settings, users, passwords or certificate", pod.name);
        health.progress.get_or_insert(Reason::new("ApplyingSettings", message));
    }
    let wants_tls = snapshot.spec.valid.as_ref().is_some_and(|spec| spec.tls.is_some());
    if snapshot.settings().map(Ports::of).is_some_and(|ports| ports.tls && !(ports.tls_in_use && wants_tls)) {
        let message = "TLS is being turned on or off, and every pod must open both ports first";
        health.progress.get_or_insert(Reason::new("ApplyingSettings", message));
    }
    if let Some(request) = plan.requests.restore.as_ref().filter(|request| !request.stage.is_over()) {
        health.progress.get_or_insert(Reason::new("Restoring", &request.message));
    }
    if is_pending(&plan.requests) {
        health.progress.get_or_insert(Reason::new("ChangingPrimary", "a request to change the primary is under way"));
    }
}

fn change_events(old: &RedisClusterStatus, new: &RedisClusterStatus) -> Vec<Event> {
    let request = |kind: &str, old: &Option<RequestStatus>, new: &Option<RequestStatus>| {
        let served = new.as_ref().filter(|_| new != old)?;
        Some(Event::new(
            served.outcome == RequestOutcome::Refused,
            format!("{kind}{:?}", served.outcome),
            &served.message,
        ))
    };
    let mut events = Vec::from_iter(request("Switchover", &old.requests.switchover, &new.requests.switchover));
    events.extend(request("ForcedPromotion", &old.requests.promote, &new.requests.promote));
    let stage = |status: &RedisClusterStatus| status.requests.restore.clone().map(|it| (it.token, it.stage));
    if let Some(request) = new.requests.restore.as_ref().filter(|_| stage(old) != stage(new)) {
        let reason = format!("Restore{:?}", request.stage);
        events.push(Event::new(request.stage == RestoreStage::Refused, reason, &request.message));
    }
    events.extend(new.origin.filter(|_| new.origin != old.origin).map(origin_event));
    if old.epoch.is_some() && old.shards.is_empty() && !new.shards.is_empty() {
        events.push(Event::normal("Converted", "all pods run in cluster mode, as shard 0"));
    }
    events.extend(standby::role_event(old.standby.as_ref(), new.standby.as_ref()));
    events.extend(password_events(&old.users, &new.users));
    events.extend(transition_events(&old.common, &new.common));
    events
}

fn origin_event(origin: DataOrigin) -> Event {
    let message = match origin {
        DataOrigin::Restored => "the data is restored, and will not be loaded again",
        DataOrigin::RestoreSkipped => "spec.restore is ignored, because volumes of this name already had data",
        DataOrigin::Following => "the source's data is copied; remove spec.follow to cut over",
        DataOrigin::CutOver => "the source is no longer followed, and the primary takes writes",
    };
    Event::new(origin == DataOrigin::RestoreSkipped, format!("{origin:?}"), message)
}

fn cluster_gauges(snapshot: &Snapshot, status: &RedisClusterStatus) -> CacheGauges {
    let all_shards_served = status.shards.iter().all(|shard| shard.primary.is_some() || shard.slots.is_empty());
    let has_primary = if snapshot.sharded { all_shards_served } else { status.primary.is_some() };
    let wants_replicas = status.epoch.is_some() && snapshot.spec.valid.as_ref().is_some_and(|spec| spec.replicas > 1);
    CacheGauges {
        data_lost: Some(status.common.is_true(Condition::DATA_LOST)),
        redundant: wants_replicas.then(|| status.common.is_true(Condition::REDUNDANT)),
        standby_in_sync: status.standby.as_ref().map(|_| status.common.is_true(Condition::STANDBY_IN_SYNC)),
        standby_lag: status.standby.as_ref().and_then(|it| it.lag_seconds.zip(it.lag_bytes)),
        fullest_volume: engine_health::fullest_volume(snapshot),
        has_primary: status.epoch.map(|_| has_primary),
        backup_due: status.backup.as_ref().and_then(|it| it.due.parse::<Timestamp>().ok()).map(|time| time.as_second()),
        ..gauges(&status.common, snapshot.spec.requested_replicas, &snapshot.config)
    }
}
