//! What background tasks send to the event loop. All share one queue, so events are handled in the order of arrival.

use larder_link::Link;
use larder_protocol::{
    backup_tasks::TaskInput,
    bootstrap::source::SourceInput,
    failover::{EngineSample, FailoverInput},
    health::EngineHealth,
    shards::{
        SlotMigration,
        agent::{ShardInput, ShardSample},
    },
    wire::{AppliedConfig, OperatorTrace, PodRef, SettingsUpdate},
};
use tokio::sync::mpsc;

pub enum AgentEvent {
    Settings(Box<SettingsUpdate>),
    Trace(OperatorTrace),
    Task(TaskInput),
    Source(SourceInput),
    /// From the driver of the engine process with this number.
    Engine(u64, EngineEvent),
    /// This peer has sent a heartbeat, which follows as the next event.
    PeerHeard(PodRef),
    Failover(FailoverInput),
    Shard(ShardInput),
    /// Another shard's primary wants to move slots here.
    Import(Box<ImportRequest>),
}

pub struct ImportRequest {
    /// The source waits for the answer on this.
    pub link: Link,
    pub migration: SlotMigration,
    pub password: String,
}

pub enum EngineEvent {
    Sample(EngineSample),
    /// Comes just before a sample, unless the engine is loading.
    ShardSample(Box<ShardSample>),
    /// The engine replied `BUSY`: a script is running.
    Busy,
    ConfigApplied(AppliedConfig),
    Health(EngineHealth),
}

impl EngineEvent {
    /// `None` unless this is a sample.
    pub fn is_loading(&self) -> Option<bool> {
        match self {
            Self::Sample(sample) => Some(sample.loading),
            Self::ShardSample(_) | Self::Busy | Self::ConfigApplied(_) | Self::Health(_) => None,
        }
    }
}

pub type EventSender = mpsc::UnboundedSender<AgentEvent>;
