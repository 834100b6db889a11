//! `kubectl larder cli`. The client runs in the primary's pod, so the password never leaves the pod.

use std::{ffi::OsString, io::IsTerminal, os::unix::process::CommandExt, process::Command};

use anyhow::{Context, Result};
use larder_api::names::CONTAINER;
use larder_protocol::launch::AGENT_PROGRAM;

use crate::{
    cache::{Cache, CacheName},
    kube_flags::KubeFlags,
};

#[derive(clap::Args)]
pub struct EngineCliArgs {
    /// The name of the RedisCluster
    name: CacheName,
    /// Flags or a command for the client, after `--`. Without a command, the client is interactive
    arguments: Vec<OsString>,
}

pub async fn run(EngineCliArgs { name, arguments }: EngineCliArgs, flags: &KubeFlags) -> Result<()> {
    let connection = flags.connect().await?;
    let primary = Cache::find(&connection, &name).await?.require_primary()?;
    let is_interactive = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let mut kubectl = Command::new("kubectl");
    kubectl.args(flags.for_kubectl()).args(["exec", "--stdin", "--namespace", &connection.namespace]);
    kubectl.args(is_interactive.then_some("--tty")).args(["--container", CONTAINER, &format!("pod/{primary}")]);
    Err(kubectl.args(["--", AGENT_PROGRAM, "cli", "--"]).args(arguments).exec())
        .context("cannot run kubectl; check that it is on PATH")
}
