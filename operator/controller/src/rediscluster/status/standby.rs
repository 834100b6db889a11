//! `status.standby`, and the condition `StandbyInSync`. Both sides describe the same copy.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    redis::ServiceType,
    requests::{ACCEPT_SOURCE, FORCE_PROMOTION},
    standby::{CurrentRole, PORT, PeerAddress, StandbyStatus},
};
use larder_protocol::{
    shards::Slots,
    standby::{CopyState, CopyStatus, LinkFailure, StandbyReport, StandbyRole},
    wire::VERSION,
};

use crate::{
    kubernetes::{Event, Health, Reason, timestamp},
    rediscluster::{plan::StandbyPlan, snapshot::Snapshot},
};

/// A standby that is further behind than this does not count as in sync.
const MAX_LAG_SECONDS: i64 = 10;
const COPYING: &str = "CopyingSource";

/// Returns the status, and the condition's reason as `Ok` if that is true. Also adds to `health` what keeps this cache from serving.
pub fn describe(
    snapshot: &Snapshot,
    plan: &StandbyPlan,
    health: &mut Health,
) -> Option<(StandbyStatus, Result<Reason, Reason>)> {
    let role = snapshot.standby_role().filter(|_| snapshot.standby_settings().is_some())?;
    let status = status(snapshot, role);
    let outcome = match plan.secret_fault.clone().or_else(|| obstacle(snapshot, &status)) {
        Some(reason) => Err(reason),
        None => Ok(in_sync(snapshot, role)),
    };
    let why = outcome.clone().err();
    match role {
        CurrentRole::Source => {}
        CurrentRole::Diverged => _ = health.failure.get_or_insert(diverged(&status)),
        CurrentRole::Switching => health.progress = Some(switching(&status, why)),
        CurrentRole::Standby => {
            health.ready_message =
                format!("a standby that takes no writes; all {} pods are in sync", snapshot.pods().count());
            match why {
                Some(why) if why.code == COPYING || (why.code == CONNECTING && status.lag_seconds.is_none()) => {
                    (health.progress, health.synchronizing) = (Some(why), health.any_running)
                }
                Some(why) if status.lag_seconds.is_none() || status.acceptance_token.is_some() => {
                    _ = health.failure.get_or_insert(why)
                }
                Some(why) if snapshot.wants_to_be_source() => _ = health.failure.get_or_insert(blocked(&status, &why)),
                _ => {}
            }
        }
    }
    Some((status, outcome))
}

/// From the shards that have slots, or are getting some.
fn reports(snapshot: &Snapshot) -> impl Iterator<Item = Option<&StandbyReport>> + Clone {
    let has_slots = |group: &_| snapshot.record_of(group).ownership.iter().all(|it| !it.slots.is_empty());
    let counts = move |group: &&_| has_slots(group) || snapshot.recorded_slots() != Slots::all();
    snapshot.groups.iter().filter(counts).map(|group| snapshot.standby_report(group))
}

fn status(snapshot: &Snapshot, role: CurrentRole) -> StandbyStatus {
    let copies = || reports(snapshot).map(|report| report?.copy.as_ref());
    let is_whole = !snapshot.sharded || snapshot.recorded_slots() == Slots::all();
    let lags: Option<Vec<_>> = copies().map(|copy| copy?.lag).collect::<Option<_>>().filter(|_| is_whole);
    // A pod that has restarted since the link failed does not know these.
    let before = snapshot.previous.standby.as_ref();
    // Data that is being replaced is no copy of the source, however old.
    let is_replacing = |it: &StandbyStatus| it.role == CurrentRole::Diverged || !(is_whole || snapshot.has_transfer());
    let before = before.filter(|it| !is_replacing(it));
    let had_everything = before.is_some_and(|it| it.role == CurrentRole::Switching).then_some(0);
    let is_streaming = copies().all(|copy| copy.is_some_and(|it| it.state == CopyState::Streaming));
    let synced_at = copies().flatten().filter_map(|copy| Timestamp::from_second(copy.synced_at? as i64).ok()).min();
    let last_sync_time =
        synced_at.map(timestamp).into_iter().chain(before.and_then(|it| it.last_sync_time.clone())).min();
    let differs = |report: &&StandbyReport| {
        let has_stopped = report.copy.iter().any(|copy| copy.state == CopyState::OtherData);
        role == CurrentRole::Diverged || (role == CurrentRole::Standby && has_stopped)
    };
    let sources = snapshot.groups.iter().filter_map(|group| snapshot.standby_report(group)).filter(differs);
    let sources = sources.filter_map(|report| report.peer.as_ref()).filter(|peer| peer.role == StandbyRole::Source);
    let ids = Vec::from_iter(BTreeSet::from_iter(sources.filter_map(|peer| peer.data_id.as_deref())));
    StandbyStatus {
        role,
        term: snapshot.standby_records().map(|record| record.term as i64).max().unwrap_or(0),
        address: address(snapshot),
        lag_seconds: lags
            .iter()
            .flatten()
            .map(|lag| lag.seconds as i64)
            .max()
            .or(before.and_then(|it| it.lag_seconds))
            .or(had_everything),
        lag_bytes: lags
            .map(|lags| lags.iter().map(|lag| lag.bytes as i64).sum())
            .or(before.and_then(|it| it.lag_bytes)),
        last_sync_time: last_sync_time.filter(|_| !is_streaming && role == CurrentRole::Standby),
        promotion_token: snapshot.promotion_token().map(|(_, token)| token),
        acceptance_token: (!ids.is_empty()).then(|| ids.join(",")),
    }
}

fn address(snapshot: &Snapshot) -> Option<PeerAddress> {
    let (service, spec) = (snapshot.standby_service.as_ref()?, snapshot.spec.valid.as_ref()?.standby.as_ref()?);
    let (host, port) = match spec.service.clone().unwrap_or_default().service_type {
        ServiceType::LoadBalancer => (service.ingress.clone()?, PORT),
        ServiceType::ClusterIP => {
            (format!("{}.{}.svc", snapshot.names.standby_service(), snapshot.resource.owner.key.namespace), PORT)
        }
        ServiceType::NodePort => {
            // Any node would do, so the one that was given out stays.
            let before = snapshot
                .previous
                .standby
                .as_ref()
                .and_then(|it| it.address.as_ref())
                .filter(|it| it.port != i32::from(PORT));
            let node = || snapshot.pods().find_map(|pod| pod.node_address).map(|address| address.to_string());
            (before.map(|it| it.host.clone()).or_else(node)?, service.ports.first()?.1?)
        }
    };
    Some(PeerAddress { host, port: port.into() })
}

const CONNECTING: &str = "Connecting";

/// Why the standby is not in sync.
fn obstacle(snapshot: &Snapshot, status: &StandbyStatus) -> Option<Reason> {
    if let Some((pod, _)) = snapshot.reports().find(|(_, report)| report.version < VERSION) {
        let remedy = format!("run `kubectl larder restart {}`", snapshot.resource.name());
        return Some(Reason::new("OlderAgent", format!("the agent of {} knows no standby; {remedy}", pod.name)));
    }
    let Some((host, port)) = &snapshot.standby_settings()?.peer else {
        return Some(Reason::new("NoPeer", "spec.standby.peer is not set"));
    };
    if status.role == CurrentRole::Diverged {
        return Some(diverged(status));
    }
    let peer = format!("{host}:{port}");
    let of_groups = reports(snapshot).map(|report| match report {
        Some(report) => obstacle_in(report, status, &peer),
        None => Some(Reason::new(CONNECTING, "a group of pods has no primary")),
    });
    // A cause that needs a user comes before one that passes.
    let obstacle = of_groups.flatten().min_by_key(|reason| [CONNECTING, COPYING].contains(&reason.code));
    obstacle.or(match (status.lag_seconds, status.lag_bytes.unwrap_or(0)) {
        _ if snapshot.sharded && snapshot.recorded_slots() != Slots::all() => Some(copying()),
        (None, _) => Some(copying()),
        (Some(seconds), bytes) if seconds > MAX_LAG_SECONDS => {
            Some(Reason::new("Lagging", format!("the standby is {seconds} s and {bytes} bytes behind the source")))
        }
        _ => None,
    })
}

fn obstacle_in(report: &StandbyReport, status: &StandbyStatus, address: &str) -> Option<Reason> {
    let reason = |code, message: String| Some(Reason::new(code, message));
    let Some(peer) = &report.peer else {
        return match &report.failure {
            Some(LinkFailure::Unreachable(cause)) => {
                reason("PeerUnreachable", format!("cannot reach {address}: {cause}"))
            }
            Some(LinkFailure::Untrusted(cause)) => reason(
                "PeerNotTrusted",
                format!("the certificate of {address} does not match ca.crt, or has another name: {cause}"),
            ),
            Some(LinkFailure::Refused(cause)) => {
                reason("CertificateRefused", format!("{address} refuses this cache's certificate: {cause}"))
            }
            None => reason(CONNECTING, format!("{address} has not answered yet, or has no primary")),
        };
    };
    match (status.role, peer.role, &report.copy) {
        (CurrentRole::Switching, ..) | (_, StandbyRole::Released, _) => None,
        (CurrentRole::Source, StandbyRole::Source, _) => {
            reason("TwoSources", format!("{address} is a source too; set spec.standby.role to Standby on one side"))
        }
        (_, StandbyRole::Diverged, _) => {
            reason("PeerDiverged", format!("{address} has other data, and refuses writes; see its status"))
        }
        (CurrentRole::Standby, StandbyRole::Standby, _) => reason("NoSource", format!("{address} is a standby too")),
        (_, _, Some(CopyStatus { state, .. })) => match state {
            CopyState::Streaming => None,
            CopyState::Copying => Some(copying()),
            CopyState::NoSource if status.role == CurrentRole::Source => {
                reason("StandbyNotConnected", format!("{address} does not reach this cache; see its status"))
            }
            CopyState::NoSource => reason(CONNECTING, format!("{address} has no shard for some slots")),
            CopyState::Incompatible(cause) if status.role == CurrentRole::Source => {
                reason("Incompatible", format!("{address} cannot copy this cache, and says: the source {cause}"))
            }
            CopyState::Incompatible(cause) => {
                reason("Incompatible", format!("the source {cause}, so nothing is copied"))
            }
            CopyState::OtherData => Some(other_data(status)),
        },
        _ => reason(CONNECTING, format!("{address} is changing its role")),
    }
}

fn copying() -> Reason {
    Reason::new(COPYING, "the standby is copying the source's data")
}

fn other_data(status: &StandbyStatus) -> Reason {
    let cause = "the source has lost its data or is another cache, so the standby keeps its copy and has stopped";
    Reason::new("SourceDiverged", format!("{cause}{}{}", how_to_accept(status), how_to_force(status)))
}

fn diverged(status: &StandbyStatus) -> Reason {
    let cause = "this cache has data that the source may lack, so it refuses writes and keeps that data";
    Reason::new("Diverged", format!("{cause}{}{}", how_to_accept(status), how_to_force(status)))
}

fn switching(status: &StandbyStatus, why: Option<Reason>) -> Reason {
    let message = match why {
        Some(why) => {
            let state = "the switch waits; this side takes no writes, but the peer may be the source already";
            format!("{state}: {}{}", why.message, how_to_force(status))
        }
        None => "the source's role is passing to the other side".into(),
    };
    Reason::new("Switching", message)
}

fn blocked(status: &StandbyStatus, why: &Reason) -> Reason {
    let cause = format!("this standby cannot become the source without a loss: {}", why.message);
    Reason::new("PromotionBlocked", cause + &how_to_force(status))
}

fn how_to_accept(status: &StandbyStatus) -> String {
    let remedy = |token| {
        format!("; to replace it with the source's, have the role Standby and annotate with {ACCEPT_SOURCE}={token}")
    };
    status.acceptance_token.as_ref().map(remedy).unwrap_or_default()
}

fn how_to_force(status: &StandbyStatus) -> String {
    let loss = status.possible_loss();
    let remedy = |token| {
        format!(
            "; to take writes here, have the role Source and annotate with {FORCE_PROMOTION}={token}, which loses {loss}"
        )
    };
    status.promotion_token.as_ref().map(remedy).unwrap_or_default()
}

fn in_sync(snapshot: &Snapshot, role: CurrentRole) -> Reason {
    let wants_source = snapshot.wants_to_be_source();
    let peers = || reports(snapshot).filter_map(|report| report?.peer.as_ref());
    let version = snapshot.reports().map(|(_, report)| report.status.version).max();
    let is_alone = peers().any(|peer| peer.wants_source == wants_source);
    let awaited = match role {
        CurrentRole::Source | CurrentRole::Standby if wants_source == (role == CurrentRole::Source) => {
            return Reason::new("InSync", "the standby has the source's writes");
        }
        _ if is_alone && snapshot.sharded => {
            "both specs must have their new role, no slot may be moving, and each of the source's shards needs a replica"
        }
        _ if is_alone => "the peer's spec.standby.role must change too",
        _ if peers().any(|peer| Some(peer.version) != version) => "both sides must run the same engine version",
        _ => "it begins once no slot is moving, and each shard has a replica",
    };
    Reason::new("SwitchPending", format!("the standby is in sync; for the switch, {awaited}"))
}

pub fn role_event(old: Option<&StandbyStatus>, new: Option<&StandbyStatus>) -> Option<Event> {
    let new = new.filter(|new| old.is_none_or(|old| old.role != new.role))?;
    Some(match new.role {
        CurrentRole::Source => Event::normal("BecameSource", format!("this cache is the source, in term {}", new.term)),
        CurrentRole::Standby => Event::normal("BecameStandby", "this cache is the standby, and takes no writes"),
        CurrentRole::Switching => Event::normal("Switching", "the source's role is passing to the other side"),
        CurrentRole::Diverged => Event::warning("Diverged", diverged(new).message),
    })
}
