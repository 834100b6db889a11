//! The messages between agents and the operator: one line of JSON each, inside mutual TLS.
//!
//! An operator speaks to agents of every earlier release. So a field is only ever added, with a default, and a
//! receiver skips a frame that it does not know.

use std::{collections::BTreeMap, net::IpAddr};

use serde::{Deserialize, Serialize};

use crate::{
    backup::{StoreTask, TaskState},
    external::ExternalSettings,
    failover::{AgentStatus, Heartbeat, Position},
    health::EngineHealth,
    launch::{PEER_PORT, REDIS_PORT, REDIS_TLS_PORT},
    shards::{MigrationRequest, NodeReport, ShardCommand},
    source::{Source, SourceStatus},
    standby::{ShardRoute, StandbyReport, StandbySettings},
};

/// Raised when agents gain a feature that the operator must check for before using it. From 2 on, an agent never
/// destroys the last copy of the data, reports [`EngineHealth`], has a [gate](crate::gate), and uses a Lease in a shard too.
pub const VERSION: u32 = 2;

/// The longest frame, in bytes.
pub const MAX_FRAME: usize = 256 * 1024;

/// The first frame in each direction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    /// `None` if the sender is the operator.
    pub pod: Option<PodRef>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodRef {
    pub name: String,
    pub uid: String,
    pub address: IpAddr,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Frame {
    Hello(Hello),
    /// From agent to agent.
    #[serde(rename = "beacon")]
    Heartbeat(Box<Heartbeat>),
    /// From an agent to the operator: on connecting, and on every change.
    Report(Box<AgentReport>),
    /// From the operator to an agent: on connecting, and on every change.
    #[serde(rename = "briefing")]
    Settings(Box<SettingsUpdate>),
    /// From the operator to an agent.
    Command(AgentCommand),
    /// From the operator to an agent: on connecting, and on every change.
    #[serde(rename = "change")]
    Trace(OperatorTrace),
    /// From the operator to an agent.
    Task(Box<StoreTask>),
    /// From the operator to the primary of this epoch. The source is not part of the settings: a pod with outdated
    /// settings could follow it after the cut-over, and lose all that was written since.
    Follow {
        epoch: u64,
        source: Box<Source>,
    },
    /// From an agent to the operator: a line of its log that is in a trace.
    Log(String),
    /// From agent to agent, during a slot migration.
    #[serde(rename = "ask")]
    MigrationRequest(MigrationRequest),
    /// The reply to such a request, with the error if it failed.
    #[serde(rename = "answer")]
    MigrationResponse(Option<String>),
}

/// The trace of the change that the operator is making, so that an agent can log its part in the same trace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OperatorTrace {
    /// `None` while no change is under way.
    pub traceparent: Option<String>,
    /// The failover that starts this epoch belongs to the same trace.
    pub epoch: Option<u64>,
}

/// The parts that most pods lack are boxed, since the operator keeps the last report of every pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentReport {
    /// The agent's [`VERSION`]. It is 0 for version 1, which does not send it.
    pub version: u32,
    pub status: AgentStatus,
    pub health: EngineHealth,
    #[serde(rename = "taken")]
    pub applied: AppliedConfig,
    /// By task ID.
    pub tasks: BTreeMap<String, TaskState>,
    /// The pod's volume had data, so the pod did not restore the backup.
    pub kept_volume: bool,
    #[serde(rename = "following")]
    pub source: Option<Box<SourceStatus>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standby: Option<Box<StandbyReport>>,
    /// With shards, once the engine has loaded its data.
    pub node: Option<Box<NodeReport>>,
    /// The trace of a failover or restart that the operator did not plan, until this agent's part in it is over.
    pub traceparent: Option<String>,
}

/// The result of applying settings to the engine. Each map goes from a refused name to the engine's error.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AppliedConfig {
    /// The [`Settings::live_revision`] that was applied.
    pub live_revision: String,
    pub refused_settings: BTreeMap<String, String>,
    pub refused_users: BTreeMap<String, String>,
    pub refused_tls: Option<String>,
    /// Refused settings that the engine reads only at its start. It runs without them.
    pub refused_at_start: BTreeMap<String, String>,
}

/// What an agent can apply without a restart. The pod's mounted Secret has a copy, for a start with no operator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// The pods that the cluster should have, in order.
    pub pods: Vec<String>,
    pub fence_ms: u64,
    pub hang_ms: u64,
    /// The SHA-256 of each password of the user `default`, in hex.
    pub password_hashes: Vec<String>,
    /// The rules that restrict the user `default`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub default_rules: String,
    /// That user needs no password.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub anonymous: bool,
    pub users: Vec<AclUser>,
    /// The engine settings that `CONFIG SET` can change.
    pub config: BTreeMap<String, String>,
    pub tls: Option<TlsSettings>,
    /// Changes with the users, `config` and `tls`, and with each later one that affects the engine.
    pub live_revision: String,
    /// The revision that pods should have.
    pub revision: String,
    /// If `None`, the Sentinel ports refuse every command.
    pub sentinel: Option<SentinelSettings>,
    pub logs: LogFields,
    /// Until the cluster has had a primary, an engine starts only from a restored backup or from its volume's data.
    pub restoring: bool,
    /// The primary takes no writes, and replicates from the external source that the operator sends it.
    pub following: bool,
    /// The shards that `following` no longer applies to, while the cut-over of the others is blocked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cut_over_shards: Vec<u32>,
    /// When `following` ends, the primary takes writes even if it cannot get the source's last ones.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force_cut_over: bool,
    /// The number of shards in the spec. An agent starts no slot migration that was planned for another number.
    pub shards: Option<u32>,
    /// The bus takes only the cache's internal certificate. It stays open while an engine of version 1's agent leads a shard.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed_bus: bool,
    /// A cluster without shards is becoming shard 0. Some of its pods may be in cluster mode, and others not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub converting: bool,
    /// The write Service still leads to the primary of a converted cluster, for clients that know no cluster mode.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub plain_clients: bool,
    /// If `None`, no client from outside the Kubernetes cluster is served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<ExternalSettings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standby: Option<StandbySettings>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AclUser {
    pub name: String,
    pub password_hashes: Vec<String>,
    pub rules: String,
}

/// The settings for the engine's TLS port. Certificates and keys are PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TlsSettings {
    pub certificate: String,
    pub key: String,
    /// The CAs to trust. They include the cluster's internal certificate, which replicas present as clients.
    pub authorities: String,
    pub require_client_certificate: bool,
    /// The plaintext port is open too.
    pub plaintext: bool,
    /// Replicas connect to the TLS port.
    pub replication: bool,
}

/// The fields that identify an agent's log lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LogFields {
    pub env: String,
    pub cluster_id: String,
    pub namespace: String,
    pub resource: String,
    pub resource_uid: String,
}

impl Settings {
    /// The two names of the engine setting that refuses writes while replicas are missing.
    pub const MIN_REPLICAS: [&str; 2] = ["min-replicas-to-write", "min-slaves-to-write"];

    /// Whether the primary of this shard, or of a cluster without shards, takes no writes.
    pub fn follows_source(&self, shard: Option<u32>) -> bool {
        self.following && shard.is_none_or(|index| !self.cut_over_shards.contains(&index))
    }

    /// The port on which engines connect to each other.
    pub fn engine_port(&self) -> u16 {
        if self.tls.as_ref().is_some_and(|tls| tls.replication) { REDIS_TLS_PORT } else { REDIS_PORT }
    }

    /// The port on which the engines of a sharded cluster connect to each other.
    pub fn peer_port(&self) -> u16 {
        if self.closed_bus { PEER_PORT } else { self.engine_port() }
    }

    /// The engines' `cluster-node-timeout`. A primary that has not heard from most others for this long stops serving, so
    /// their replacement must come first.
    pub fn node_timeout_ms(&self) -> u64 {
        (self.fence_ms * 5).max(15_000)
    }

    /// Whether an agent may use these settings. A Secret can be edited by hand, and a timeout of zero would kill every
    /// engine.
    pub fn is_valid(&self) -> bool {
        !self.pods.is_empty()
            && !self.password_hashes.is_empty()
            && (1000..=3_600_000).contains(&self.fence_ms)
            && self.hang_ms >= 1000
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SentinelSettings {
    pub master_name: String,
    pub allow_anonymous: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SettingsUpdate {
    pub settings: Settings,
    /// The address of each pod. DNS has the same, but its answers may be outdated.
    pub addresses: BTreeMap<String, IpAddr>,
    /// For a standby with shards.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<ShardRoute>,
    /// The trace of the reconcile that last changed any of these.
    pub traceparent: Option<String>,
}

/// Each command names the epoch or counter that it is meant for, so that a late one does nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AgentCommand {
    Handover {
        epoch: u64,
        to: String,
    },
    /// Takes effect only while the pod's data is at the position that the user was shown.
    Force {
        epoch: u64,
        position: Option<Position>,
    },
    Vacant {
        counter: u64,
        pods: Vec<String>,
    },
    Shard(ShardCommand),
}
