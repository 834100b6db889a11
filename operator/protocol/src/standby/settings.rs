//! What the operator tells the agents about `spec.standby`.

use serde::{Deserialize, Serialize};

use super::StandbyRole;
use crate::wire::Settings;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StandbySettings {
    /// The role in the spec.
    pub wants_source: bool,
    /// The role and the term of a group whose Lease has none: a new group, or one whose Lease was lost.
    pub initial: (StandbyRole, u64),
    /// The peer's host and port.
    pub peer: Option<(String, u16)>,
    pub certificate: Option<LinkCertificate>,
    /// Each group that is in an earlier term becomes the source in this one, whatever it lacks.
    pub forced_term: Option<u64>,
    /// The data IDs that may replace this cache's data.
    pub accepted: Vec<String>,
    /// The numbers of the shards that exist.
    pub shards: Vec<u32>,
}

/// All but `name` are PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LinkCertificate {
    pub certificate: String,
    pub key: String,
    pub authorities: String,
    /// The DNS name that the peer's certificate must have too, since a CA may sign for others.
    pub name: String,
}

/// The part of the settings that one group's decisions depend on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StandbyConfig {
    pub wants_source: bool,
    pub initial: (StandbyRole, u64),
    pub has_peer: bool,
    pub forced_term: Option<u64>,
    pub accepted: Vec<String>,
    pub shards: Vec<u32>,
    /// 0 without shards.
    pub shard: u32,
    pub engine: String,
    /// `min-replicas-to-write` is set, and would count a standby that replicated from the primary.
    pub counts_replicas: bool,
}

impl StandbyConfig {
    pub fn new(settings: &Settings, shard: Option<u32>, engine: &str) -> Option<Self> {
        let standby = settings.standby.as_ref()?;
        let is_minimum = |(name, value): (&String, &String)| Settings::MIN_REPLICAS.contains(&&**name) && value != "0";
        Some(Self {
            wants_source: standby.wants_source,
            initial: standby.initial,
            has_peer: standby.peer.is_some() && standby.certificate.is_some(),
            forced_term: standby.forced_term,
            accepted: standby.accepted.clone(),
            shards: standby.shards.clone(),
            shard: shard.unwrap_or(0),
            engine: engine.into(),
            counts_replicas: settings.config.iter().any(is_minimum),
        })
    }
}
