//! Runs Valkey or Redis: the I/O around the failover protocol's [`Node`](larder_protocol::failover::Node).

mod args;
mod callers;
mod clock;
mod engine;
mod lease;
mod memo;
mod mesh;
mod restore;
mod secrets;
mod sentinel;
mod shell;
mod source;
mod stamp;
mod tasks;
mod traces;

use std::{ffi::OsString, os::unix::process::CommandExt};

use anyhow::Context;
pub use args::{Args, Flavor};
pub use engine::Snapshot;
use larder_protocol::{
    failover::Input,
    transfer::{Following, Source, Task},
    wire::{Briefing, Change, PodRef},
};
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
}

type Events = mpsc::UnboundedSender<Event>;

/// Becomes the engine's own client, connected as the system user.
pub fn exec_client(flavor: Flavor, arguments: &[OsString]) -> anyhow::Result<()> {
    let (program, password) = (flavor.program("cli"), secrets::Secrets::read()?.operator_password);
    let mut client = std::process::Command::new(&program);
    client.arg("-s").arg(engine::socket_path()).args(["--user", engine::OPERATOR_USER]).args(arguments);
    Err(client.env("REDISCLI_AUTH", password).exec()).with_context(|| format!("cannot start {program}"))
}
