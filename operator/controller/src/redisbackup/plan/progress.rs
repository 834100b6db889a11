use std::time::Duration;

use larder_api::{backup::RedisBackupStatus, status::Phase};
use larder_protocol::backup::StoreTask;

use crate::kubernetes::{Child, Reason};

/// A task is sent again this often, until the agent's report shows it.
pub const REPEAT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Plan {
    /// Whether the finalizer that removes the files must be added or removed.
    pub finalizer: Option<bool>,
    /// Each with the UID of its pod.
    pub tasks: Vec<(String, StoreTask)>,
    pub removal_pod: Option<PodAction>,
    /// Absent if status stays as it is.
    pub progress: Option<Progress>,
    /// The folder, the pods and the size to record. Its phase and conditions are still the previous ones.
    pub record: RedisBackupStatus,
    pub requeue_after: Option<Duration>,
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
