//! The phase and conditions, from what was observed.

use larder_api::status::{Condition, Phase};

use super::Problem;

/// A condition, less its times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    pub name: &'static str,
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Judgement {
    pub fn new(name: &'static str, holds: bool, cause: &Problem) -> Self {
        Self { name, holds, reason: cause.reason, message: cause.message.clone() }
    }
}

/// The facts that decide, each with its cause. The first that is present is why the cache is not ready.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub deleting: bool,
    /// What the deletion waits for.
    pub holdup: Option<Problem>,
    pub paused: bool,
    /// Something needs a user.
    pub problem: Option<Problem>,
    /// It has served, and does not now.
    pub outage: Option<Problem>,
    /// It is on its way to what the spec asks.
    pub change: Option<Problem>,
    /// A pod is missing or behind.
    pub shortfall: Option<Problem>,
    /// It does not keep the cache from being ready.
    pub advice: Option<Problem>,
    pub any_running: bool,
    pub synchronizing: bool,
    pub ready_message: String,
}

impl Verdict {
    /// A problem often is why there is an outage, and neither may hide the other.
    fn fault(&self) -> Option<Problem> {
        match (&self.problem, &self.outage) {
            (Some(problem), Some(outage)) => {
                Some(Problem { message: format!("{}; {}", problem.message, outage.message), ..*problem })
            }
            (problem, outage) => problem.clone().or(outage.clone()),
        }
    }

    fn obstacle(&self) -> Option<Problem> {
        self.fault().or(self.change.clone()).or(self.shortfall.clone())
    }

    pub fn phase(&self) -> Phase {
        match self.obstacle() {
            _ if self.deleting => Phase::Terminating,
            None => Phase::Ready,
            // A scheduler's "no" is often only "not yet": a volume or a node is on its way.
            Some(_) if self.problem.as_ref().is_some_and(|problem| problem.reason != "Unschedulable") => Phase::Failed,
            Some(_) if !self.any_running => Phase::Pending,
            Some(_) if self.synchronizing => Phase::Synchronizing,
            Some(_) => Phase::Running,
        }
    }

    pub fn conditions(&self) -> Vec<Judgement> {
        let terminating = self.deleting.then(|| Problem::new("Terminating", "the resource is being deleted"));
        let terminating = self.holdup.clone().or(terminating);
        let paused = self.paused.then(|| {
            Problem::new(Condition::PAUSED, "the operator changes nothing until the pause annotation is removed")
        });
        let ready = match terminating.clone().or(self.obstacle()) {
            Some(cause) => Judgement::new(Condition::READY, false, &cause),
            None => Judgement::new(Condition::READY, true, &Problem::new("Ready", &self.ready_message)),
        };
        let progressing = match (terminating.as_ref().or(paused.as_ref()).or(self.problem.as_ref()), &self.change) {
            (Some(halt), _) => Judgement::new(Condition::PROGRESSING, false, halt),
            (None, Some(change)) => Judgement::new(Condition::PROGRESSING, true, change),
            (None, None) => {
                Judgement::new(Condition::PROGRESSING, false, &Problem::new("UpToDate", "the pods match the spec"))
            }
        };
        // A pod that is away for a planned change is no degradation.
        let unplanned = self.shortfall.clone().filter(|_| self.change.is_none());
        let degraded = match self.fault().or(unplanned).or(self.advice.clone()).filter(|_| !self.deleting) {
            Some(cause) => Judgement::new(Condition::DEGRADED, true, &cause),
            None => Judgement::new(Condition::DEGRADED, false, &Problem::new("AsExpected", "nothing needs attention")),
        };
        vec![ready, progressing, degraded]
    }
}
