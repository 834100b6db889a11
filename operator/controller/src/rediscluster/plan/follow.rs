//! Plans `spec.follow`: the primary replicates from another server, the *source*, until the field is removed. Removing
//! it is the *cut-over*.

use std::time::Duration;

use larder_api::{
    follow::{DataOrigin, Follow},
    redis::RedisClusterSpec,
    requests::{ACCEPT_SOURCE, FORCE_CUT_OVER},
};
use larder_protocol::source::{Source, SourceLink, SourceTlsFiles};

use super::bootstrap::BootstrapState;
use crate::{
    kubernetes::{Problems, Reason, SecretData, hash},
    rediscluster::snapshot::{ChildInputs, Snapshot},
};

const UNAVAILABLE: &str = "SourceUnavailable";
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
    let Some((source, (pod, report))) = problems.require(source(follow, inputs, accepted)).zip(snapshot.lease_holder())
    else {
        return Some(());
    };
    let address = format!("{}:{}", source.host, source.port);
    let link = report.source.as_ref().filter(|known| known.revision == source.revision).map(|known| &known.link);
    if link.is_none() {
        state.source = Some((pod.uid.clone(), source));
        problems.requeue_after(REPEAT);
    }
    match link {
        Some(SourceLink::Up) => {}
        Some(SourceLink::Failed(error)) => {
            problems.failures.push(Reason::new(UNAVAILABLE, format!("{} cannot follow {address}: {error}", pod.name)))
        }
        Some(SourceLink::Diverged { history, is_empty }) => {
            let what = if *is_empty {
                "is empty now"
            } else {
                "may have other data, since it or all pods here have restarted"
            };
            let copy = format!("to replace the copy with that, annotate with {ACCEPT_SOURCE}={history}");
            let keep =
                format!("to keep the copy and take writes, remove spec.follow and annotate with {FORCE_CUT_OVER}=true");
            problems.failures.push(Reason::new(
                "SourceDiverged",
                format!("{address} {what}, so it is no longer followed; {copy}; {keep}"),
            ))
        }
        _ => state.progress = Some(Reason::new("CopyingSource", format!("{} is copying {address}", pod.name))),
    }
    Some(())
}

fn cut_over(snapshot: &Snapshot, state: &mut BootstrapState, problems: &mut Problems) {
    let is_told_to_follow = snapshot.settings().map(|settings| settings.following);
    let has_stopped =
        snapshot.lease_holder().is_some_and(|(pod, it)| snapshot.applied_config(pod).is_some() && it.source.is_none());
    let is_forced = snapshot.resource.annotation(FORCE_CUT_OVER).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    state.force_cut_over = is_forced && state.origin == Some(DataOrigin::Following);
    let link = snapshot.lease_holder().and_then(|(_, report)| report.source.as_ref()).map(|source| &source.link);
    let is_linked = match link {
        Some(link) => *link == SourceLink::Up,
        // An agent that has cut over reports no link.
        None => is_told_to_follow == Some(false),
    };
    match state.origin {
        // A cut-over now would open an incomplete copy for writes.
        None if is_told_to_follow == Some(true) && snapshot.record.epoch > 0 => {
            state.following = true;
            let message =
                "spec.follow was removed before the source was copied; delete this resource and create it again";
            problems.failures.push(Reason::new(UNAVAILABLE, message));
        }
        Some(DataOrigin::Following) if is_told_to_follow == Some(false) && has_stopped => {
            state.origin = Some(DataOrigin::CutOver)
        }
        Some(DataOrigin::Following) if !is_linked && !is_forced => {
            // This also withdraws a cut-over that has begun, or the next primary would take writes at once.
            state.following = true;
            let cause = "the cut-over waits, because the link to the source is down and its last writes may be missing";
            let remedy =
                format!("bring the source back, or restore spec.follow, or annotate with {FORCE_CUT_OVER}=true");
            problems.failures.push(Reason::new("CutOverBlocked", format!("{cause}; {remedy}")));
        }
        Some(DataOrigin::Following) => {
            state.progress = Some(Reason::new("CuttingOver", "the primary is replicating the source's last writes"))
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
