//! The Memcached resource.

pub mod convert;
pub mod managed_fields;
pub mod v1alpha1;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    names::name_rule,
    network::NetworkPolicy,
    pod::{ContainerResources, IMAGE_PATTERN, PodTemplate, UpdatePolicy, VERSION_PATTERN},
    quantity::Quantity,
    redis::default_replicas,
    status::CommonStatus,
    tls::TlsConfig,
};

/// The desired state. Every field is optional.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "cache.larder.dev",
    version = "v1",
    kind = "Memcached",
    plural = "memcacheds",
    namespaced,
    category = "larder",
    doc = "Independent Memcached servers with stable addresses. Clients spread their keys over them.",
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
    #[serde(default = "default_replicas")]
    #[schemars(range(min = 0, max = 256))]
    pub replicas: i32,
    /// Memcached's version, which is the tag of its official image. Put it in quotes in YAML. If absent, the cache gets
    /// the operator's default version when it is created, and keeps it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(VERSION_PATTERN))]
    pub version: Option<String>,
    /// An image to run instead of the official one. It overrides `version`, and must have `memcached` on its PATH.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(IMAGE_PATTERN))]
    pub image: Option<String>,
    /// The resources of the `cache` container. Larder derives the memory for items from the memory limit, or from the
    /// request if there is no limit. If absent, the memory request and limit are both 512Mi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<ContainerResources>,
    /// Memcached's settings. Changing them restarts the pods one at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<Config>,
    /// If set, clients use TLS on port 11212. Adding or removing it, or changing `allowPlaintext` or
    /// `requireClientCertificate`, restarts the pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsConfig>,
    /// If set, Larder creates a NetworkPolicy that admits only these clients.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicy>,
    /// A patch for the pod template, merged as `kubectl patch` would: containers, volumes and environment variables
    /// merge by name, and `null` removes a field. Memcached's container is named `cache`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
    /// When the pods get new agent and engine images after an operator upgrade. WithNextRestart waits for the next
    /// rollout. Automatic starts a rollout at once.
    #[serde(default)]
    pub update_policy: UpdatePolicy,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.maxItemSize) || (quantity(string(self.maxItemSize)).compareTo(quantity('1Ki')) >= 0 \
    && quantity(string(self.maxItemSize)).compareTo(quantity('1Gi')) <= 0)")
    .message("must be between 1Ki and 1Gi; use a unit such as Mi, because m means a thousandth of a byte")
    .field_path(".maxItemSize"))]
pub struct Config {
    /// The number of worker threads. The default is 4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 256))]
    pub threads: Option<i32>,
    /// The maximum number of connections to each pod. The default is 1024.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 64, max = 1000000))]
    pub max_connections: Option<i32>,
    /// The maximum size of an item, which is rounded up to a multiple of 512Ki. It can be up to 1Gi, and up to half of
    /// the memory for items. The default is 1Mi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_item_size: Option<Quantity>,
}

/// The observed state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MemcachedStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The names of the pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
}
