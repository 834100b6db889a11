//! Plans `spec.follow`: the primary replicates from another server, the *source*, until the field is removed. Removing
//! it is the *cut-over*.

use std::time::Duration;

use larder_api::{
    follow::{DataOrigin, Follow},
    redis::RedisClusterSpec,
    requests::{ACCEPT_SOURCE, FORCE_CUT_OVER},
};
use larder_protocol::{
    record::LeaseRecord,
    shards::ShardCommand,
    source::{Source, SourceLink, SourceTlsFiles},
    wire::AgentReport,
};

use super::{bootstrap::BootstrapState, slots};
use crate::{
    agents::PodCommand,
    kubernetes::{Problems, Reason, SecretData, hash},
    rediscluster::snapshot::{ChildInputs, ReplicationGroup, Snapshot},
};

const UNAVAILABLE: &str = "SourceUnavailable";
const CUTTING_OVER: &str = "CuttingOver";
const TRAILING_SPACE: &str = "; the password in the Secret ends in a newline or a space, which may not belong to it";
const REPEAT: Duration = Duration::from_secs(1);
/// The source's password and certificates go to the agent in one frame.
const MAX_BYTES: usize = 100 * 1024;

/// Returns `None` if the cluster must not be created.
pub fn plan(
    snapshot: &Snapshot,
    spec: &RedisClusterSpec,
    inputs: &ChildInputs,
    state: &mut BootstrapState,
    problems: &mut Problems,
) -> Option<()> {
    if snapshot.has_source_data() {
        state.origin.get_or_insert(DataOrigin::Following);
    }
    let Some(follow) = &spec.follow else {
        cut_over(snapshot, state, problems);
        return Some(());
    };
    let is_new =
        snapshot.settings().is_none() && !snapshot.has_statefulset() && snapshot.previous.common.runtime.is_none();
    if is_new && snapshot.claims().next().is_some() {
        let cause = "volumes of this name exist, and following would replace their data";
        problems.failures.push(Reason::new("VolumesExist", format!("{cause}; delete them, or remove spec.follow")));
        return None;
    }
    state.following = true;
    let accepted = snapshot.resource.annotation(ACCEPT_SOURCE).map(str::trim);
    let Some(source) = problems.require(source(follow, inputs, accepted)) else { return Some(()) };
    let (has_newline, mut diverged) = (source.password.last().is_some_and(u8::is_ascii_whitespace), Vec::new());
    for group in &snapshot.groups {
        let Some((pod, report)) = snapshot.holder_of(group) else { continue };
        let (record, address) = (snapshot.record_of(group), format!("{}:{}", source.host, source.port));
        let source = for_group(&source, record, snapshot.sharded);
        let link = report.source.as_ref().filter(|known| known.revision == source.revision).map(|known| &known.link);
        if link.is_none() {
            state.sources.push((pod.uid.clone(), record.epoch, source));
            problems.requeue_after(REPEAT);
        }
        match link {
            Some(SourceLink::Up) => {}
            Some(SourceLink::Failed(error)) => {
                let hint = if has_newline && error.contains("WRONGPASS") { TRAILING_SPACE } else { "" };
                let message = format!("{} cannot follow {address}: {error}{hint}", pod.name);
                problems.failures.push(Reason::new(UNAVAILABLE, message))
            }
            Some(SourceLink::Diverged { history, is_empty }) => diverged.push((&**history, *is_empty)),
            _ => state.progress = Some(Reason::new("CopyingSource", format!("{} is copying {address}", pod.name))),
        }
    }
    problems.failures.extend((!diverged.is_empty()).then(|| divergence(&source, &diverged)));
    Some(())
}

/// A shard is told its slots too.
fn for_group(source: &Source, record: &LeaseRecord, sharded: bool) -> Source {
    let slots = sharded.then(|| record.ownership.clone().unwrap_or_default().slots);
    let revision = slots.as_ref().map_or(source.revision.clone(), |slots| hash(&(&source.revision, slots)));
    Source { revision, slots, ..source.clone() }
}

/// Takes the new history of each server that is no longer followed, and whether it is empty.
fn divergence(source: &Source, servers: &[(&str, bool)]) -> Reason {
    let what = match servers.iter().all(|(_, is_empty)| *is_empty) {
        true => "is empty now",
        false => "may have other data, since it or all pods here have restarted",
    };
    let histories = Vec::from_iter(servers.iter().map(|(history, _)| *history)).join(",");
    let keep = format!("to keep the copy and take writes, remove spec.follow and annotate with {FORCE_CUT_OVER}=true");
    let copy = format!("to replace the copy with that, annotate with {ACCEPT_SOURCE}={histories}");
    let address = format!("{}:{}", source.host, source.port);
    Reason::new("SourceDiverged", format!("{address} {what}, so it is no longer followed; {copy}; {keep}"))
}

/// Gives each shard that has no slots those of one of the source's primaries.
pub fn slot_assignments(snapshot: &Snapshot) -> Vec<PodCommand> {
    let recorded = snapshot.recorded_slots();
    let assignment = |group: &ReplicationGroup| {
        let slots = snapshot.source_status(group)?.layout.get(group.index() as usize)?;
        let (own, (pod, _)) = (snapshot.record_of(group).ownership.as_ref(), snapshot.holder_of(group)?);
        let is_due = own.is_none_or(|it| it.slots.is_empty()) && slots.within(&recorded).is_empty();
        is_due.then(|| slots::command((pod.name.clone(), ShardCommand::AddSlots(slots.clone()))))
    };
    snapshot.groups.iter().filter_map(assignment).collect()
}

fn cut_over(snapshot: &Snapshot, state: &mut BootstrapState, problems: &mut Problems) {
    let is_told_to_follow =
        |group: &ReplicationGroup| snapshot.settings().map(|settings| settings.follows_source(group.names().shard()));
    let has_stopped = |group: &ReplicationGroup| {
        let is_idle = |(pod, it): (_, &AgentReport)| snapshot.applied_config(pod).is_some() && it.source.is_none();
        is_told_to_follow(group) == Some(false) && snapshot.holder_of(group).is_some_and(is_idle)
    };
    let is_linked = |group: &ReplicationGroup| match snapshot.source_status(group) {
        Some(source) => source.link == SourceLink::Up,
        // An agent that has cut over reports no link.
        None => is_told_to_follow(group) == Some(false),
    };
    let has_begun = |it: &ReplicationGroup| is_told_to_follow(it) == Some(true) && snapshot.record_of(it).epoch > 0;
    let is_forced = snapshot.resource.annotation(FORCE_CUT_OVER).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    state.force_cut_over = is_forced && state.origin == Some(DataOrigin::Following);
    let groups = || snapshot.groups.iter();
    match state.origin {
        // A cut-over now would open an incomplete copy for writes.
        None if groups().any(has_begun) => {
            state.following = true;
            let message =
                "spec.follow was removed before the source was copied; delete this resource and create it again";
            problems.failures.push(Reason::new(UNAVAILABLE, message));
        }
        Some(DataOrigin::Following) if groups().all(has_stopped) && snapshot.formed == snapshot.sharded => {
            state.origin = Some(DataOrigin::CutOver);
            if snapshot.sharded {
                // Only the next reconcile goes by `spec.shards`.
                state.progress = Some(Reason::new(CUTTING_OVER, "the shards have begun to take writes"));
                problems.requeue_after(Duration::ZERO);
            }
        }
        Some(DataOrigin::Following) if !groups().all(is_linked) && !is_forced => {
            // This also withdraws a cut-over that has begun, or the next primary would take writes at once.
            state.following = true;
            state.cut_over_shards = groups().filter(|it| is_linked(it)).map(ReplicationGroup::index).collect();
            let blocked = groups().filter(|it| !is_linked(it)).find_map(|it| it.names().shard());
            let link = blocked.map_or("the link".into(), |index| format!("the link of shard {index}"));
            let cause =
                format!("the cut-over waits, because {link} to the source is down and its last writes may be missing");
            let remedy = format!("bring the source back, or annotate with {FORCE_CUT_OVER}=true");
            problems.failures.push(Reason::new("CutOverBlocked", format!("{cause}; {remedy}")));
        }
        Some(DataOrigin::Following) => {
            state.progress = Some(Reason::new(CUTTING_OVER, "the primary is replicating the source's last writes"))
        }
        _ => {}
    }
}

fn source(follow: &Follow, inputs: &ChildInputs, accepted_history: Option<&str>) -> Result<Source, Reason> {
    let unavailable = |message: &str| Reason::new(UNAVAILABLE, message);
    let (reference, tls_name) =
        (follow.password_secret_ref.as_ref(), follow.tls.as_ref().and_then(|it| it.secret_name.as_ref()));
    let (of_password, of_tls) =
        (reference.and_then(|it| inputs.secrets.get(&it.name)), tls_name.and_then(|it| inputs.secrets.get(it)));
    let password =
        reference.map_or(Some(Vec::new()), |reference| of_password?.bytes(&reference.key)).ok_or_else(|| {
            unavailable("the Secret in spec.follow.passwordSecretRef does not exist, or has nothing under that key")
        })?;
    if tls_name.is_some() && of_tls.is_none() {
        return Err(unavailable("the Secret in spec.follow.tls.secretName does not exist"));
    }
    let text = |key| of_tls?.text(key);
    // The Secrets' versions stand in for their contents, so that no password can be guessed from the revision.
    let versions = [of_password, of_tls].map(|secret: Option<&SecretData>| secret?.resource_version.clone());
    let source = Source {
        revision: hash(&(follow, versions, accepted_history)),
        accepted_history: accepted_history.map(String::from),
        slots: None,
        host: follow.host.clone(),
        port: follow.port as u16,
        username: follow.username.clone(),
        password,
        tls: follow
            .tls
            .as_ref()
            .map(|_| SourceTlsFiles { authorities: text("ca.crt"), identity: text("tls.crt").zip(text("tls.key")) }),
    };
    if serde_json::json!(source).to_string().len() > MAX_BYTES {
        return Err(unavailable(&format!("the Secrets in spec.follow have more than {MAX_BYTES} bytes")));
    }
    Ok(source)
}
