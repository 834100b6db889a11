//! The inputs and actions of a `ShardMachine`.

use std::{fmt, time::Duration};

use crate::{
    failover::EngineVersion,
    health::MemoryUsage,
    shards::{
        command::{FailoverMode, ShardCommand, SlotMigration},
        report::MigrationMethod,
        view::{ClusterNode, ClusterView},
    },
    wire::{AgentReport, Settings},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardConfig {
    /// The engine's `cluster-node-timeout`.
    pub node_timeout: Duration,
    /// An engine that does not answer for this long is killed, if another has the data.
    pub hang_timeout: Duration,
    /// The number of shards that the cluster should have.
    pub shards: Option<u32>,
    /// Whether this pod's shard should have other pods.
    pub expects_replicas: bool,
    pub has_volume: bool,
}

impl ShardConfig {
    pub fn new(settings: &Settings, pod: &str, has_volume: bool) -> Self {
        Self {
            node_timeout: Duration::from_millis(settings.node_timeout_ms()),
            hang_timeout: Duration::from_millis(settings.hang_ms),
            shards: settings.shards,
            expects_replicas: settings.pods.iter().any(|it| is_sibling(it, pod)),
            has_volume,
        }
    }
}

/// Whether these are two pods of one shard. A pod's name is that of its shard's StatefulSet, a dash and an ordinal.
pub fn is_sibling(one: &str, other: &str) -> bool {
    let [a, b] = [one, other].map(|pod| pod.rsplit_once('-').map(|(stateful_set, _)| stateful_set));
    one != other && a == b
}

/// The engine's replies to `CLUSTER NODES`, `CLUSTER INFO` and `INFO`, asked in that order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShardSample {
    /// Some engines refuse `CLUSTER NODES` while they load.
    pub view: Option<ClusterView>,
    /// `cluster_state` is `ok`.
    pub cluster_ok: bool,
    pub ports_open: bool,
    pub version: EngineVersion,
    pub method: MigrationMethod,
    pub loading: bool,
    /// The role according to `INFO`.
    pub is_primary: bool,
    pub link_up: bool,
    pub offset: u64,
    pub has_keys: bool,
    /// A replica has finished its full sync, and is attached.
    pub has_replica: bool,
    pub memory: MemoryUsage,
    pub disk_full: bool,
}

#[derive(Clone, Debug)]
pub enum ShardInput {
    /// The time given by `ShardMachine::wake_at` has come.
    Tick,
    Config(ShardConfig),
    OperatorConnected(bool),
    /// An engine process is about to start.
    EngineStarting {
        /// The `nodes.conf` that the previous process left.
        saved_view: Option<ClusterView>,
        /// The volume holds this node's own data, as opposed to nothing or a downloaded backup.
        has_data: bool,
    },
    Sample(Box<ShardSample>),
    /// The engine replied `BUSY`: a script is running.
    EngineBusy,
    EngineExited,
    /// Follows `EngineExited` if the engine could not load the files on the volume.
    LoadFailed,
    /// An answer to [`ShardAction::AskSiblings`].
    SiblingReport(Box<AgentReport>),
    /// From the operator, or from a primary that wants this replica as its successor.
    Command(ShardCommand),
    /// The agent has run a command or a migration request, so the engine's view may have changed.
    CommandFinished,
    MigrationFinished(Result<(), String>),
    /// A [`ShardAction::FindSuccessor`] has ended. `asked` tells whether a replica was asked to take over.
    SearchFinished {
        mode: FailoverMode,
        asked: bool,
    },
    /// The pod got SIGTERM, and may spend `limit` on handing over.
    Terminate {
        limit: Duration,
    },
}

/// The agent carries these out in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShardAction {
    Sample,
    OpenPorts,
    /// SIGKILL the engine. The supervisor starts another.
    Kill,
    /// Get a report from each other pod of this shard.
    AskSiblings,
    /// Move the files that cannot be loaded out of the engine's way, and start an empty one.
    SetFilesAside,
    /// Delete `nodes.conf`, so that the next engine process gets a new node ID.
    DropNodeId,
    /// Queue a command. When its turn comes, `plan_command` says what to send to the engine.
    Run(ShardCommand),
    /// Look for keys in slots that other nodes own, and set those slots to importing.
    ReopenStraySlots,
    /// Run a `MigrationMachine`.
    StartMigration(SlotMigration),
    /// Let the running migration end as soon as no slot is half moved.
    StopMigration,
    /// Drop the running migration at once.
    AbortMigration,
    /// Ask the best replica of `view.me` to replace it.
    FindSuccessor {
        view: ClusterView,
        mode: FailoverMode,
    },
    /// Log what follows in the trace of this primary's replacement.
    BeginTrace(ClusterNode),
    EndTrace,
    Log(ShardEvent),
    /// Stop the engine cleanly, and exit.
    Exit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShardEvent {
    OpeningPorts { id: String },
    Promoted { epoch: u64 },
    InSync { primary: String },
    MigrationFailed(String),
    KilledForHanging,
    FilesSetAside,
    Terminating,
    NoSuccessor,
}

impl fmt::Display for ShardEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OpeningPorts { id } => ShardCommand::OpenPorts(id.clone()).fmt(f),
            Self::Promoted { epoch } => write!(f, "promoted to primary of epoch {epoch}"),
            Self::InSync { primary } => write!(f, "in sync with the primary {primary:.8}"),
            Self::MigrationFailed(_) => write!(f, "a slot migration has failed"),
            Self::KilledForHanging => write!(f, "killed the engine: it did not answer within failover.hangSeconds"),
            Self::FilesSetAside => write!(f, "set the damaged files aside, to copy the primary's data instead"),
            Self::Terminating => write!(f, "received SIGTERM"),
            Self::NoSuccessor => write!(f, "stepping down with no successor: the pod must stop"),
        }
    }
}
