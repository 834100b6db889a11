//! What background tasks send to the event loop. All share one queue, so events are handled in the order of arrival.

use larder_protocol::{
    backup_tasks::TaskInput,
    bootstrap::source::SourceInput,
    failover::{EngineSample, FailoverInput},
    health::EngineHealth,
    shards::agent::{ShardInput, ShardSample},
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
}

pub enum EngineEvent {
    Sample(EngineSample),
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
            Self::ShardSample(sample) => Some(sample.loading),
            Self::Busy | Self::ConfigApplied(_) | Self::Health(_) => None,
        }
    }
}

pub type EventSender = mpsc::UnboundedSender<AgentEvent>;
