//! The inputs and actions of a `ShardMachine`.

use std::{fmt, time::Duration};

use crate::{
    failover::EngineVersion,
    shards::{
        command::{FailoverMode, ShardCommand, SlotMigration},
        report::{MemoryUsage, MigrationMethod},
        view::{ClusterNode, ClusterView},
    },
    wire::Settings,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardConfig {
    /// The engine's `cluster-node-timeout`.
    pub node_timeout: Duration,
    /// An engine that does not answer for this long is killed.
    pub hang_timeout: Duration,
    /// The number of shards that the cluster should have.
    pub shards: Option<u32>,
    /// Whether this pod's shard should have other pods.
    pub expects_replicas: bool,
}

impl ShardConfig {
    pub fn new(settings: &Settings, pod: &str) -> Self {
        // A pod's name is that of its shard's StatefulSet, then a dash and an ordinal.
        fn stateful_set(pod: &str) -> Option<&str> {
            pod.rsplit_once('-').map(|(name, _)| name)
        }
        Self {
            node_timeout: Duration::from_millis(settings.node_timeout_ms()),
            hang_timeout: Duration::from_millis(settings.hang_ms),
            shards: settings.shards,
            expects_replicas: settings.pods.iter().any(|it| it != pod && stateful_set(it) == stateful_set(pod)),
        }
    }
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
    pub memory: MemoryUsage,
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
            Self::Terminating => write!(f, "received SIGTERM"),
            Self::NoSuccessor => write!(f, "stepping down with no successor: the pod must stop"),
        }
    }
}
