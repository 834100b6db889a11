//! What goes into a [`Node`](super::Node), and what comes out.

use std::{net::IpAddr, time::Duration};

use super::{EngineVersion, FailoverEvent, Heartbeat, Position, Time};
use crate::{record::Record, wire::Settings};

/// Who a node is. It does not change while the agent runs.
#[derive(Clone, Debug)]
pub struct AgentIdentity {
    pub pod: String,
    pub uid: String,
    pub address: IpAddr,
    /// Tells this run of the agent from earlier ones in the same pod.
    pub boot: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailoverConfig {
    /// The pods that the cluster should have, in order.
    pub pods: Vec<String>,
    pub fence: Duration,
    /// An engine that gives no answer for this long is killed.
    pub hang_timeout: Duration,
    /// This pod runs the engine that the user wants, so it follows a newer primary too: a downgrade is under way.
    pub follow_newer: bool,
}

impl FailoverConfig {
    pub fn new(settings: &Settings, pod_revision: &str) -> Self {
        Self {
            pods: settings.pods.clone(),
            fence: Duration::from_millis(settings.fence_ms),
            hang_timeout: Duration::from_millis(settings.hang_ms),
            follow_newer: pod_revision == settings.revision,
        }
    }
}

#[derive(Clone, Debug)]
pub enum FailoverInput {
    /// The time that [`Node::wake_at`](super::Node::wake_at) asked for has come.
    Tick,
    Heartbeat(Box<Heartbeat>),
    Sample(EngineSample),
    /// The engine answered that a script is running.
    EngineBusy,
    EngineExited,
    /// A call ended. Every [`FailoverAction::Read`] and [`FailoverAction::Swap`] gets exactly one.
    LeaseResponse(LeaseRequest, LeaseResponse),
    Config(FailoverConfig),
    /// The operator asks the primary of this epoch to hand over.
    Handover {
        epoch: u64,
        to: String,
    },
    /// A user asks this pod to end this epoch, whatever is lost.
    Force {
        epoch: u64,
    },
    /// While the record has this counter, these pods neither run nor have a volume.
    Vacant {
        counter: u64,
        pods: Vec<String>,
    },
    /// The pod is being stopped, and must be done by then.
    Terminate {
        deadline: Time,
    },
}

/// To be carried out in order.
#[derive(Clone, Debug)]
pub enum FailoverAction {
    /// Arm the kernel timer that kills agent and engine at this time, or disarm it.
    SetFenceTimer(Option<Time>),
    /// Bring the engine into this mode, then sample it. A later order replaces one that has not begun.
    /// [`EngineMode::Primary`] waits until every earlier [`FailoverAction::Stamp`] is on disk.
    SetMode(ModeRequest),
    Sample,
    /// SIGKILL the engine, and start another. Orders that the old one had not begun are dropped.
    Kill,
    /// Store this position beside the data, if there is a volume.
    SavePosition(Position),
    /// Send to the peer at this address, or to all.
    Send(Option<IpAddr>, Box<Heartbeat>),
    /// A consistent read of the Lease.
    ReadLease(LeaseRequest),
    /// Replace the Lease's record, if its UID and resource version are still these.
    SwapLease(LeaseRequest, VersionedRecord),
    Log(FailoverEvent),
    /// Write the last stamp, stop the engine cleanly, and exit.
    Exit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ModeRequest {
    pub serial: u64,
    pub mode: EngineMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineMode {
    /// A replica of a dead address: it takes no writes and feeds no replica. Every engine starts so.
    #[default]
    Detached,
    /// A replica of the primary of `epoch`, which was promoted at the offset `base`.
    Follow {
        address: IpAddr,
        epoch: u64,
        base_offset: u64,
    },
    Primary {
        epoch: u64,
    },
    /// A primary whose writes wait. The pause must last at least twice the fence time, to outlast the fence.
    Paused {
        epoch: u64,
    },
}

/// What the engine said of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EngineSample {
    pub run_id: String,
    pub version: EngineVersion,
    /// The last order that it had carried out by then.
    pub request: ModeRequest,
    /// It is loading, or its volume does not yet hold what a full sync brought.
    pub loading: bool,
    pub link_up: bool,
    /// The replication ID.
    pub replication_id: String,
    pub offset: u64,
    pub has_keys: bool,
    /// The stamp of the files that this run started from.
    pub loaded_position: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseRequest {
    pub started: Time,
    pub is_swap: bool,
    /// After this long, the shell answers [`LeaseResponse::Failed`].
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionedRecord {
    pub uid: String,
    pub resource_version: String,
    pub record: Record,
}

#[derive(Clone, Debug)]
pub enum LeaseResponse {
    /// The Lease as it was at some instant of the call.
    Found(Box<VersionedRecord>),
    Conflict,
    /// There is no Lease, or this pod has no right to it.
    Gone,
    /// Nothing is known. A swap may have landed, or may land yet.
    Failed,
}
