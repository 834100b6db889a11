//! `cargo xtask lab`

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use larder_lab::{DEFAULT_NAME, Lab, NAME_VARIABLE, Variant, require_root};

use crate::cluster::Cluster;
use crate::install;
use crate::programs::{PLUGIN, Programs, SourceTree};

#[derive(Args)]
pub struct Options {
    /// Which lab; several can run side by side
    #[arg(long, global = true, env = NAME_VARIABLE, default_value = DEFAULT_NAME)]
    name: String,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Start the lab, unless it is running
    Up {
        /// Give nodes, pods and Services IPv6 addresses only
        #[arg(long)]
        ipv6: bool,
        /// Run the oldest version of Kubernetes that Larder supports
        #[arg(long, conflicts_with = "ipv6")]
        oldest_kubernetes: bool,
    },
    /// Stop the lab and remove its state
    Down,
    /// Build the operator, and install or upgrade it from the chart
    Install(install::Options),
    /// Cut a node off from the network
    Cut {
        /// 1, 2 or 3
        node: u8,
    },
    /// Reconnect a node that was cut off
    Heal {
        /// 1, 2 or 3
        node: u8,
    },
    /// Run a command on the lab's network, with KUBECONFIG set and the clients on PATH
    Exec {
        /// Use this node's network instead of the control plane's
        #[arg(long)]
        node: Option<u8>,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
}

pub fn run(options: Options) -> Result<()> {
    let lab = Lab::named(&options.name)?;
    require_root()?;
    match options.action {
        Action::Up { ipv6: true, .. } => up(&lab, Variant::Ipv6),
        Action::Up { oldest_kubernetes: true, .. } => up(&lab, Variant::OldestKubernetes),
        Action::Up { .. } => up(&lab, Variant::Usual),
        Action::Down => lab.down(),
        Action::Install(options) => {
            lab.require_running()?;
            let programs = options.build()?;
            programs.add_plugin_to_path(&lab)?;
            install::install_programs(&Cluster::Lab(lab), &programs, &options)
        }
        Action::Cut { node } => lab.cut(node),
        Action::Heal { node } => lab.heal(node),
        Action::Exec { node, command } => exec(&lab, node, &command),
    }
}

/// Starts the lab, with the kubectl plugin of this checkout on its PATH.
fn up(lab: &Lab, variant: Variant) -> Result<()> {
    lab.up(variant)?;
    Programs::for_this_machine(SourceTree::WorkingTree, false, &[PLUGIN])?.add_plugin_to_path(lab)
}

/// Call this just before the labs are started.
pub fn take_down_on_signal(labs: Vec<Lab>) -> Result<()> {
    // A process can have only one handler, and a release calls this once for each gate that needs a lab.
    static LABS: Mutex<Vec<Lab>> = Mutex::new(Vec::new());
    let all = || LABS.lock().unwrap_or_else(PoisonError::into_inner);
    all().extend(labs);
    let take_down = move || {
        eprintln!("Interrupted: taking the lab down");
        // Held until the exit, so that another thread cannot go on to its next lab.
        let labs = all();
        for error in labs.iter().filter_map(|lab| lab.down().err()) {
            eprintln!("error: {error:#}");
        }
        std::process::exit(130)
    };
    match ctrlc::set_handler(take_down) {
        Err(ctrlc::Error::MultipleHandlers) => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Replaces this process, so that signals and the exit status need no passing on.
fn exec(lab: &Lab, node: Option<u8>, words: &[OsString]) -> Result<()> {
    let (program, args) = words.split_first().context("no command given")?;
    let mut command = match node {
        Some(node) => lab.command_on_node(node, program)?,
        None => lab.command(program)?,
    };
    Err(command.args(args).exec()).with_context(|| format!("cannot run {}", program.display()))
}
