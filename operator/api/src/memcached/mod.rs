//! The Memcached resource.

pub mod convert;
pub mod managed_fields;
pub mod v1alpha1;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    auth::SecretKeyRef,
    metadata::CommonMetadata,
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
    /// If set, clients need a password. Memcached then speaks only its text protocol, and not every client can log in
    /// with that. Adding or removing it, or changing the password, restarts the pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth: Option<MemcachedAuth>,
    /// How long a restarted pod must have been ready before a rollout restarts the next. It gives clients time to use
    /// that pod again. If absent, it is 130.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 86400))]
    pub min_ready_seconds: Option<i32>,
    /// The clients that a NetworkPolicy admits. If absent, it admits the pods of this namespace, unless clients need a
    /// password or a certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicy>,
    /// Labels and annotations for every child, including the pods and volume claims. Changing them restarts no pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub common_metadata: Option<CommonMetadata>,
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
    /// The memory for items, which is Memcached's `-m`. If absent, Larder derives it from the memory limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Quantity>,
    /// Options for Memcached's `--extended`, such as `modern` or `idle_timeout=600`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 1024), pattern(r"^[a-z][a-z0-9_]*(=[-.:_a-zA-Z0-9/]+)?$")))]
    pub extended_options: Vec<String>,
    /// How much Memcached logs: 1 is `-v`, and 3 is `-vvv`. From 2 on, the log has the keys of all commands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 3))]
    pub verbosity: Option<i32>,
    /// If set, the values that do not fit in memory go to a file. It does not survive a restart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extstore: Option<Extstore>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Extstore {
    /// The size of each pod's file, which must be at least 512Mi.
    pub size: Quantity,
    /// If set, the file is on a volume of this class, which is deleted with the pod. If absent, it is in an emptyDir.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemcachedAuth {
    /// The Secret, in the same namespace, that holds the password of the user `default`. If absent, Larder generates one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret_ref: Option<SecretKeyRef>,
}

impl MemcachedSpec {
    /// Whether every client needs a password or a certificate.
    pub fn needs_credential(&self) -> bool {
        self.auth.is_some()
            || self.tls.as_ref().is_some_and(|tls| tls.require_client_certificate && !tls.allow_plaintext)
    }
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
