//! The inputs and actions of a [`ShardMachine`](super::ShardMachine).

use std::{fmt, net::IpAddr};

use super::role::ClusterOp;
use crate::{
    failover::ShardRequest,
    health::MemoryUsage,
    shards::{ClusterView, MigrationMethod, Ownership, ShardCommand, SlotMigration},
    standby::StandbyRecord,
};

/// What cluster mode adds to a sample of the engine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShardSample {
    pub view: ClusterView,
    /// `cluster_state` is `ok`.
    pub cluster_ok: bool,
    pub ports_open: bool,
    pub method: MigrationMethod,
    pub link_up: bool,
    pub offset: u64,
    pub has_keys: bool,
    pub memory: MemoryUsage,
}

/// What the failover protocol knows about this pod's shard.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupState {
    /// Set while this pod is the established primary.
    pub epoch: Option<u64>,
    pub has_holder: bool,
    pub ownership: Option<Ownership>,
    /// The replicas that may take over from this pod.
    pub replicas: Vec<IpAddr>,
    pub standby: Option<StandbyRecord>,
}

/// A pod runs one at a time, and only as a primary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Task {
    Export(SlotMigration),
    Import(SlotMigration),
    /// Delete the keys of the slots that other shards own.
    Purge,
}

#[derive(Clone, Debug)]
pub enum ShardInput {
    /// The number of shards that the cluster should have.
    Shards(Option<u32>),
    Group(GroupState),
    Sample(Box<ShardSample>),
    /// The engine has exited, or is loading.
    NoEngine,
    Command(ShardCommand),
    /// Another shard's primary wants to move slots here.
    ImportRequested(SlotMigration),
    TaskFinished(Result<(), String>),
    /// Every [`ShardAction::ReadTarget`] gets one of these. It is `None` unless the Lease could be read, and is trusted.
    TargetRead(Option<Ownership>),
    Terminate,
}

/// The agent carries these out in order.
#[derive(Clone, Debug)]
pub enum ShardAction {
    Apply(Vec<ClusterOp>),
    Request(ShardRequest),
    Start(Task),
    /// Let the running task end at its next step.
    Stop,
    /// A consistent read of this shard's Lease.
    ReadTarget(u32),
    Log(ShardEvent),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShardEvent {
    Command(ShardCommand),
    TaskFailed(String),
    /// Whether the slots of an interrupted move stay with this shard.
    Settled {
        kept: bool,
    },
}

impl fmt::Display for ShardEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(command) => command.fmt(f),
            Self::TaskFailed(_) => write!(f, "a move of slots has failed"),
            Self::Settled { kept: true } => write!(f, "serving the slots again: the target has not taken them"),
            Self::Settled { kept: false } => write!(f, "giving up the slots: the target has them"),
        }
    }
}
