//! The message that agents send each other. Each carries the sender's whole state, so losing one does no harm.

use std::{fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::Dataset;
use crate::record::{LeaseRecord, Member};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    /// The run ID is empty while the sender has no engine.
    pub from: Member,
    pub address: IpAddr,
    pub boot: u64,
    /// Increases with each heartbeat of one `boot`. Replicas acknowledge a primary's heartbeat by this number.
    pub serial: u64,
    pub version: EngineVersion,
    #[serde(rename = "view")]
    pub lease: Option<LeaseView>,
    #[serde(rename = "stance")]
    pub role: AnnouncedRole,
    pub data: Dataset,
    pub has_keys: bool,
    #[serde(rename = "leaving")]
    pub terminating: bool,
    pub reaches_api: bool,
    pub ack: Option<Ack>,
    /// The sender has timed out on the holder, and will never again acknowledge a record with this counter or a lower
    /// one.
    pub vote: Option<u64>,
    /// If `vote` also covers earlier agent processes of this pod: the `boot` of the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_boot: Option<u64>,
    /// The sender has stalled lately, and asks for this much more time before it is taken for dead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_wait_ms: Option<u16>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disk_full: bool,
    /// The sender has just stalled, or its engine has not answered lately. So that engine may have ended unnoticed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub engine_in_doubt: bool,
    #[serde(rename = "ending")]
    pub stop_notice: Option<StopNotice>,
}

/// The newest record that a node knows, with the Lease's UID and resource version for a compare-and-swap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseView {
    pub record: LeaseRecord,
    pub uid: String,
    pub resource_version: String,
    /// The Lease no longer holds the record: it was recreated, edited or restored from a backup.
    pub lost: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AnnouncedRole {
    /// A replica, or a node that is changing its role.
    Idle,
    /// The node has no primary, and its engine is detached, so its offset no longer changes.
    Electing,
    /// The node holds the Lease, but has not been promoted yet.
    Preparing,
    /// The node is the primary. Replicas acknowledge only these heartbeats.
    Serving {
        #[serde(rename = "base")]
        base_offset: u64,
        #[serde(rename = "drain")]
        handover: Option<HandoverTarget>,
    },
}

/// The primary has paused writes at `offset`, and waits for the pod with the UID `to` to reach it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandoverTarget {
    pub to: String,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    pub epoch: u64,
    pub round: u64,
}

/// States that this engine process will never again take a write in this epoch. That stays true, so any node may relay
/// it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopNotice {
    pub epoch: u64,
    #[serde(rename = "run")]
    pub run_id: String,
    /// After a handover: the UID of the pod that has every write.
    #[serde(rename = "nominee")]
    pub successor: Option<String>,
}

impl StopNotice {
    pub fn applies_to(&self, record: &LeaseRecord) -> bool {
        self.epoch == record.epoch && record.holder.as_ref().is_some_and(|holder| holder.run_id == self.run_id)
    }
}

/// Patch releases share a data format, so they are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EngineVersion {
    pub major: u32,
    pub minor: u32,
}

impl EngineVersion {
    /// Reads the start of `9`, `9.1`, `9.1.0` or `7.4-alpine`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('-').next()?.split('.');
        let major = numbers.next()?.parse().ok()?;
        Some(Self { major, minor: numbers.next().map_or(Some(0), |minor| minor.parse().ok())? })
    }
}

impl fmt::Display for EngineVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl Heartbeat {
    pub(super) fn counter(&self) -> Option<u64> {
        self.lease.as_ref().map(|view| view.record.counter)
    }

    pub(super) fn votes_since_boot(&self) -> u64 {
        self.first_boot.unwrap_or(self.boot)
    }

    /// Whether to send this heartbeat now, without waiting for the next regular one.
    pub(super) fn is_urgent_after(&self, earlier: &Self) -> bool {
        // The offset changes with every write, so it is urgent only in an election, where it decides the winner.
        let data_changed = match (self.data, earlier.data) {
            (Dataset::Live(new), Dataset::Live(old)) if self.role != AnnouncedRole::Electing => new.epoch != old.epoch,
            (new, old) => new != old,
        };
        data_changed
            || self.from != earlier.from
            || self.counter() != earlier.counter()
            || self.role != earlier.role
            || (self.terminating, self.reaches_api, self.vote)
                != (earlier.terminating, earlier.reaches_api, earlier.vote)
            || self.stop_notice != earlier.stop_notice
    }
}
