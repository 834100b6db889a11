//! Explains why a pod that should be running is not. Some causes show only in Events, which are not watched.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::core::v1::Event,
    jiff::{SignedDuration, Timestamp},
};
use kube::api::ListParams;

use super::{
    pod::PodState,
    snapshot::{StatefulSetState, Workload},
};
use crate::{
    kubernetes::{Problems, Reader, Reason},
    runtime::Result,
};

const POLL: Duration = Duration::from_secs(5);
/// A scheduled pod that has not started after this long may be waiting for a volume.
const SLOW_START: SignedDuration = SignedDuration::from_secs(10);

/// For each object that looks stuck, by UID: the message of its newest Event, if that is a warning.
#[derive(Clone, Debug, Default)]
pub struct Warnings(BTreeMap<String, Result<Option<String>>>);

impl Warnings {
    pub async fn observe(reader: Reader<'_>, workloads: Vec<&Workload>, now: Timestamp) -> Self {
        let mut warnings = BTreeMap::new();
        for workload in workloads.into_iter().filter(|it| it.pods.iter().all(|pod| pod.failure.is_none())) {
            let slow =
                workload.starting_pod().filter(|pod| pod.created.is_some_and(|it| now.duration_since(it) > SLOW_START));
            for uid in
                [slow.map(|pod| &pod.uid), workload.short_statefulset().map(|set| &set.uid)].into_iter().flatten()
            {
                warnings.insert(uid.clone(), newest_warning(reader, uid).await);
            }
        }
        Self(warnings)
    }

    fn about(&self, uid: &str, problems: &mut Problems) -> Option<String> {
        problems.requeue_after(POLL);
        problems.check(self.0.get(uid)?.clone())?
    }
}

async fn newest_warning(reader: Reader<'_>, uid: &str) -> Result<Option<String>> {
    let events: Vec<Event> = reader.list(&ListParams::default().fields(&format!("involvedObject.uid={uid}"))).await?;
    let order = |event: &Event| event.metadata.resource_version.as_ref().and_then(|it| it.parse::<u128>().ok());
    // A failed probe means that the pod has started, and that its status lags.
    let is_warning = |it: &Event| it.type_.as_deref() == Some("Warning") && it.reason.as_deref() != Some("Unhealthy");
    Ok(events.into_iter().max_by_key(order).filter(is_warning).and_then(|event| event.message))
}

impl Workload {
    /// Records the first reason why a pod that should be running is not.
    pub fn diagnose(&self, warnings: &Warnings, problems: &mut Problems) {
        let in_status = self.pods.iter().find_map(|pod| pod.failure.clone());
        let of_pod = in_status.or_else(|| {
            let pod = self.starting_pod()?;
            let warning = warnings.about(&pod.uid, problems)?;
            Some(Reason::new("PodCannotStart", format!("{} cannot start: {warning}", pod.name)))
        });
        let found = of_pod.or_else(|| {
            let warning = warnings.about(&self.short_statefulset()?.uid, problems)?;
            // While volumes are being added, its controller also complains about the pods that are yet to be replaced.
            warning.to_lowercase().starts_with("create ").then(|| Reason::new("PodCreationFailed", warning))
        });
        problems.failures.extend(found);
    }

    fn starting_pod(&self) -> Option<&PodState> {
        self.pods.iter().find(|pod| pod.node.is_some() && !pod.running && !pod.terminating)
    }

    /// The StatefulSet, if a pod is missing although its controller has seen the latest spec. Listing Events is costly,
    /// and there is none to find before that.
    fn short_statefulset(&self) -> Option<&StatefulSetState> {
        self.statefulset.as_ref().filter(|set| set.is_current && (0..set.replicas).any(|it| self.pod(it).is_none()))
    }
}
