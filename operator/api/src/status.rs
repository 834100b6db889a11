//! The status fields that RedisCluster and Memcached share. None of them changes while a cache is idle, because each
//! status write triggers another reconcile.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::tls::CertificateStatus;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonStatus {
    /// A summary of the conditions. Pending: no pod is running yet. Running: pods are running, but do not match the
    /// spec yet. Synchronizing: a pod is loading or copying data. Ready: the cache matches the spec. Failed: something
    /// needs your attention, and the operator keeps retrying. Terminating: the resource is being deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The number of pods that exist. With shards, the highest number in any shard.
    #[serde(default)]
    pub replicas: i32,
    /// The number of pods that are ready and in sync. With shards, the lowest number in any shard that has slots.
    #[serde(default)]
    pub ready_replicas: i32,
    /// The label selector of the pods, for the scale subresource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// The Secret that tells applications how to connect, following the Service Binding convention.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<Binding>,
    /// The version and images that the pods run. An operator upgrade does not change them, unless `updatePolicy` is
    /// Automatic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Runtime>,
    /// True if a restart would give the pods a different agent image, or a different image of the same engine version.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outdated: bool,
    /// The TLS certificate that the pods serve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<CertificateStatus>,
    /// The last valid spec, as JSON. While the current spec is invalid, Larder manages the cache according to this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_spec: Option<String>,
    /// The conditions Ready, Progressing and Degraded. A RedisCluster also has FailoverReady, Redundant, DataLost and
    /// AgentsCurrent, and with `spec.external` ExternalAccess.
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
    /// The name of the Secret.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    /// The engine's version. Absent if the spec sets `image`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// True if the operator chose the version, because the spec sets none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub version_chosen: bool,
    /// The image of the `cache` container.
    pub engine_image: String,
    /// The image that the pods copy Larder's agent from.
    pub agent_image: String,
    /// The value of the restart annotation that most recently started a rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<String>,
    /// A hash of the images and of all fields that restart the pods when they change. A pod is up to date if its
    /// annotation `cache.larder.dev/revision` has this value.
    pub revision: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The name of the condition.
    #[serde(rename = "type")]
    pub name: String,
    /// True or False.
    pub status: String,
    /// Why the condition has this status, as one word for programs to match.
    pub reason: String,
    /// Why the condition has this status, in words.
    pub message: String,
    /// When `status` last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: String,
    /// The generation of the spec that this condition describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    pub const READY: &str = "Ready";
    pub const PROGRESSING: &str = "Progressing";
    pub const DEGRADED: &str = "Degraded";
    pub const FAILOVER_READY: &str = "FailoverReady";
    pub const REDUNDANT: &str = "Redundant";
    pub const DATA_LOST: &str = "DataLost";
    pub const AGENTS_CURRENT: &str = "AgentsCurrent";
    pub const EXTERNAL_ACCESS: &str = "ExternalAccess";
    pub const STANDBY_IN_SYNC: &str = "StandbyInSync";

    /// The reason of Progressing while the pause annotation is set.
    pub const PAUSED: &str = "Paused";

    /// The reason of Ready while the spec is one that the webhook would refuse.
    pub const INVALID_SPEC: &str = "InvalidSpec";

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

impl CommonStatus {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.name == name)
    }

    /// Whether a planned change is under way, and nothing else is wrong.
    pub fn is_changing(&self) -> bool {
        self.is_true(Condition::PROGRESSING) && !self.is_true(Condition::DEGRADED)
    }

    /// Whether the condition of this name is present and true.
    pub fn is_true(&self, name: &str) -> bool {
        self.condition(name).is_some_and(Condition::is_true)
    }
}
