//! Runs Valkey or Redis: the I/O around the failover protocol's [`Node`](larder_protocol::failover::Node).

mod args;
mod callers;
mod clock;
mod engine;
mod lease;
mod memo;
mod mesh;
mod secrets;
mod sentinel;
mod shell;
mod stamp;
mod traces;

use std::{ffi::OsString, os::unix::process::CommandExt};

use anyhow::Context;
pub use args::{Args, Flavor};
use larder_protocol::{
    failover::Input,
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
}

type Events = mpsc::UnboundedSender<Event>;

/// Becomes the engine's own client, connected as the system user.
pub fn exec_client(flavor: Flavor, arguments: &[OsString]) -> anyhow::Result<()> {
    let (program, password) = (flavor.program("cli"), secrets::Secrets::read()?.operator_password);
    let mut client = std::process::Command::new(&program);
    client.arg("-s").arg(engine::socket_path()).args(["--user", engine::OPERATOR_USER]).args(arguments);
    Err(client.env("REDISCLI_AUTH", password).exec()).with_context(|| format!("cannot start {program}"))
}
