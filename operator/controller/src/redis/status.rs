//! A RedisCluster's status, and the Events that only this kind has. No I/O.

use larder_api::{
    backup::ScheduleStatus,
    redis::{RedisClusterSpec, RedisClusterStatus},
    requests::{Outcome, Requests, Served},
    status::{Condition, Status},
};
use larder_protocol::{
    failover::{State, Waiting},
    launch::AGENT_PORT,
    record::Reason,
};

use super::{
    keyring,
    observe::Observed,
    origin::{self, Intake},
    picture::Picture,
    requests::is_pending,
    shards,
};
use crate::{
    reconcile::{Event, Judgement, Pass, Problem, Problems},
    workload::Pod,
};

const NO_PRIMARY: &str = "NoPrimary";

/// How far the pass has brought what takes several.
pub struct Course {
    pub requests: Requests,
    pub intake: Intake,
    pub schedule: Option<ScheduleStatus>,
    /// What the deletion waits for.
    pub holdup: Option<Problem>,
}

fn picture(
    pass: &Pass,
    seen: &Observed,
    spec: Option<&RedisClusterSpec>,
    problems: &Problems,
    intake: &Intake,
) -> Picture {
    let (before, workload, primary) = (pass.full_status::<RedisClusterStatus>(), &seen.workload, seen.primary());
    let wanted = spec.map_or(workload.size(), |spec| spec.replicas as u32);
    let lacks_volume = |pod: &Pod| {
        (spec.is_some_and(|spec| spec.storage.is_some()) && !pod.has_claim).then(|| "has no volume yet".into())
    };
    let mut verdict = workload.verdict(pass, wanted, problems, |pod| lacks(seen, pod).or_else(|| lacks_volume(pod)));
    verdict.synchronizing =
        workload.pods.iter().any(|pod| matches!(seen.state(pod), Some(State::Loading | State::Syncing)));
    match primary {
        Some(primary) => {
            let role =
                if seen.following == Some(true) { "follows the source, and takes no writes" } else { "takes writes" };
            verdict.ready_message = format!("{} {role}; {wanted} of {wanted} pods are in sync", primary.name)
        }
        None if intake.restoring || (intake.following && intake.change.is_some()) => {
            verdict.shortfall.get_or_insert(no_primary(seen));
        }
        None => {
            let cause = no_primary(seen);
            // A cluster that has never served is not out of service, unless its start is held up.
            if before.epoch.is_none() && (seen.record.fresh || cause.reason == NO_PRIMARY) {
                verdict.shortfall.get_or_insert(cause);
            } else {
                verdict.outage = Some(cause);
            }
        }
    }
    let (name, epoch) = (primary.map(|it| it.name.clone()), primary.map(|_| seen.record.epoch as i64).or(before.epoch));
    Picture {
        failover: failover_readiness(seen, wanted),
        pods: workload.pods.len(),
        ready: workload.pods.iter().filter(|pod| pod.ready && seen.is_in_sync(pod)).count(),
        version: primary.and_then(|primary| seen.report(primary)).map(|report| report.status.version),
        events: name.iter().filter(|_| epoch != before.epoch).map(|pod| new_primary(pod, seen)).collect(),
        status: RedisClusterStatus { primary: name, epoch, ..RedisClusterStatus::default() },
        verdict,
    }
}

pub fn describe(
    pass: &Pass,
    seen: &Observed,
    spec: Option<&RedisClusterSpec>,
    problems: &Problems,
    Course { requests, intake, schedule, holdup }: Course,
) -> (RedisClusterStatus, Vec<Event>) {
    let before = pass.full_status::<RedisClusterStatus>();
    let picture = if seen.is_sharded { shards::picture } else { picture };
    let Picture { mut verdict, failover, pods, ready, version, status, mut events } =
        picture(pass, seen, spec, problems, &intake);
    let workload = &seen.workload;
    verdict.problem = verdict.problem.or_else(|| refusal(seen));
    verdict.holdup = holdup;
    if let Some(change) = intake.change.filter(|_| verdict.any_running) {
        (verdict.change, verdict.synchronizing) = (Some(change), true);
    }
    if let Some(pod) = workload.pods.iter().find(|pod| is_taking_settings(seen, pod)) {
        let message = format!("{} has yet to take the new settings, users, passwords or certificate", pod.name);
        verdict.change.get_or_insert(Problem::new("ApplyingSettings", message));
    }
    if seen.ports.is_some_and(|ports| ports.tls && !(ports.tls_in_use && spec.is_some_and(|it| it.tls.is_some()))) {
        verdict.change.get_or_insert(Problem::new("ApplyingSettings", "every pod must open both ports first"));
    }
    if is_pending(&requests) {
        verdict.change.get_or_insert(Problem::new("ChangingPrimary", "a request to change the primary is under way"));
    }
    let mut conditions = verdict.conditions();
    conditions.push(Judgement::new(Condition::FAILOVER_READY, failover.0, &failover.1));

    let common = workload.describe(pass, pass.judged(verdict.phase(), conditions), ready);
    let status = RedisClusterStatus {
        common: Status { replicas: pods as i32, ..common },
        engine_version: version.map(|it| format!("{}.{}", it.major, it.minor)).or(before.engine_version),
        users: seen.keyring.as_ref().map_or_else(|| before.users.clone(), |keyring| keyring.describe()),
        backup: schedule,
        origin: intake.origin,
        requests,
        ..status
    };
    events.extend(request_event("Switchover", &before.requests.switchover, &status.requests.switchover));
    events.extend(request_event("ForcedPromotion", &before.requests.promote, &status.requests.promote));
    events.extend(origin::event(before.origin, status.origin));
    events.extend(keyring::events(&before.users, &status.users));
    (status, events)
}

fn is_taking_settings(seen: &Observed, pod: &Pod) -> bool {
    matches!(seen.state(pod), Some(State::Primary | State::Replica)) && seen.taken(pod).is_none()
}

fn refusal(seen: &Observed) -> Option<Problem> {
    let problem = |reason, field, (pod, (name, words)): (&Pod, (&String, &String))| {
        Problem::new(reason, format!("the engine of {} refuses spec.{field}[{name}]: {words}", pod.name))
    };
    let revision = &seen.workload.runtime.as_ref()?.revision;
    // An engine that is about to be replaced may not know a setting that its successor does.
    let current = || seen.workload.pods.iter().filter(|pod| pod.revision == *revision);
    let setting = || current().find_map(|pod| Some((pod, seen.taken(pod)?.refused_settings.first_key_value()?)));
    let user = || current().find_map(|pod| Some((pod, seen.taken(pod)?.refused_users.first_key_value()?)));
    let setting = seen.refusal_at_start(revision).or_else(setting).map(|it| problem("SettingRefused", "config", it));
    let tls = seen.workload.pods.iter().find_map(|pod| {
        let words = seen.taken(pod)?.refused_tls.as_ref()?;
        Some(Problem::new("TlsRefused", format!("the engine of {} refuses spec.tls: {words}", pod.name)))
    });
    tls.or(setting).or_else(|| Some(problem("UserRefused", "users", user()?)))
}

/// Why a pod that runs is not yet what it should be.
fn lacks(seen: &Observed, pod: &Pod) -> Option<String> {
    let Some(report) = seen.report(pod) else {
        return Some(if pod.ready {
            format!("cannot be reached by the operator on port {AGENT_PORT}")
        } else {
            "is starting".into()
        });
    };
    let why = match &report.status.state {
        State::Primary if seen.primary().is_some_and(|primary| primary.uid == pod.uid) => return None,
        // Its last word, from before it was cut off.
        State::Primary => "is not the primary that the Lease names, and has not rejoined",
        State::Replica if seen.is_eligible(pod) => return None,
        State::Starting if !report.status.reaches_api => "is starting, and has not reached the API server",
        State::Starting => "is starting",
        State::Loading => "is loading its data",
        State::Replica | State::Syncing => "is catching up with the primary",
        State::AwaitingUpgrade => "runs an older engine than the primary, and stays detached until it is upgraded",
        State::Electing(_) => "hears no primary",
        State::Promoting => "is becoming the primary",
        State::Fencing => "is stepping down",
    };
    Some(why.into())
}

fn no_primary(seen: &Observed) -> Problem {
    let waits = || {
        seen.workload.pods.iter().filter_map(|pod| match seen.state(pod)? {
            State::Electing(waiting) => Some((pod, waiting)),
            _ => None,
        })
    };
    let force = |pod: &str| format!("annotate with {}={pod}@TOKEN", larder_api::requests::PROMOTE);
    let explained = waits().find_map(|(_, waiting)| match waiting {
        Waiting::Pods(pods) => Some(Problem::new(
            "WaitingForPods",
            format!(
                "waiting for {}, which may have the newest data; to go on without it, {}",
                pods.join(", "),
                force("POD")
            ),
        )),
        Waiting::Force { newest } => Some(Problem::new(
            "OnlyStaleData",
            format!(
                "the last primary's data is gone, and the newest stale copy is on {newest}; to serve that, {}",
                force(newest)
            ),
        )),
        Waiting::ApiServer | Waiting::Election => None,
    });
    let cut_off = || {
        let (pod, _) = waits().next().filter(|_| waits().all(|(_, waiting)| *waiting == Waiting::ApiServer))?;
        Some(Problem::new(
            "ApiServerUnreachable",
            format!("{} cannot reach the API server, which an election needs", pod.name),
        ))
    };
    explained.or_else(cut_off).unwrap_or_else(|| Problem::new(NO_PRIMARY, "no pod takes writes yet"))
}

fn failover_readiness(seen: &Observed, wanted: u32) -> (bool, Problem) {
    let successors =
        || seen.workload.pods.iter().filter(|pod| seen.is_eligible(pod) && seen.is_in_sync(pod) && !pod.terminating);
    let is_cut_off =
        |pod: &&Pod| seen.report(pod).is_some_and(|report| !report.status.reaches_api && report.status.ready);
    let (reason, message) = if wanted == 1 && successors().next().is_none() {
        ("SinglePod", "there is no other pod to take over".into())
    } else if seen.primary().is_none() {
        return (false, no_primary(seen));
    } else if successors().next().is_none() {
        ("NoEligibleReplica", "no replica is in sync".into())
    } else if let Some(pod) = seen.workload.pods.iter().find(is_cut_off) {
        ("ApiServerUnreachable", format!("{} cannot read the Lease; its log says why", pod.name))
    } else {
        return (true, Problem::new("ReplicaEligible", "a replica is in sync, and can take over"));
    };
    (false, Problem::new(reason, message))
}

fn new_primary(pod: &str, seen: &Observed) -> Event {
    let (warning, reason, why) = match seen.record.reason.unwrap_or(Reason::Unknown) {
        Reason::Start => (false, "PrimaryStarted", "no pod had data"),
        Reason::Handover => (false, "HandedOver", "it was handed every write"),
        Reason::Stopped => (true, "FailedOver", "the primary before it crashed or fenced itself"),
        Reason::Silence => (true, "FailedOver", "the primary before it went silent"),
        Reason::Recovery => (true, "Recovered", "it had the newest data"),
        Reason::Forced => (true, "Promoted", "it was forced to be"),
        Reason::Unknown => (false, "PrimaryChanged", "the agents chose it"),
    };
    Event::new(warning, reason, format!("{pod} is the primary of epoch {}: {why}", seen.record.epoch))
}

fn request_event(kind: &str, before: &Option<Served>, now: &Option<Served>) -> Option<Event> {
    let served = now.as_ref().filter(|_| now != before)?;
    Some(Event::new(served.outcome == Outcome::Refused, format!("{kind}{:?}", served.outcome), &served.message))
}
