//! Plans the removal of a backup's files. An agent of the cluster does it if one is connected, since it has the
//! cluster's cloud identity. Otherwise the backup gets a pod of its own.

use std::time::Duration;

use larder_api::{backup::BackupStore, status::Phase};
use larder_protocol::backup::{ShardScope, StoreOperation, TaskState};

use super::progress::{Plan, PodAction, Progress, REPEAT};
use crate::redisbackup::{
    removal_pod::{self, RemovalPod},
    snapshot::Snapshot,
};

/// How long to wait after a removal has failed.
pub const REMOVAL_RETRY: Duration = Duration::from_secs(10);

enum Removal {
    UnderWay,
    Failing(String),
    Done,
}

/// Returns `None` once no file is left.
pub fn plan(snapshot: &Snapshot, plan: &mut Plan) -> Option<Progress> {
    let store = snapshot.previous.store.as_ref()?;
    let under_way = Progress::new(Phase::Terminating, "RemovingFiles", format!("removing {}", store.url));
    // Status must stop calling the backup complete before its first file goes.
    if snapshot.previous.phase != Some(Phase::Terminating) {
        plan.requeue_after = Some(Duration::ZERO);
        return Some(under_way);
    }
    let (progress, delay) = match next_attempt(snapshot, store, plan) {
        Removal::Done => return None,
        Removal::UnderWay => (under_way, REPEAT),
        Removal::Failing(cause) => (removal_failing(store, &cause), REMOVAL_RETRY),
    };
    plan.requeue_after = Some(delay);
    Some(progress)
}

pub fn removal_failing(store: &BackupStore, cause: &str) -> Progress {
    // The remedy comes before the cause, since a long message is cut off at its end.
    let remedy = "the deletion is blocked; set spec.whenDeleted to Retain to leave the files";
    Progress::new(Phase::Terminating, "FilesNotRemoved", format!("{remedy}; {} cannot be removed: {cause}", store.url))
}

fn next_attempt(snapshot: &Snapshot, store: &BackupStore, plan: &mut Plan) -> Removal {
    let (previous, owner) = (&snapshot.previous, &snapshot.resource.owner);
    let task = match plan.credentials(snapshot, store) {
        Ok(credentials) => {
            credentials.task(StoreOperation::Remove, store, (!previous.shards.is_empty()).then_some(ShardScope::All))
        }
        Err(reason) => return Removal::Failing(reason.message),
    };
    // The pod that wrote the files is preferred: it runs one task at a time, so its upload has ended by then.
    if let Some((sources, pod)) =
        snapshot.sources.as_ref().and_then(|it| Some((it, it.any_connected(previous.pod_uid.as_deref())?)))
    {
        let removal = match sources.progress(&pod.uid, &task.id) {
            Some(TaskState::Done(_)) => return Removal::Done,
            Some(TaskState::Failed(error)) => Removal::Failing(error.clone()),
            Some(TaskState::Running) | None => Removal::UnderWay,
        };
        plan.tasks.push((pod.uid.clone(), task));
        return removal;
    }
    plan.removal_pod = match &snapshot.removal_pod {
        Some(RemovalPod::Succeeded) => return Removal::Done,
        Some(RemovalPod::Failing(cause)) => {
            return Removal::Failing(format!("Pod {}: {cause}", removal_pod::name(owner)));
        }
        Some(RemovalPod::Running) => None,
        Some(RemovalPod::Evicted) => Some(PodAction::Delete(removal_pod::name(owner))),
        None => Some(PodAction::Create(removal_pod::build(owner, store, &task.request, &snapshot.config))),
    };
    Removal::UnderWay
}
