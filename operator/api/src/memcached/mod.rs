//! The Memcached resource.

pub mod convert;
pub mod managers;
pub mod v1alpha1;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    names::name_rule,
    network::NetworkPolicy,
    pod::{IMAGE_PATTERN, PodTemplate, Resources, UpdatePolicy, VERSION_PATTERN},
    quantity::Quantity,
    redis::three,
    status::Status,
    tls::Tls,
};

/// What the cache should be. Every field is optional.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "cache.larder.dev",
    version = "v1",
    kind = "Memcached",
    plural = "memcacheds",
    namespaced,
    category = "larder",
    doc = "Memcached servers with stable addresses, for clients to hash their keys over.",
    status = "MemcachedStatus",
    validation = name_rule(),
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.runtime.version"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#
    )
)]
#[serde(rename_all = "camelCase")]
pub struct MemcachedSpec {
    /// The number of pods.
    #[serde(default = "three")]
    #[schemars(range(min = 0, max = 256))]
    pub replicas: i32,
    /// Memcached's version, which is the tag of its stock image. Quote it in YAML. If absent, the operator chooses
    /// one, once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(VERSION_PATTERN))]
    pub version: Option<String>,
    /// An image to use instead of the stock one. It wins over `version`, and needs `memcached` on its PATH.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(IMAGE_PATTERN))]
    pub image: Option<String>,
    /// The resources of the `cache` container. The memory for items follows its memory limit or, without one, its
    /// request. If absent, 512Mi of memory is both requested and the limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// Settings of the server. A change restarts the pods, one at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<Config>,
    /// If present, clients use TLS, on port 11212. Adding it, or changing one of its switches, restarts the pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// If present, a NetworkPolicy admits only these clients.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicy>,
    /// Laid over the pods' template as `kubectl patch` would: containers, volumes and variables merge by name, and
    /// `null` removes a field. The server's container is `cache`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
    /// When pods take a newer operator's agent and engine image: with the next change that restarts them anyway, or
    /// at once.
    #[serde(default)]
    pub update_policy: UpdatePolicy,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.maxItemSize) || (quantity(string(self.maxItemSize)).compareTo(quantity('1Ki')) >= 0 \
    && quantity(string(self.maxItemSize)).compareTo(quantity('1Gi')) <= 0)")
    .message("must be between 1Ki and 1Gi; use a unit such as Mi, since m is a thousandth of a byte")
    .field_path(".maxItemSize"))]
pub struct Config {
    /// Worker threads. If absent, 4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 256))]
    pub threads: Option<i32>,
    /// The most connections to one pod. If absent, 1024.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 64, max = 1000000))]
    pub max_connections: Option<i32>,
    /// The largest item, up to 1Gi and to half of the memory for items. It is rounded up to a multiple of 512Ki.
    /// If absent, 1Mi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_item_size: Option<Quantity>,
}

/// What the cache is now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MemcachedStatus {
    #[serde(flatten)]
    pub common: Status,
    /// The names of the pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
}
