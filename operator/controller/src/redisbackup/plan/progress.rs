use std::{collections::BTreeMap, time::Duration};

use larder_api::{
    backup::{BackupStore, RedisBackupStatus},
    status::Phase,
};
use larder_protocol::backup::StoreTask;

use crate::{
    agents::tasks::StoreCredentials,
    kubernetes::{Child, Reason},
    redisbackup::snapshot::Snapshot,
    runtime::Error,
};

/// A task is sent again this often, until the agent's report shows it.
pub const REPEAT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Plan {
    /// `Some(true)` adds the finalizer that waits for the files' removal, and `Some(false)` removes it.
    pub finalizer: Option<bool>,
    /// Each with the UID of its pod.
    pub tasks: Vec<(String, StoreTask)>,
    pub removal_pod: Option<PodAction>,
    /// Absent if status stays as it is.
    pub progress: Option<Progress>,
    /// The folder, the pods and the size to record. Its phase and conditions are still the previous ones.
    pub record: RedisBackupStatus,
    pub requeue_after: Option<Duration>,
    /// The store's Secret is needed, and could not be read. The reconcile fails, and status stays as it is.
    pub failed_read: Option<Error>,
}

impl Plan {
    pub(super) fn credentials(&mut self, snapshot: &Snapshot, store: &BackupStore) -> Result<StoreCredentials, Reason> {
        self.failed_read = snapshot.secrets.as_ref().err().cloned();
        StoreCredentials::find(store, snapshot.secrets.as_ref().unwrap_or(&BTreeMap::new()))
    }
}

pub enum PodAction {
    Create(Child),
    Delete(String),
}

/// A backup's phase, and the reason for it.
#[derive(Clone, Debug)]
pub struct Progress {
    pub phase: Phase,
    pub reason: Reason,
}

impl Progress {
    pub fn new(phase: Phase, code: &'static str, message: impl AsRef<str>) -> Self {
        Self { phase, reason: Reason::new(code, message) }
    }

    pub fn uploading(who: &str, url: &str) -> Self {
        Self::new(Phase::Running, "Uploading", format!("{who} is writing {url}"))
    }
}
