//! Derives a cache's phase and its `Ready`, `Progressing` and `Degraded` conditions.

use larder_api::status::{Condition, Phase};

use super::conditions::{ConditionBuilder, Reason};

/// Of `failure`, `outage`, `progress` and `unready_pod`, the first that is present is why the cache is not ready.
#[derive(Clone, Debug, Default)]
pub struct Health {
    pub deleting: bool,
    /// What the deletion is waiting for.
    pub deletion_blocker: Option<Reason>,
    pub paused: bool,
    /// Something that only a user can fix.
    pub failure: Option<Reason>,
    /// The cache has served before, and does not now.
    pub outage: Option<Reason>,
    /// A change that is under way.
    pub progress: Option<Reason>,
    /// A pod that is missing, starting or out of sync.
    pub unready_pod: Option<Reason>,
    /// Something that needs a user, but leaves the cache ready.
    pub warning: Option<Reason>,
    pub any_running: bool,
    pub synchronizing: bool,
    pub ready_message: String,
}

impl Health {
    /// A failure is often the cause of an outage, and neither may hide the other.
    fn fault(&self) -> Option<Reason> {
        match (&self.failure, &self.outage) {
            (Some(failure), Some(outage)) => {
                Some(Reason { message: format!("{}; {}", failure.message, outage.message), ..*failure })
            }
            (failure, outage) => failure.clone().or(outage.clone()),
        }
    }

    fn why_not_ready(&self) -> Option<Reason> {
        self.fault().or(self.progress.clone()).or(self.unready_pod.clone())
    }

    pub fn phase(&self) -> Phase {
        match self.why_not_ready() {
            _ if self.deleting => Phase::Terminating,
            None => Phase::Ready,
            // An unschedulable pod is often only waiting for a volume or a new node.
            Some(_) if self.failure.as_ref().is_some_and(|failure| failure.code != "Unschedulable") => Phase::Failed,
            Some(_) if !self.any_running => Phase::Pending,
            Some(_) if self.synchronizing => Phase::Synchronizing,
            Some(_) => Phase::Running,
        }
    }

    pub fn conditions(&self, builder: &ConditionBuilder) -> Vec<Condition> {
        let terminating = self.deleting.then(|| Reason::new("Terminating", "the resource is being deleted"));
        let terminating = self.deletion_blocker.clone().or(terminating);
        let paused = self.paused.then(|| {
            Reason::new(Condition::PAUSED, "the operator changes nothing until the pause annotation is removed")
        });
        let (is_ready, ready) = match terminating.clone().or(self.why_not_ready()) {
            Some(reason) => (false, reason),
            None => (true, Reason::new("Ready", &self.ready_message)),
        };
        let (is_progressing, progressing) = match (terminating.or(paused).or(self.failure.clone()), &self.progress) {
            (Some(halted), _) => (false, halted),
            (None, Some(progress)) => (true, progress.clone()),
            (None, None) => (false, Reason::new("UpToDate", "the pods match the spec")),
        };
        // A pod that is down for a planned change does not make the cache degraded.
        let unplanned = self.unready_pod.clone().filter(|_| self.progress.is_none());
        let degraded = self.fault().or(unplanned).or(self.warning.clone()).filter(|_| !self.deleting);
        vec![
            builder.build(Condition::READY, is_ready, &ready),
            builder.build(Condition::PROGRESSING, is_progressing, &progressing),
            builder.build(Condition::DEGRADED, degraded.is_some(), &degraded.unwrap_or_else(Reason::as_expected)),
        ]
    }
}
