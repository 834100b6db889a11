//! The inputs and actions of a [`FailoverMachine`](super::FailoverMachine).

use std::{net::IpAddr, time::Duration};

use serde::{Deserialize, Serialize};

use super::{EngineVersion, FailoverEvent, Heartbeat, Position, ShardRequest, Time};
use crate::{
    gate::{GateEvent, GateRule},
    record::{LeaseRecord, in_same_group},
    shards::Ownership,
    standby::{LinkFailure, PeerView, StandbyConfig},
    wire::Settings,
};

/// Identifies a node. It does not change while the agent runs.
#[derive(Clone, Debug)]
pub struct AgentIdentity {
    pub pod: String,
    pub uid: String,
    pub address: IpAddr,
    /// Distinguishes this agent process from earlier ones in the same pod.
    pub boot: u64,
    pub has_volume: bool,
    /// Clients reach the engine only through the [gate](crate::gate).
    pub gated: bool,
    /// The engine is in cluster mode.
    pub sharded: bool,
    /// The shard's slots, as they were saved beside the data.
    pub saved_ownership: Option<Ownership>,
    /// What the earlier agent processes of this pod left.
    pub saved_vote: SavedVote,
    /// The time since 1970 at which this process's clock read zero. It only dates records.
    pub clock_origin: Duration,
}

/// A pod's last vote. It outlives the agent, so that a restarted pod can tell the primary that it has not voted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedVote {
    /// The first agent process whose votes this covers.
    pub since_boot: u64,
    pub counter: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailoverConfig {
    /// The pods that the group should have, in order.
    pub pods: Vec<String>,
    pub fence: Duration,
    /// An engine that gives no answer for this long is replaced, if another has the data.
    pub hang_timeout: Duration,
    /// Follow a primary with a newer engine too. Set if this pod matches the spec, so that a downgrade can proceed.
    pub follow_newer: bool,
    /// The cluster is loading a backup.
    pub restoring: bool,
    /// The group is becoming shard 0, and has pods in both modes.
    pub converting: bool,
    /// Clients of a shard come through the write Service, and may not understand a redirect.
    pub plain_clients: bool,
    pub standby: Option<StandbyConfig>,
}

impl FailoverConfig {
    pub fn new(settings: &Settings, pod: &str, pod_revision: &str, standby: Option<StandbyConfig>) -> Self {
        Self {
            pods: settings.pods.iter().filter(|other| in_same_group(other, pod)).cloned().collect(),
            fence: Duration::from_millis(settings.fence_ms),
            hang_timeout: Duration::from_millis(settings.hang_ms),
            follow_newer: pod_revision == settings.revision,
            restoring: settings.restoring,
            converting: settings.converting,
            plain_clients: settings.plain_clients,
            standby,
        }
    }
}

#[derive(Clone, Debug)]
pub enum FailoverInput {
    /// The time given by [`wake_at`](super::FailoverMachine::wake_at) has come.
    Tick,
    Heartbeat(Box<Heartbeat>),
    /// The connection from the agent in the pod with this UID has closed.
    PeerDisconnected(String),
    Sample(EngineSample),
    /// The engine replied `BUSY`: a script is running.
    EngineBusy,
    EngineExited,
    /// Follows `EngineExited` if the engine could not load the files on the volume.
    LoadFailed,
    /// The kernel timer has frozen the engine, and is no longer armed. This can also happen before its time.
    FenceTimerExpired,
    Gate(GateEvent),
    Shard(ShardRequest),
    /// The result of a poll of the peer in another Kubernetes cluster.
    PeerAnswer(Result<PeerView, LinkFailure>),
    /// Every [`FailoverAction::ReadLease`] and [`FailoverAction::SwapLease`] gets exactly one of these.
    LeaseResponse(LeaseRequest, LeaseResponse),
    Config(FailoverConfig),
    /// The operator asks the primary of this epoch to hand over.
    Handover {
        epoch: u64,
        to: String,
    },
    /// A user asks this pod to replace the primary of this epoch, even if that loses data. It takes effect only
    /// while the pod's data is at the position that the user was shown.
    Force {
        epoch: u64,
        position: Option<Position>,
    },
    /// The operator says that these pods neither run nor have a volume. It holds while the record has this counter.
    Vacant {
        counter: u64,
        pods: Vec<String>,
    },
    /// The pod got SIGTERM, and must have stepped down by the deadline.
    Terminate {
        deadline: Time,
    },
}

/// The agent carries these out in order.
#[derive(Clone, Debug)]
pub enum FailoverAction {
    /// It must be in force before the next action begins.
    SetGate(GateRule),
    /// Arm the kernel timer that freezes the engine at this time, or disarm it.
    SetFenceTimer(Option<Time>),
    /// SIGSTOP the engine.
    Freeze,
    /// SIGCONT the engine, unless the kernel timer has expired by then.
    Resume,
    /// Put the engine into this mode, then sample it. A later request replaces one that has not begun.
    /// [`EngineMode::Primary`] waits until every earlier [`FailoverAction::SavePosition`] is on disk.
    SetMode(ModeRequest),
    Sample,
    /// SIGKILL the engine, and start another. Mode requests that the old one had not begun are dropped.
    Kill,
    /// Move the files that cannot be loaded out of the engine's way, and start an empty one.
    SetFilesAside,
    /// Start or stop keeping a [`LocalCopy`] of this engine's data.
    SetLocalCopy(bool),
    /// Store this position beside the data, if that is on a volume or in a local copy.
    SavePosition(Position),
    SaveVote(SavedVote),
    /// Send to the peer at this address, or to all.
    Send(Option<IpAddr>, Box<Heartbeat>),
    /// A consistent read of the Lease.
    ReadLease(LeaseRequest),
    /// Compare-and-swap: replace the Lease's record if its UID and resource version are still these.
    SwapLease(LeaseRequest, Box<VersionedRecord>),
    Log(FailoverEvent),
    /// Stop the engine, cleanly unless it is frozen. Then finish saving its position, and exit.
    Exit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ModeRequest {
    pub serial: u64,
    pub mode: EngineMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineMode {
    /// It takes no writes, replicates from nobody, and gets no new replica. Every engine starts so.
    #[default]
    Detached,
    /// A replica of the primary of `epoch`, which was promoted at `base_offset`.
    Follow {
        address: IpAddr,
        epoch: u64,
        base_offset: u64,
    },
    Primary {
        epoch: u64,
    },
    /// A primary with writes paused, for [`PAUSE_TIME`](super::PAUSE_TIME).
    Paused {
        epoch: u64,
    },
}

impl EngineMode {
    /// Whether or not writes are paused.
    pub fn is_primary(self) -> bool {
        matches!(self, Self::Primary { .. } | Self::Paused { .. })
    }
}

/// The engine's state, from `INFO`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EngineSample {
    pub run_id: String,
    pub version: EngineVersion,
    /// The last mode request that had taken effect when the sample was taken.
    pub request: ModeRequest,
    /// The engine is loading, or the data of a full sync is not on its volume yet.
    pub loading: bool,
    pub is_primary: bool,
    pub link_up: bool,
    pub replication_id: String,
    pub offset: u64,
    pub has_keys: bool,
    /// A replica frees its replication backlog when it begins to load a full sync, and gets one when that succeeds.
    pub has_backlog: bool,
    /// The saved position of the files that this process started from.
    pub loaded_position: Option<Position>,
    pub local_copy: LocalCopy,
    /// The volume has no room, or the engine cannot write to it.
    pub disk_full: bool,
    /// In cluster mode: gossip has taken the role or some slots from an engine that was promoted.
    pub demoted: bool,
    /// In cluster mode: only a new process could follow a holder that is not a primary of its cluster.
    pub needs_restart: bool,
}

/// The state of the append-only file that a pod without a volume keeps on its own disk after a crash in its group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LocalCopy {
    #[default]
    Off,
    /// Clients are kept from the engine meanwhile.
    Saving,
    Saved,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseRequest {
    pub started: Time,
    pub is_swap: bool,
    /// After this long, the agent responds with [`LeaseResponse::Failed`].
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionedRecord {
    pub uid: String,
    pub resource_version: String,
    pub record: LeaseRecord,
    /// Someone other than Larder wrote the record, as a restore from a backup does.
    pub is_foreign: bool,
}

impl VersionedRecord {
    /// Whether the Lease was recreated, edited or restored from a backup.
    pub fn is_lost(&self) -> bool {
        let is_blank = self.record.holder.is_none() && !self.record.fresh;
        is_blank || self.is_foreign || self.record.lease_uid.as_ref().is_some_and(|written_to| *written_to != self.uid)
    }
}

#[derive(Clone, Debug)]
pub enum LeaseResponse {
    /// The Lease as it was at some instant during the request.
    Found(Box<VersionedRecord>),
    Conflict,
    /// There is no Lease, or this pod is not allowed to access it.
    Gone,
    /// The outcome is unknown. A swap may have been applied, or may still be.
    Failed,
}
