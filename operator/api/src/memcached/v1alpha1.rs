//! Memcached in the shape of the Operator SDK's sample. Only the schema is needed: [`convert`](super::convert) works
//! on JSON, so that it also carries what a later release has added.

use kube::{CustomResource, KubeSchema, core::Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{names::name_rule, redis::three, status::Status};

pub(super) const PORT: i32 = 11211;

/// What the cache should be. The fields that only `v1` has are in the annotation `cache.larder.dev/v1-fields`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "cache.larder.dev",
    version = "v1alpha1",
    kind = "Memcached",
    plural = "memcacheds",
    namespaced,
    category = "larder",
    doc = "Memcached servers, in the shape of the Operator SDK's sample. `v1` has more fields.",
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
    /// The number of pods: `replicas` in `v1`.
    #[serde(default = "three")]
    #[schemars(range(min = 0, max = 256))]
    pub size: i32,
    /// Memcached's port, which some editions of the sample name. It can only be 11211.
    #[serde(default = "port")]
    #[schemars(extend("enum" = [PORT]))]
    pub container_port: i32,
    /// Set by Larder in place of the annotation, when that would not fit beside the others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub v1_fields: Option<String>,
}

/// OLM turns conversion off in an upgrade and after an uninstall. The stored object then shows without the port that
/// conversion adds, and a write would replace its whole spec with the defaults.
fn converted_rule() -> Rule {
    Rule::new("has(oldSelf.spec) && has(oldSelf.spec.containerPort)")
        .message("v1alpha1 cannot be written while conversion is off; try again, or use v1")
}

fn port() -> i32 {
    PORT
}

/// What the cache is now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MemcachedStatus {
    #[serde(flatten)]
    pub common: Status,
    /// The names of the pods: `pods` in `v1`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
}
