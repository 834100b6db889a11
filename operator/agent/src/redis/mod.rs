//! Runs Valkey or Redis. Without shards, [`shell`] is the I/O around the failover protocol's
//! [`Node`](larder_protocol::failover::Node). With them, [`shard`] takes its place.

mod agent;
mod args;
mod callers;
mod client;
mod clock;
mod engine;
mod lease;
mod memo;
mod mesh;
mod restore;
mod secrets;
mod sentinel;
mod shard;
mod shell;
mod source;
mod stamp;
mod tasks;
mod traces;

pub use args::{Args, Flavor};
pub use client::exec_client;
pub use engine::Snapshot;
use larder_protocol::{
    failover::Input,
    shards::Order,
    transfer::{Following, Source, Task},
    wire::{Briefing, Change, PodRef},
};
pub use restore::DOWNLOAD;
pub use shard::run as run_shard;
pub use shell::run;
use tokio::sync::mpsc;

/// What the agent's tasks tell its main loop.
enum Event {
    Input(Input),
    /// From the task that drives the engine with this number.
    Engine(u64, engine::News),
    Briefing(Box<Briefing>),
    Change(Change),
    /// Another agent has greeted this one.
    Met(PodRef),
    Task(Box<Task>),
    TaskEnded(String, tasks::Outcome),
    /// For the primary of this epoch.
    Follow(u64, Box<Source>),
    Following(Following),
    /// The cut-over need wait no longer.
    CaughtUp,
    /// This and the next two are for a sharded cluster.
    Order(Order),
    Obeyed,
    Moved(anyhow::Result<()>),
}

type Events = mpsc::UnboundedSender<Event>;
