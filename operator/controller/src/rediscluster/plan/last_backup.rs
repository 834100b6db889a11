//! Plans `spec.backup.beforeDeletion`: a finalizer holds up the cluster's deletion until one last backup is complete.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    backup::LAST_BACKUP_FINALIZER,
    status::{Condition, Phase},
};

use crate::{
    kubernetes::{Problems, Reason},
    rediscluster::snapshot::{BackupState, Snapshot, last_backup_name},
};

const FAILING: &str = "LastBackupFailing";
/// A failed backup is replaced once it is this old.
const RETRY: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct LastBackupPlan {
    /// `Some(true)` adds the finalizer, and `Some(false)` removes it.
    pub finalizer: Option<bool>,
    pub action: Option<LastBackup>,
    /// What the deletion is waiting for.
    pub blocker: Option<Reason>,
}

pub enum LastBackup {
    /// Create the RedisBackup of this name.
    Create(String),
    /// Delete this failed one, so that it is created again.
    Retry(Box<BackupState>),
}

pub fn plan(snapshot: &Snapshot, now: Timestamp, problems: &mut Problems) -> LastBackupPlan {
    let (resource, mut plan) = (&snapshot.resource, LastBackupPlan::default());
    let Some(spec) = &snapshot.spec.valid else { return plan };
    let wanted = spec.backup.as_ref().is_some_and(|backup| backup.before_deletion);
    let present = resource.has_finalizer(LAST_BACKUP_FINALIZER);
    // A cluster that has never had a primary has nothing to lose.
    if resource.deleting && wanted && present && snapshot.previous.epoch.is_some() {
        (plan.action, plan.blocker) = next_action(snapshot, now);
        problems.requeue_after(POLL);
    }
    let needed = if resource.deleting { plan.blocker.is_some() } else { wanted };
    LastBackupPlan { finalizer: (needed != present).then_some(needed), ..plan }
}

/// Also returns what the deletion is waiting for, which is nothing once the backup is complete.
fn next_action(snapshot: &Snapshot, now: Timestamp) -> (Option<LastBackup>, Option<Reason>) {
    let (name, previous) = (last_backup_name(&snapshot.resource.owner), &snapshot.previous.common);
    // A failure stays in status until the next attempt has ended.
    let waiting = match previous.condition(Condition::READY).filter(|ready| ready.reason == FAILING) {
        Some(ready) => Reason::new(FAILING, &ready.message),
        None => Reason::new("LastBackup", format!("the deletion waits for RedisBackup {name}")),
    };
    let Some(backup) = &snapshot.backups.last else {
        return ((previous.phase == Some(Phase::Terminating)).then_some(LastBackup::Create(name)), Some(waiting));
    };
    let failing = last_backup_failing(&name, backup.ready_condition().map_or("", |ready| &ready.message));
    match backup.status.phase {
        Some(Phase::Ready) => (None, None),
        Some(Phase::Failed) if now.duration_since(backup.created).unsigned_abs() > RETRY => {
            (Some(LastBackup::Retry(backup.clone().into())), Some(failing))
        }
        Some(Phase::Failed | Phase::Pending) => (None, Some(failing)),
        _ => (None, Some(waiting)),
    }
}

pub fn last_backup_failing(name: &str, cause: &str) -> Reason {
    // The remedy comes first, since a long message is cut off at its end.
    let remedy = "set spec.backup.beforeDeletion to false to delete the cluster with no last backup";
    Reason::new(FAILING, format!("the deletion is blocked; {remedy}; RedisBackup {name}: {cause}"))
}
