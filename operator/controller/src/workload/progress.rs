//! How far the pods are from what the spec asks.

use larder_api::status::{Binding, Condition, Status};

use super::{Pod, Workload};
use crate::{
    reconcile::{Pass, Problem, Problems, Verdict},
    runtime::Kind,
    tls::Certificate,
};

const CREATING: &str = "Creating";
const SCALING: &str = "Scaling";
const ROLLING_OUT: &str = "RollingOut";

impl Workload {
    /// What can be said of either kind. `lacks` says why a pod is not yet of use, if it is not.
    pub fn verdict(
        &self,
        pass: &Pass,
        wanted: u32,
        problems: &Problems,
        lacks: impl Fn(&Pod) -> Option<String>,
    ) -> Verdict {
        let shortfall = (0..wanted).find_map(|ordinal| match self.pod(ordinal) {
            None => Some(format!("{} does not exist", self.names.pod(ordinal))),
            Some(pod) if pod.terminating => Some(format!("{} is stopping", pod.name)),
            Some(pod) if !pod.running => Some(format!("{} is starting", pod.name)),
            Some(pod) => {
                lacks(pod).or((!pod.ready).then(|| "is not ready".into())).map(|why| format!("{} {why}", pod.name))
            }
        });
        let blocked = problems.delay.clone().filter(|_| self.runtime.is_none());
        Verdict {
            deleting: pass.deleting,
            paused: pass.is_paused(),
            problem: problems.found.first().cloned(),
            advice: problems.advice.clone(),
            change: blocked.or(self.change(pass, wanted, shortfall.as_deref())).or(problems.delay.clone()),
            shortfall: shortfall.map(|why| Problem::new("PodsNotReady", why)),
            any_running: self.pods.iter().any(|pod| pod.running),
            ..Verdict::default()
        }
    }

    fn change(&self, pass: &Pass, wanted: u32, shortfall: Option<&str>) -> Option<Problem> {
        let revision = self.runtime.as_ref().map_or("", |runtime| &runtime.revision);
        let current = self.pods.iter().filter(|pod| pod.ordinal < wanted && pod.revision == revision).count();
        // A change lasts until its last pod is ready, which only the last status remembers.
        let ongoing = pass.status.condition(Condition::PROGRESSING).filter(|it| it.is_true() && shortfall.is_some());
        let was = |reason| ongoing.is_some_and(|ongoing| ongoing.reason == reason);
        let is_new_spec = pass.status.observed_generation != pass.generation();
        let (reason, what) =
            if self.pods.iter().any(|pod| pod.ordinal < wanted && pod.revision != revision) || was(ROLLING_OUT) {
                (ROLLING_OUT, format!("{current} of {wanted} pods are up to date"))
            } else if (pass.status.runtime.is_none() && shortfall.is_some()) || was(CREATING) {
                (CREATING, format!("starting {wanted} pods"))
            } else if self.size() != wanted
                || self.pods.iter().any(|pod| pod.ordinal >= wanted)
                || (is_new_spec && pass.status.replicas < wanted as i32 && shortfall.is_some())
                || was(SCALING)
            {
                (SCALING, format!("scaling to {wanted} pods"))
            } else {
                return None;
            };
        Some(Problem::new(reason, shortfall.map_or(what.clone(), |why| format!("{what}; {why}"))))
    }

    /// Fills in the counts, the runtime and the binding.
    pub fn describe(&self, pass: &Pass, status: Status, ready: usize) -> Status {
        Status {
            replicas: self.pods.len() as i32,
            ready_replicas: ready as i32,
            runtime: self.runtime.clone(),
            outdated: self.runtime.as_ref().is_some_and(|runtime| pass.is_outdated(runtime)),
            certificate: Certificate::stored(pass, &self.names).and_then(|certificate| certificate.describe()),
            applied_spec: self.applied_spec.clone(),
            binding: pass
                .child(Kind::Secret, self.names.base())
                .map(|secret| Binding { name: secret.key.name.clone() }),
            ..status
        }
    }
}
