//! With shards, gives each pod an address that outlives it.
//!
//! Clients are redirected to single pods, and keep their addresses. A connection to the address of a deleted pod hangs until
//! the client gives up. One to a Service with no endpoint is refused at once, and the client then asks another pod.

use std::collections::BTreeSet;

use larder_api::names::SERVING_LABEL;
use larder_protocol::launch::pod_service;
use serde_json::{Value, json};

use crate::{
    kubernetes::Child,
    rediscluster::{
        credentials::Ports,
        resources::services,
        snapshot::{ReplicationGroup, Snapshot},
    },
    runtime::Kind,
    workload::PodState,
};

#[derive(Default)]
pub struct PodServices {
    pub services: Vec<Child>,
    /// The EndpointSlice with their DNS names.
    pub names: Option<Child>,
    /// By pod name: the patch that takes a pod out of its Service.
    pub withdrawals: Vec<(String, Value)>,
    pub obsolete: Vec<(Kind, String)>,
}

/// `wanted` are the pods that should exist.
pub fn plan(snapshot: &Snapshot, wanted: &[String], ports: Ports) -> PodServices {
    let (owner, names) = (&snapshot.resource.owner, &snapshot.names);
    if !snapshot.sharded && !snapshot.is_converting() {
        // A conversion may have been taken back.
        let services = snapshot.pod_services.keys().map(|name| (Kind::Service, name.clone()));
        let obsolete = services.chain([(Kind::EndpointSlice, names.pod_names_slice())]).collect();
        return PodServices { obsolete, ..PodServices::default() };
    }
    let mut targets =
        service_targets(snapshot, wanted, snapshot.pod_services.keys(), |pod| pod_service(names.base(), pod));
    targets.truncate(services::MAX_ENDPOINTS);

    // A quota may refuse the Service. The name then leads straight to the pod.
    let address = |name: &String, pod: Option<&str>| {
        snapshot.pod_services.get(name).copied().or_else(|| snapshot.pod(pod?)?.address)
    };
    let mut addresses =
        Vec::from_iter(targets.iter().filter_map(|(name, pod)| Some((name.clone(), address(name, *pod)?))));
    addresses.sort();
    let withdrawal =
        |pod: &PodState| (pod.name.clone(), json!({"metadata": {"uid": pod.uid, "labels": {SERVING_LABEL: null}}}));
    let leaving =
        with_groups(snapshot).filter(|(group, pod)| pod.has_serving_label && is_leaving(snapshot, group, pod));
    PodServices {
        services: targets.iter().map(|(name, pod)| services::of_pod(owner, name, *pod, ports)).collect(),
        names: (!addresses.is_empty()).then(|| services::pod_names(owner, names, addresses)),
        withdrawals: leaving.map(|(_, pod)| withdrawal(pod)).collect(),
        obsolete: Vec::new(),
    }
}

/// The name of each pod's Service, with that pod. Then those of the `existing` Services whose pods were removed.
pub fn service_targets<'a>(
    snapshot: &'a Snapshot,
    wanted: &'a [String],
    existing: impl Iterator<Item = &'a String>,
    service_of: impl Fn(&str) -> String,
) -> Vec<(String, Option<&'a str>)> {
    let staying = with_groups(snapshot).filter(|(group, pod)| !is_leaving(snapshot, group, pod));
    let pods = BTreeSet::from_iter(wanted.iter().chain(staying.map(|(_, pod)| &pod.name)));
    let mut targets = Vec::from_iter(pods.into_iter().map(|pod| (service_of(pod), Some(pod.as_str()))));
    let in_use = BTreeSet::from_iter(targets.iter().map(|(name, _)| name.clone()));
    targets.extend(existing.filter(|name| !in_use.contains(*name)).map(|name| (name.clone(), None)));
    targets
}

fn with_groups(snapshot: &Snapshot) -> impl Iterator<Item = (&ReplicationGroup, &PodState)> {
    snapshot.groups.iter().flat_map(|group| group.workload.pods.iter().map(move |pod| (group, pod)))
}

/// Kubernetes would leave such a pod in its Service until after its network is gone.
fn is_leaving(snapshot: &Snapshot, group: &ReplicationGroup, pod: &PodState) -> bool {
    pod.terminating && snapshot.holder_of(group).is_none_or(|(holder, _)| holder.uid != pod.uid)
}
