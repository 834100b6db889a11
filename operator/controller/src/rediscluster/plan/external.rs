//! Which Services for outside clients a cluster has, and what its agents are told of them.

use larder_api::redis::RedisClusterSpec;
use larder_protocol::{external::ExternalSettings, launch::external_service};

use super::pod_services::service_targets;
use crate::{
    kubernetes::Child,
    rediscluster::{
        resources::{external_services::service, services},
        snapshot::Snapshot,
    },
};

/// If one change both restricts the source ranges and drops a protection, the port is closed until the ranges apply.
pub fn settings(snapshot: &Snapshot, spec: &RedisClusterSpec) -> Option<ExternalSettings> {
    let external = spec.external.as_ref()?;
    let allows = [
        external.allow_plaintext,
        spec.allows_anonymous(),
        spec.sentinel.as_ref().is_some_and(|sentinel| sentinel.allow_anonymous),
    ];
    let allowed = snapshot.settings().zip(snapshot.external_settings()).map_or([false; 3], |(all, external)| {
        [external.plaintext, all.anonymous, all.sentinel.as_ref().is_some_and(|sentinel| sentinel.allow_anonymous)]
    });
    let allows_more = allows.into_iter().zip(allowed).any(|(now, before)| now && !before);
    let has_ranges =
        snapshot.external_services.values().all(|it| it.source_ranges == external.load_balancer_source_ranges);
    (has_ranges || !allows_more).then(|| snapshot.external_addresses(external))
}

/// `wanted` are the pods that should exist.
pub fn services(snapshot: &Snapshot, spec: &RedisClusterSpec, wanted: &[String]) -> Vec<Child> {
    let Some(external) = &spec.external else { return Vec::new() };
    let (owner, entry) = (&snapshot.resource.owner, external_service(snapshot.names.base()));
    let mut all = vec![service(owner, &entry, external, services::for_writes(owner, snapshot.routes_writes()), false)];
    if spec.announces_pods() {
        let existing = snapshot.external_services.keys().filter(|name| **name != entry);
        for (name, pod) in service_targets(snapshot, wanted, existing, |pod| snapshot.external_service_of(pod)) {
            let targets = services::for_pod(owner, pod, snapshot.sharded);
            all.push(service(owner, &name, external, targets, spec.sentinel.is_some()));
        }
    }
    all
}
