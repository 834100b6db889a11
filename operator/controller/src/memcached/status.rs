//! Derives a Memcached's status. No I/O.

use k8s_openapi::jiff::Timestamp;
use larder_api::memcached::MemcachedStatus;

use super::{execute::Results, plan::Plan, snapshot::Snapshot};
use crate::{
    kubernetes::{Health, Problems, StatusUpdate, transition_events},
    workload::{CacheStatus, gauges},
};

/// Returns the status, unless the reconcile saw too little to replace the last one, and the problems of all stages.
pub fn status(
    snapshot: &Snapshot,
    plan: &Plan,
    results: &Results,
    now: Timestamp,
) -> (Option<StatusUpdate<MemcachedStatus>>, Problems) {
    let (previous, spec) = (&snapshot.previous.common, snapshot.spec.valid.as_ref());
    let mut workload = snapshot.workload.clone();
    workload.statefulset = results.statefulset.clone().or(workload.statefulset);
    results.restarted.iter().for_each(|uid| workload.mark_deleted(uid));
    let mut problems = snapshot.spec.problems().and(plan.problems.clone()).and(results.problems.clone());
    workload.diagnose(&snapshot.warnings, &mut problems);
    if problems.incomplete && previous.phase.is_some() {
        return (None, problems);
    }

    let cache = CacheStatus {
        config: &snapshot.config,
        resource: &snapshot.resource,
        previous,
        recorded: results.statefulset.as_ref().map_or(&snapshot.recorded, |applied| &applied.recorded),
        problems: &problems,
        engine: "memcached",
        // The system Secret outlives `spec.tls`, for the pods that have yet to restart.
        certificate: results
            .certificate
            .as_ref()
            .or(snapshot.certificate.as_ref())
            .filter(|_| spec.is_some_and(|it| it.tls.is_some())),
        connection_secret: (snapshot.has_connection_secret || results.has_connection_secret)
            .then(|| workload.names.base()),
        now,
    };
    let wanted = spec.map_or(workload.size(), |spec| spec.replicas as u32);
    let health = Health {
        ready_message: format!("{wanted} of {wanted} pods are ready"),
        ..cache.health([&workload], wanted, |_, _| None)
    };
    let common = cache.build(&health, workload.pods.len(), workload.pods.iter().filter(|pod| pod.ready).count());
    let update = StatusUpdate {
        events: transition_events(previous, &common),
        gauges: Some(gauges(&common, snapshot.spec.requested_replicas, &snapshot.config)),
        status: MemcachedStatus { common, pods: workload.pods.iter().map(|pod| pod.name.clone()).collect() },
    };
    (Some(update), problems)
}
