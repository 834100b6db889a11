//! The messages on the link between two peers, and the agents' report on it. Each is one line of JSON.
//!
//! The peers may run different releases, so a field is only ever added, with a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{SourceData, StandbyRecord, StandbyRole};
use crate::{
    failover::EngineVersion,
    shards::{Ownership, Slots},
};

/// Any pod takes a request, and passes it to the pod that it is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LinkRequest {
    /// For the groups with these numbers. It may be repeated.
    Status(Vec<u32>),
    Replicate(ReplicationRequest),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicationRequest {
    /// The feeder.
    pub pod: String,
    /// The feeder must have this data, as of this epoch or a later one.
    pub data: SourceData,
    /// That of the standby's engine.
    pub version: EngineVersion,
    /// The arguments of `PSYNC`.
    pub replication_id: String,
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LinkResponse {
    /// The first line of a connection, once the client's certificate is accepted.
    Welcome,
    Status(PeerView),
    /// The engine's reply to `PSYNC` follows, and then its stream. The client only sends a byte now and then, once its
    /// engine has loaded the data.
    Replicating,
    Refused(String),
}

/// By the number of the group. One whose Lease's holder did not answer is left out.
pub type PeerView = BTreeMap<u32, GroupStatus>;

/// What the holder of a group's Lease tells the peer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupStatus {
    /// It says `Released` only once no pod of the group can acknowledge a write.
    pub record: StandbyRecord,
    pub wants_source: bool,
    /// `valkey` or `redis`.
    pub engine: String,
    pub version: EngineVersion,
    /// The numbers of all shards. Empty without shards.
    pub shards: Vec<u32>,
    pub epoch: u64,
    pub replication_id: String,
    pub offset: u64,
    /// The keys of all these slots come before `offset`.
    pub ownership: Option<Ownership>,
    pub feeder: Option<String>,
    /// From a standby.
    pub copy: Option<CopyStatus>,
}

impl GroupStatus {
    /// Whether this comes from a holder that has been replaced, and does not know it yet.
    pub fn is_older_than(&self, other: &Self) -> bool {
        self.record.data_id == other.record.data_id && self.record.term <= other.record.term && self.epoch < other.epoch
    }

    pub fn slots(&self) -> Slots {
        self.ownership.as_ref().map(|ownership| ownership.slots.clone()).unwrap_or_default()
    }
}

/// How a standby's group is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CopyStatus {
    pub state: CopyState,
    /// Absent until this pod has been in sync.
    pub lag: Option<Lag>,
    /// Set while the link is not up: it has every write from before this time, in seconds since 1970.
    pub synced_at: Option<u64>,
    /// The engine has started from its files, and may not copy the source. Until it has, it refuses its own replicas.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refuses_replicas: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CopyState {
    /// The peer cannot be reached, has no primary, or is not the source.
    #[default]
    NoSource,
    /// The cause completes "the source …".
    Incompatible(String),
    /// The source's data is not the data that was copied.
    OtherData,
    Copying,
    Streaming,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lag {
    pub seconds: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LinkFailure {
    Unreachable(String),
    /// This pod does not trust the peer's certificate.
    Untrusted(String),
    /// The peer does not accept this pod's.
    Refused(String),
}

/// From the holder of a group's Lease to the operator. No field changes while all is well.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StandbyReport {
    pub failure: Option<LinkFailure>,
    pub peer: Option<PeerReport>,
    /// That of this group if it is the standby, or else of the peer's.
    pub copy: Option<CopyStatus>,
    /// From a standby's shard: the slots that the source's shard has, if that is known.
    pub source_slots: Option<Slots>,
    /// Those of them whose keys have arrived.
    pub copied_slots: Slots,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PeerReport {
    pub role: StandbyRole,
    pub data_id: Option<String>,
    pub wants_source: bool,
    pub version: EngineVersion,
    pub shards: Vec<u32>,
}
