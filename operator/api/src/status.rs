//! The status that both kinds of cache have. Nothing in it changes while a cache is at rest.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::tls::CertificateStatus;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// A summary of the conditions. Pending: no pod runs yet. Running: pods run, but not as the spec asks.
    /// Synchronizing: a pod is loading or copying data. Failed: something needs a user's attention, and is retried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The pods that exist.
    #[serde(default)]
    pub replicas: i32,
    /// The pods that are loaded and in sync.
    #[serde(default)]
    pub ready_replicas: i32,
    /// The label selector of the pods, for the scale subresource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// The Secret that applications connect with, as the Service Binding convention has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<Binding>,
    /// What the pods run. A new operator changes none of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Runtime>,
    /// True if a restart would give the pods another agent, or another build of their engine's version.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outdated: bool,
    /// The certificate that the pods have been given for TLS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<CertificateStatus>,
    /// The last valid spec, as JSON. While the spec is invalid, the cache is kept as this one says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_spec: Option<String>,
    /// Ready, Progressing, Degraded and, for a RedisCluster, FailoverReady.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Running,
    Synchronizing,
    Ready,
    Failed,
    Terminating,
}

impl Phase {
    pub fn ends_a_backup(self) -> bool {
        matches!(self, Self::Ready | Self::Failed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Binding {
    /// The Secret's name.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    /// The engine's version. Absent when the spec names an image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// True if the operator chose the version, because the spec has none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub version_chosen: bool,
    /// The image of the `cache` container.
    pub engine_image: String,
    /// The image that the agent is copied from.
    pub agent_image: String,
    /// The value of the restart annotation that was last served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<String>,
    /// A hash of the images and of the fields whose change restarts pods. Up-to-date pods have it in an annotation.
    pub revision: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The condition's name.
    #[serde(rename = "type")]
    pub name: String,
    /// True or False.
    pub status: String,
    /// The cause, as one word for programs.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
    /// When `status` last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
    /// The generation of the spec that was judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    pub const READY: &str = "Ready";
    pub const PROGRESSING: &str = "Progressing";
    pub const DEGRADED: &str = "Degraded";
    pub const FAILOVER_READY: &str = "FailoverReady";

    /// The reason of Progressing while the pause annotation is set.
    pub const PAUSED: &str = "Paused";

    /// The reason of Ready while the spec is one that the webhook would refuse.
    pub const INVALID_SPEC: &str = "InvalidSpec";

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

impl Status {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.name == name)
    }
}
