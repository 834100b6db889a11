//! Memcached with the fields of the Operator SDK's sample. These types only provide the schema.
//! [`convert`](super::convert) works on JSON instead, so that it preserves fields that a later release adds.

use kube::{CustomResource, KubeSchema, core::Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{names::name_rule, redis::default_replicas, status::CommonStatus};

pub(super) const PORT: i32 = 11211;

/// The desired state. Fields that exist only in `v1` are kept in the annotation `cache.larder.dev/v1-fields`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "cache.larder.dev",
    version = "v1alpha1",
    kind = "Memcached",
    plural = "memcacheds",
    namespaced,
    category = "larder",
    doc = "Memcached servers, with the fields of the Operator SDK's sample. `v1` has more fields.",
    status = "MemcachedStatus",
    validation = name_rule(),
    validation = converted_rule(),
    scale(
        spec_replicas_path = ".spec.size",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Size", type_ = "integer", json_path = ".spec.size"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct MemcachedSpec {
    /// The number of pods. In `v1`, this is `replicas`.
    #[serde(default = "default_replicas")]
    #[schemars(range(min = 0, max = 256))]
    pub size: i32,
    /// Memcached's port. It must be 11211, and exists because some versions of the sample set it.
    #[serde(default = "default_port")]
    #[schemars(extend("enum" = [PORT]))]
    pub container_port: i32,
    /// The fields that exist only in `v1`. Larder sets this instead of the annotation if the annotations would be too
    /// large.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub v1_fields: Option<String>,
}

/// Rejects writes while conversion is off, as it is during an OLM upgrade and after an uninstall. Such a write would
/// replace the whole spec with defaults. Only conversion adds `containerPort`, so its absence shows that it is off.
fn converted_rule() -> Rule {
    Rule::new("has(oldSelf.spec) && has(oldSelf.spec.containerPort)")
        .message("v1alpha1 cannot be written while conversion is off; try again, or use v1")
}

fn default_port() -> i32 {
    PORT
}

/// The observed state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MemcachedStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The names of the pods. In `v1`, this is `pods`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
}
