//! Decides the next task for a backup, or for the removal of its files. No I/O.

mod progress;
mod removal;
mod start;
mod upload;

pub use progress::{Plan, PodAction, Progress};
pub use removal::{REMOVAL_RETRY, removal_failing};

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    backup::{DeletionPolicy, FILES_FINALIZER},
    status::Phase,
};

use crate::redisbackup::snapshot::{Mode, Snapshot};

pub fn plan(snapshot: &Snapshot, now: Timestamp) -> Plan {
    let (resource, removes_files) = (&snapshot.resource, snapshot.spec.when_deleted == DeletionPolicy::Delete);
    let mut plan = Plan { record: snapshot.previous.clone(), ..Plan::default() };
    plan.progress = match snapshot.mode() {
        Mode::BackingUp => Some(back_up(snapshot, now, &mut plan)),
        Mode::RemovingFiles => removal::plan(snapshot, &mut plan),
        Mode::Idle => None,
    };
    let needs_finalizer = if resource.deleting { plan.progress.is_some() } else { removes_files };
    plan.finalizer = (needs_finalizer != resource.has_finalizer(FILES_FINALIZER)).then_some(needs_finalizer);
    plan
}

fn back_up(snapshot: &Snapshot, now: Timestamp, plan: &mut Plan) -> Progress {
    let previous = &snapshot.previous;
    // A new backup would put today's data under an old backup's name.
    if snapshot.is_restored && previous.store.is_none() {
        let message = "this resource was restored without its status; its files are still in the store";
        return Progress::new(Phase::Failed, "StatusLost", message);
    }
    let Some(sources) = &snapshot.sources else {
        let phase = if previous.store.is_some() { Phase::Failed } else { Phase::Pending };
        return Progress::new(
            phase,
            "ClusterNotFound",
            format!("RedisCluster {} does not exist", snapshot.spec.cluster_name),
        );
    };
    let under_way = match &previous.store {
        Some(store) if !previous.shards.is_empty() => Some(upload::of_shards(snapshot, sources, store, plan)),
        Some(store) => upload::of_one_pod(snapshot, sources, store, plan),
        None => None,
    };
    under_way.unwrap_or_else(|| {
        start::plan(snapshot, sources, now, plan).unwrap_or_else(|reason| Progress { phase: Phase::Pending, reason })
    })
}
