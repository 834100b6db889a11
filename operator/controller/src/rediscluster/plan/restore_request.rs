//! Plans a restore into an existing cluster, which a user asks for by annotation.
//!
//! | Stage | What happens |
//! |---|---|
//! | `BackingUp` | The current data is backed up. Until that is complete, the request can fail or be withdrawn |
//! | `Clearing` | The StatefulSets, pods, claims and Leases are deleted |
//! | `Loading` | The cluster starts as a new one with `spec.restore` would |
//!
//! A stage begins only once status records it, so a crash of the operator repeats a stage and never skips one.

use std::time::Duration;

use larder_api::{
    backup::BackupStore,
    follow::DataOrigin,
    requests::{self, RESTORE, RestoreRequestStatus, RestoreStage},
    status::Phase,
};

use super::bootstrap::BootstrapState;
use crate::{
    agents::tasks::StoreCredentials,
    kubernetes::Problems,
    rediscluster::snapshot::{Mode, Remnant, Snapshot, safety_backup_name},
    runtime::Kind,
};

const POLL: Duration = Duration::from_secs(1);

pub enum RestoreAction {
    /// Create the RedisBackup of this name.
    BackUp(String),
    Delete(Vec<Remnant>),
}

/// Returns the request as status should show it, and what to do for it.
pub fn plan(
    snapshot: &Snapshot,
    bootstrap: &BootstrapState,
    problems: &mut Problems,
) -> (Option<RestoreRequestStatus>, Option<RestoreAction>) {
    let (status, action) = match snapshot.restore_request() {
        _ if snapshot.api_reads.error().is_some() => (None, None),
        Some(request) if snapshot.mode == Mode::Clearing => clear(snapshot, request),
        _ if snapshot.active_spec().is_none() => (None, None),
        Some(request) if request.stage == RestoreStage::Loading => (finish(snapshot, request, bootstrap), None),
        _ => back_up(snapshot),
    };
    let status = status.or(snapshot.previous.requests.restore.clone());
    if status.as_ref().is_some_and(|it| !it.stage.is_over()) && !snapshot.resource.is_paused() {
        problems.requeue_after(POLL);
    }
    (status, action)
}

fn back_up(snapshot: &Snapshot) -> (Option<RestoreRequestStatus>, Option<RestoreAction>) {
    let (under_way, last) = (snapshot.restore_request(), snapshot.previous.requests.restore.as_ref());
    let Some(token) = snapshot.resource.annotation(RESTORE) else {
        return (under_way.map(|it| refusal(&it.token, "the annotation was removed")), None);
    };
    if under_way.is_none() && last.is_some_and(|it| it.token == token) {
        return (None, None);
    }
    let store = match approve(snapshot, token) {
        Ok(store) => store,
        Err(why) => return (Some(refusal(token, &why)), None),
    };
    let (name, backup) = (safety_backup_name(&snapshot.resource.owner, token), snapshot.backups.safety.as_ref());
    let state = backup.and_then(|it| it.ready_condition()).map_or("it has not begun", |ready| &ready.message);
    let waiting = RestoreRequestStatus {
        token: token.into(),
        stage: RestoreStage::BackingUp,
        message: format!("waiting for RedisBackup {name} of the current data: {state}"),
        safety_backup: Some(name.clone()),
        store: None,
    };
    let is_recorded = under_way.is_some_and(|it| it.token == token);
    match backup.map(|it| it.status.phase) {
        // Its backup would have older data than the cluster has now.
        Some(_) if !is_recorded => (Some(refusal(token, "this request was made before; change its token")), None),
        None => (Some(waiting), is_recorded.then_some(RestoreAction::BackUp(name))),
        Some(Some(Phase::Ready)) => (Some(clearing(waiting, store)), None),
        Some(Some(Phase::Failed)) => {
            (Some(refusal(token, &format!("the current data was not backed up: {state}"))), None)
        }
        Some(_) => (Some(waiting), None),
    }
}

/// Returns the folder to restore, or why the request is refused.
fn approve<'a>(snapshot: &'a Snapshot, token: &str) -> Result<&'a BackupStore, String> {
    let (name, uid, spec) = (requests::target(token), &snapshot.resource.owner.uid, snapshot.spec.valid.as_ref());
    let backup = snapshot.backups.requested.as_ref().filter(|it| it.status.phase == Some(Phase::Ready));
    let fault = match backup.and_then(|it| Some((it.status.store.as_ref()?, it.status.shards.len()))) {
        _ if !requests::confirms(token, uid) => {
            "the annotation's form is BACKUP@UID@TOKEN, with this resource's UID".into()
        }
        None => format!("RedisBackup {name:?} does not exist, or is not complete"),
        Some((_, shards)) if shards > 0 && !snapshot.sharded => format!("{name} has shards, and this cache has none"),
        _ if spec.is_none_or(|spec| spec.backup.is_none()) => {
            "spec.backup is needed, to back up the current data".into()
        }
        _ if spec.is_some_and(|spec| spec.follow.is_some())
            || snapshot.previous.origin == Some(DataOrigin::Following) =>
        {
            "the cache follows a source; cut over first".into()
        }
        _ if !snapshot.stays_source() => "the cache is not the source; restore into its peer".into(),
        _ if snapshot.is_converting() => "the cache is getting shards; ask again when that is over".into(),
        _ if snapshot.reports().any(|(_, report)| report.version < 2)
            || (snapshot.sharded && !snapshot.has_closed_bus()) =>
        {
            format!("the agents are too old; run `kubectl larder restart {}` first", snapshot.resource.name())
        }
        Some((store, _)) => {
            let keys = snapshot.api_reads.inputs().map(|inputs| StoreCredentials::find(store, &inputs.secrets));
            return keys.transpose().map(|_| store).map_err(|reason| reason.message);
        }
    };
    Err(fault)
}

fn refusal(token: &str, why: &str) -> RestoreRequestStatus {
    let (stage, message) = (RestoreStage::Refused, why.into());
    RestoreRequestStatus { token: token.into(), stage, message, safety_backup: None, store: None }
}

fn clearing(request: RestoreRequestStatus, store: &BackupStore) -> RestoreRequestStatus {
    let message = format!("deleting the pods and volumes, to restore RedisBackup {}", requests::target(&request.token));
    RestoreRequestStatus { stage: RestoreStage::Clearing, message, store: Some(store.clone()), ..request }
}

fn clear(snapshot: &Snapshot, request: &RestoreRequestStatus) -> (Option<RestoreRequestStatus>, Option<RestoreAction>) {
    // A StatefulSet would replace its pods, and a pod's agent would write to the next Lease.
    let order = [Kind::StatefulSet, Kind::Pod, Kind::PersistentVolumeClaim, Kind::Lease];
    let Some(kind) = order.into_iter().find(|kind| snapshot.to_clear.iter().any(|it| it.kind == *kind)) else {
        let message = format!("the pods are loading RedisBackup {}", requests::target(&request.token));
        return (Some(RestoreRequestStatus { stage: RestoreStage::Loading, message, ..request.clone() }), None);
    };
    let next = snapshot.to_clear.iter().filter(|it| it.kind == kind && !it.is_going);
    (None, Some(RestoreAction::Delete(next.cloned().collect())))
}

fn finish(
    snapshot: &Snapshot,
    request: &RestoreRequestStatus,
    bootstrap: &BootstrapState,
) -> Option<RestoreRequestStatus> {
    if bootstrap.origin.is_some() {
        let (restored, safety) =
            (requests::target(&request.token), request.safety_backup.as_deref().unwrap_or_default());
        let message = format!("RedisBackup {restored} is restored, and the earlier data is in RedisBackup {safety}");
        return Some(RestoreRequestStatus { stage: RestoreStage::Done, message, ..request.clone() });
    }
    // If the backup cannot be loaded, another can take its place. No data exists that would need a backup first.
    let has_no_data = snapshot.groups.iter().all(|group| snapshot.record_of(group).epoch == 0);
    let token = snapshot.resource.annotation(RESTORE).filter(|token| *token != request.token && has_no_data)?;
    Some(clearing(RestoreRequestStatus { token: token.into(), ..request.clone() }, approve(snapshot, token).ok()?))
}
