//! `kubectl larder cli`. The client runs in the primary's pod, so no password leaves it.

use std::{ffi::OsString, io::IsTerminal, os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result};
use larder_api::names::CONTAINER;
use larder_protocol::launch::AGENT_PROGRAM;

use crate::{
    cache::{Cache, Name},
    target::Target,
};

#[derive(clap::Args)]
#[group(id = "client")]
pub struct Args {
    name: Name,
    /// For the client, after `--`: its flags, or a command to run
    arguments: Vec<OsString>,
}

pub async fn run(Args { name, arguments }: Args, target: &Target) -> Result<()> {
    let connection = target.connect().await?;
    let primary = Cache::find(&connection, &name).await?.require_primary()?;
    let is_interactive = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let mut kubectl = Command::new("kubectl");
    kubectl.args(target.for_kubectl()).args(["exec", "--stdin", "--namespace", &connection.namespace]);
    kubectl.args(is_interactive.then_some("--tty")).args(["--container", CONTAINER, &format!("pod/{primary}")]);
    Err(kubectl.args(["--", AGENT_PROGRAM, "cli", "--"]).args(arguments).exec()).context("cannot start kubectl")
}
