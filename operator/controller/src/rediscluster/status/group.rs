//! What status says about one replication group, which follows from its Lease.

use k8s_openapi::jiff::Timestamp;
use larder_api::{history::PrimaryChange, requests::PROMOTE};
use larder_protocol::{
    failover::{AgentState, ElectionWait},
    record::LeaseRecord,
    roles::{PodReport, Roles},
};

use super::{
    history::HANDED_OVER,
    topology::{NO_PRIMARY, single_pod, why_not_reporting},
};
use crate::{
    kubernetes::{Reason, timestamp},
    rediscluster::snapshot::{Snapshot, claimed_at},
    workload::PodState,
};

pub fn why_out_of_sync(snapshot: &Snapshot, roles: &Roles, pod: &PodState) -> Option<String> {
    let Some(report) = snapshot.report(pod) else { return Some(why_not_reporting(pod)) };
    let why = match &report.status.state {
        _ if report.status.saving => "is saving the data to its own disk, after a crash in the cache",
        _ if report.health.load_error.is_some() => "cannot load its files",
        AgentState::Primary if roles.primary().is_some_and(|primary| primary.uid == pod.uid) => return None,
        // Its last report, from before it was cut off.
        AgentState::Primary => "is not the primary that the Lease names, and has not rejoined",
        AgentState::Replica if roles.is_eligible(&pod.uid) => return None,
        AgentState::Starting if !report.status.reaches_api => "is starting, and has not reached the API server",
        AgentState::Starting => "is starting",
        AgentState::Loading => "is loading its data",
        AgentState::Replica | AgentState::Syncing => "is catching up with the primary",
        AgentState::AwaitingUpgrade => "runs an older engine than the primary, and stays detached until it is upgraded",
        AgentState::Electing(_) => "has no contact with a primary",
        AgentState::Promoting => "is becoming the primary",
        AgentState::Fencing => "has stopped taking writes, since another pod may have taken over",
    };
    Some(why.into())
}

pub fn why_no_primary(roles: &Roles) -> Reason {
    let electing = || {
        roles.pods.iter().filter_map(|pod| match &pod.status?.state {
            AgentState::Electing(waiting) => Some((pod.name, waiting)),
            _ => None,
        })
    };
    let force = |pod: &str| format!("annotate with {PROMOTE}={pod}@TOKEN");
    let needs_user = electing().find_map(|(_, waiting)| match waiting {
        ElectionWait::Pods(pods) => {
            let cause = format!("waiting for {}, which may have the newest data", pods.join(", "));
            Some(Reason::new("WaitingForPods", format!("{cause}; to go on without it, {}", force("POD"))))
        }
        ElectionWait::Force { newest } => {
            let cause = format!("the last primary's data is gone, and the newest stale copy is on {newest}");
            Some(Reason::new("OnlyStaleData", format!("{cause}; to serve that, {}", force(newest))))
        }
        ElectionWait::ApiServer | ElectionWait::Election => None,
    });
    let is_cut_off = electing().all(|(_, waiting)| *waiting == ElectionWait::ApiServer);
    let cut_off = electing().next().filter(|_| is_cut_off).map(|(pod, _)| {
        Reason::new("ApiServerUnreachable", format!("{pod} cannot reach the API server, which an election needs"))
    });
    let saving = roles.holder().filter(|pod| pod.status.is_some_and(|status| status.saving)).map(|pod| {
        Reason::new(
            NO_PRIMARY,
            format!("{} has the last copy, and saves it to its own disk before it takes over", pod.name),
        )
    });
    needs_user.or(cut_off).or(saving).unwrap_or_else(|| Reason::new(NO_PRIMARY, "no pod takes writes yet"))
}

pub fn failover_readiness(roles: &Roles, replicas: u32) -> Result<Reason, Reason> {
    let has_successor =
        roles.pods.iter().any(|pod| roles.is_eligible(pod.uid) && roles.is_in_sync(pod.uid) && !pod.terminating);
    let is_cut_off = |pod: &&PodReport| pod.status.is_some_and(|status| status.ready && !status.reaches_api);
    if replicas == 1 && !has_successor {
        Err(single_pod())
    } else if roles.primary().is_none() {
        Err(why_no_primary(roles))
    } else if !has_successor {
        Err(Reason::new("NoEligibleReplica", "no replica is in sync"))
    } else if let Some(pod) = roles.pods.iter().find(is_cut_off) {
        Err(Reason::new("ApiServerUnreachable", format!("{} cannot read the Lease; its log says why", pod.name)))
    } else {
        Ok(Reason::new("ReplicaEligible", "a replica is in sync, and can take over"))
    }
}

/// `before` is the last primary that status has shown, and `is_first` says that it has shown none.
pub fn change(
    record: &LeaseRecord,
    pod: &str,
    before: Option<String>,
    is_first: bool,
    now: Timestamp,
) -> PrimaryChange {
    use larder_protocol::record::PromotionReason::*;
    let last_writes = |extra: u64| match record.lossless {
        true => "nothing".into(),
        false => format!("the writes of the last {} s", (record.fence_ms * 2).div_ceil(1000) + extra),
    };
    let from = record.previous_holder.clone().or(before);
    let is_loss = record.last_loss.as_ref().is_some_and(|loss| loss.epoch == record.epoch);
    let (reason, cause, possible_loss) = match record.reason.unwrap_or(Unknown) {
        Start if is_first => ("PrimaryStarted", "it starts empty, since no pod had data", "nothing".into()),
        Start => ("PrimaryStarted", "it starts empty, since no pod had data", "everything".into()),
        Handover => (HANDED_OVER, "the previous primary handed over, and no write was lost", "nothing".into()),
        Stopped => ("FailedOver", "the previous primary crashed or fenced itself", last_writes(0)),
        Silence => ("FailedOver", "the previous primary went silent", last_writes(0)),
        Recovery if is_loss => ("Recovered", "only its older copy was left", "all writes since that copy".into()),
        // A file is synced once a second.
        Recovery => ("Recovered", "it had the newest data", last_writes(1)),
        Forced => ("Promoted", "a user forced its promotion", "whatever it lacked".into()),
        Unknown => ("PrimaryChanged", "the agents elected it", last_writes(0)),
    };
    let (time, epoch) = (claimed_at(record).unwrap_or(timestamp(now)), record.epoch as i64);
    PrimaryChange {
        time,
        epoch,
        shard: None,
        from,
        to: pod.into(),
        reason: reason.into(),
        cause: cause.into(),
        possible_loss,
    }
}
