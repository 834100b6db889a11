//! The messages between agents and the operator: one line of JSON each, inside mutual TLS.
//!
//! An operator speaks to agents of every earlier release. So a field is only ever added, with a default, and a
//! receiver skips a frame that it does not know.

use std::{collections::BTreeMap, net::IpAddr};

use serde::{Deserialize, Serialize};

use crate::{
    failover::{Heartbeat, Position, Status},
    launch::{REDIS_PORT, REDIS_TLS_PORT},
    shards::{Ask, Node, Order},
    transfer::{Following, Progress, Source, Task},
};

/// Raised when an agent learns something that the operator must ask before relying on.
pub const VERSION: u32 = 1;

/// The longest frame, in bytes.
pub const MAX_FRAME: usize = 256 * 1024;

/// The first frame in each direction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    /// Absent from the operator's.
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
    Report(Box<Report>),
    /// From the operator to an agent: on connecting, and on every change.
    Briefing(Box<Briefing>),
    /// From the operator to an agent.
    Command(Command),
    /// From the operator to an agent: on connecting, and on every change.
    Change(Change),
    /// From the operator to an agent.
    Task(Box<Task>),
    /// From the operator to the primary of this epoch. No setting names the source: a pod with outdated settings
    /// could then follow it after the cut-over, and lose all that was written since.
    Follow {
        epoch: u64,
        source: Box<Source>,
    },
    /// From an agent to the operator: a line of its log that is in a trace.
    Log(String),
    /// From agent to agent, in a move of slots.
    Ask(Ask),
    /// With the cause, if it was refused.
    Answer(Option<String>),
}

/// The change that the operator is in the middle of, so that an agent can log its part in the same trace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Change {
    /// Absent while the cluster is at rest.
    pub traceparent: Option<String>,
    /// The start of this epoch is part of the change too.
    pub epoch: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub status: Status,
    pub taken: Taken,
    /// By their IDs.
    pub tasks: BTreeMap<String, Progress>,
    /// Its volume had data, so it was not restored.
    pub kept_volume: bool,
    pub following: Option<Following>,
    /// With shards, once the engine has loaded its data.
    pub node: Option<Node>,
    /// Of a change that began among the agents, until this one is through it.
    pub traceparent: Option<String>,
}

/// What the engine has made of its settings and users. Each refusal is in its own words, under the name concerned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taken {
    /// The [`Settings::live_revision`] that this is about.
    pub live_revision: String,
    pub refused_settings: BTreeMap<String, String>,
    pub refused_users: BTreeMap<String, String>,
    pub refused_tls: Option<String>,
    /// Of the settings that the pod was made with. The engine runs without them.
    pub refused_at_start: BTreeMap<String, String>,
}

/// What an agent can take without a restart. It is also in the pod's mounted Secret, for a start with no operator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// The pods that the cluster should have, in order.
    pub pods: Vec<String>,
    pub fence_ms: u64,
    pub hang_ms: u64,
    /// The SHA-256 of each password of the user `default`, in hex.
    pub password_hashes: Vec<String>,
    pub users: Vec<User>,
    /// The engine's settings that it takes while it runs.
    pub config: BTreeMap<String, String>,
    pub tls: Option<Tls>,
    /// Changes with the four fields above, and with `following` and `shards`.
    pub live_revision: String,
    /// The revision that pods should have.
    pub revision: String,
    /// Absent: Sentinel clients are turned away.
    pub sentinel: Option<Sentinel>,
    pub logs: Logs,
    /// Until the cluster has had a primary, an engine starts only from restored data, or from its volume's.
    pub restoring: bool,
    /// The primary takes no writes, and copies the source that the operator tells it of.
    pub following: bool,
    /// How many there should be. No move of slots that was planned for another number is begun.
    pub shards: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct User {
    pub name: String,
    pub password_hashes: Vec<String>,
    pub rules: String,
}

/// With this, the engine serves its TLS port. The texts are PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    pub certificate: String,
    pub key: String,
    /// The cluster's own certificate is among them: it is what a replica shows as a client.
    pub authorities: String,
    pub require_client_certificate: bool,
    /// The usual port is open too.
    pub plaintext: bool,
    /// Replicas dial the TLS port.
    pub replication: bool,
}

/// What an agent's log lines say of where they come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Logs {
    pub env: String,
    pub cluster_id: String,
    pub namespace: String,
    pub resource: String,
    pub resource_uid: String,
}

impl Settings {
    /// The one that engines dial each other at.
    pub fn engine_port(&self) -> u16 {
        if self.tls.as_ref().is_some_and(|tls| tls.replication) { REDIS_TLS_PORT } else { REDIS_PORT }
    }

    /// After so long with no answer, the engines of a sharded cluster take a node to have failed. They cannot tell a
    /// busy one from a dead one, so it is longer than the fence time.
    pub fn node_timeout_ms(&self) -> u64 {
        self.fence_ms * 5 / 2
    }

    /// Whether an agent may act on these. A Secret can be edited by hand, and a limit of zero would kill every engine.
    pub fn is_sound(&self) -> bool {
        !self.pods.is_empty()
            && !self.password_hashes.is_empty()
            && (1000..=3_600_000).contains(&self.fence_ms)
            && self.hang_ms >= 1000
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sentinel {
    pub master_name: String,
    pub allow_anonymous: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Briefing {
    pub settings: Settings,
    /// Where the cluster's pods are. DNS says the same, but caches its answers.
    pub addresses: BTreeMap<String, IpAddr>,
    /// Of the reconcile that last changed the rest.
    pub traceparent: Option<String>,
}

/// Each names the epoch or counter that it is meant for, so that a late one does nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    Handover {
        epoch: u64,
        to: String,
    },
    /// Only while the pod has the data that the user was told of.
    Force {
        epoch: u64,
        position: Option<Position>,
    },
    Vacant {
        counter: u64,
        pods: Vec<String>,
    },
    Shard(Order),
}
