//! A RedisCluster's `spec.external`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::redis::RedisClusterSpec;

/// Stands for a Service's name.
pub const PLACEHOLDER: &str = "{service}";
/// The certificate names each pod's address, and Java refuses a handshake message of over 32 KiB.
pub const MAX_PODS: i32 = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct External {
    /// The type of the Services. There is one, and with shards or Sentinel discovery also one for each pod.
    #[serde(rename = "type")]
    pub service_type: ExternalType,
    /// The name that clients use for each Service, such as `{service}.cache.example.com`. `{service}` stands for the
    /// Service's name. If absent, clients use the address of the load balancer, or that of a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 190))]
    pub hostname: Option<String>,
    /// Annotations for the Services, such as those that configure a load balancer. In a value, `{service}` stands for
    /// the Service's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// The CIDR ranges that may connect through the load balancers. If absent, any address may.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub load_balancer_source_ranges: Vec<String>,
    /// The class of the load balancers. It cannot be changed while the type is LoadBalancer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub load_balancer_class: Option<String>,
    /// Local lets a NetworkPolicy see each client's own address, but a failover must then wait for the load balancer's
    /// health checks. If absent, it is Cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_traffic_policy: Option<TrafficPolicy>,
    /// If true, outside clients need no TLS.
    #[serde(default)]
    pub allow_plaintext: bool,
    /// Must be true if `auth.allowAnonymous` or `sentinel.allowAnonymous` is, since those apply to outside clients too.
    #[serde(default)]
    pub allow_anonymous: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ExternalType {
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TrafficPolicy {
    Cluster,
    Local,
}

impl External {
    pub fn hostname_of(&self, service: &str) -> Option<String> {
        self.hostname.as_ref().map(|template| template.replace(PLACEHOLDER, service).to_ascii_lowercase())
    }

    /// Whether all Services have the same host name.
    pub fn shares_hostname(&self) -> bool {
        self.hostname.as_ref().is_some_and(|template| !template.contains(PLACEHOLDER))
    }
}

impl RedisClusterSpec {
    /// Whether clients are told the addresses of single pods.
    pub fn announces_pods(&self) -> bool {
        self.shards.is_some() || self.sentinel.is_some()
    }
}
