//! `spec.commonMetadata`, which both RedisCluster and Memcached have.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CommonMetadata {
    /// Labels for every child.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for every child.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// Whether Larder or Kubernetes sets this label or annotation on children, and depends on its value.
pub fn is_reserved(key: &str) -> bool {
    const DOMAINS: [&str; 4] =
        [crate::GROUP, "statefulset.kubernetes.io", "apps.kubernetes.io", "endpointslice.kubernetes.io"];
    match key.split_once('/') {
        Some(("app.kubernetes.io", name)) => ["name", "instance", "component", "managed-by"].contains(&name),
        Some((domain, _)) => DOMAINS.contains(&domain) || key == "kubernetes.io/service-name",
        None => key == "controller-revision-hash",
    }
}
