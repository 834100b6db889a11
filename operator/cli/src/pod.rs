//! What the commands need to know about a pod.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use larder_api::names::{CONTAINER, SHARD_LABEL};

pub trait PodExt {
    fn name(&self) -> &str;
    fn node(&self) -> Option<&str>;
    fn shard(&self) -> Option<i32>;
    /// False while it is being deleted.
    fn is_ready(&self) -> bool;
    /// The status of the cache's or the operator's container, which may have sidecars.
    fn main_container(&self) -> Option<&ContainerStatus>;
    fn container_statuses(&self) -> &[ContainerStatus];
}

impl PodExt for Pod {
    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    fn node(&self) -> Option<&str> {
        self.spec.as_ref()?.node_name.as_deref()
    }

    fn shard(&self) -> Option<i32> {
        self.labels().get(SHARD_LABEL)?.parse().ok()
    }

    fn is_ready(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        self.metadata.deletion_timestamp.is_none() && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
    }

    fn main_container(&self) -> Option<&ContainerStatus> {
        self.container_statuses().iter().find(|it| [CONTAINER, "operator"].contains(&&*it.name))
    }

    fn container_statuses(&self) -> &[ContainerStatus] {
        self.status.as_ref().and_then(|status| status.container_statuses.as_deref()).unwrap_or_default()
    }
}

/// Why the container is not running, if it is waiting to start.
pub fn waiting_reason(container: &ContainerStatus) -> Option<&str> {
    container.state.as_ref()?.waiting.as_ref().map(|waiting| waiting.reason.as_deref().unwrap_or("waiting"))
}
