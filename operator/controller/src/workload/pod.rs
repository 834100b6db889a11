//! A pod, reduced to what the controllers use.

use std::net::IpAddr;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use larder_api::{
    metadata::CommonMetadata,
    names::{CONTAINER, DATA_VOLUME, REVISION_ANNOTATION, SERVING_LABEL, SHARD_LABEL},
};

use super::{common_metadata, pod_failure};
use crate::{kubernetes::Reason, runtime::controller_uid};

#[derive(Clone, Debug, Default)]
pub struct PodState {
    pub name: String,
    pub uid: String,
    /// The UID of its StatefulSet.
    pub owner: Option<String>,
    pub ordinal: u32,
    /// The [revision](super::revision) that it was created with.
    pub revision: String,
    /// The StatefulSet controller's own hash of the template that it was created from.
    pub template_hash: String,
    /// It was created as a pod of a shard.
    pub in_cluster_mode: bool,
    pub has_serving_label: bool,
    pub address: Option<IpAddr>,
    pub node: Option<String>,
    pub node_address: Option<IpAddr>,
    pub on_cordoned_node: bool,
    /// The cache container is running.
    pub running: bool,
    /// It has been started at some time, and so may have left files on the pod's disk.
    pub has_run: bool,
    pub ready: bool,
    pub ready_since: Option<Timestamp>,
    pub common_metadata: CommonMetadata,
    pub terminating: bool,
    /// Its data is on a volume claim.
    pub has_claim: bool,
    pub created: Option<Timestamp>,
    /// Why it cannot start, if its status says so.
    pub failure: Option<Reason>,
}

impl PodState {
    pub fn new(pod: &Pod, ordinal: u32, is_cordoned: impl Fn(&str) -> bool) -> Self {
        let (metadata, status) = (&pod.metadata, pod.status.clone().unwrap_or_default());
        let (name, terminating) = (metadata.name.clone().unwrap_or_default(), metadata.deletion_timestamp.is_some());
        let readiness = status.conditions.iter().flatten().find(|it| it.type_ == "Ready" && it.status == "True");
        let ready = readiness.is_some();
        let cache = status.container_statuses.iter().flatten().find(|container| container.name == CONTAINER);
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
        let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            owner: controller_uid(metadata).map(String::from),
            ordinal,
            revision: metadata
                .annotations
                .iter()
                .find_map(|all| all.get(REVISION_ANNOTATION).cloned())
                .unwrap_or_default(),
            template_hash: metadata
                .labels
                .iter()
                .find_map(|all| all.get("controller-revision-hash").cloned())
                .unwrap_or_default(),
            in_cluster_mode: metadata.labels.iter().any(|all| all.contains_key(SHARD_LABEL)),
            has_serving_label: metadata.labels.iter().any(|all| all.contains_key(SERVING_LABEL)),
            address: status.pod_ip.as_ref().and_then(|address| address.parse().ok()),
            node_address: status.host_ip.as_ref().and_then(|address| address.parse().ok()),
            on_cordoned_node: node.as_deref().is_some_and(is_cordoned),
            node,
            running: cache.and_then(|cache| cache.state.as_ref()).is_some_and(|state| state.running.is_some()),
            has_run: cache
                .is_some_and(|it| it.restart_count > 0 || it.state.as_ref().is_some_and(|it| it.waiting.is_none())),
            ready: ready && !terminating,
            ready_since: readiness.and_then(|it| Some(it.last_transition_time.as_ref()?.0)),
            common_metadata: common_metadata::given_to(metadata),
            terminating,
            has_claim: volumes.any(|volume| volume.name == DATA_VOLUME && volume.persistent_volume_claim.is_some()),
            created: metadata.creation_timestamp.as_ref().map(|time| time.0),
            failure: if ready || terminating { None } else { pod_failure::find(&name, &status) },
            name,
        }
    }

    pub fn cannot_pull_image(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.code == pod_failure::IMAGE_PULL_FAILED)
    }
}
