//! What background tasks send to the event loop. All share one queue, so events are handled in the order of arrival.

use larder_protocol::{
    backup_tasks::TaskInput,
    bootstrap::source::SourceInput,
    failover::{EngineSample, FailoverInput},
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
}

pub type EventSender = mpsc::UnboundedSender<AgentEvent>;
