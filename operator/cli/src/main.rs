//! `kubectl larder`, the kubectl plugin. It acts with the user's own permissions.

mod cache;
mod canary;
mod completion;
mod connection;
mod engine_cli;
mod files;
mod fleet;
mod helm;
mod import;
mod kube_flags;
mod lint;
mod output;
mod pod;
mod report;
mod requests;
mod status;
mod trace;
mod yaml;

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser};
use larder_telemetry::printable;

use self::kube_flags::KubeFlags;

const ABOUT: &str = "Inspect and operate the Valkey, Redis and Memcached caches that Larder manages";
const EXAMPLES: &str = "\
Examples:
  kubectl larder status shop        # is the cache `shop` healthy?
  kubectl larder trace shop         # why did it change?
  kubectl larder cli shop -- INFO   # run a command on its primary
  kubectl larder lint deploy/       # check manifests before you apply them";

#[derive(Parser)]
#[command(version, about = ABOUT, after_help = EXAMPLES, bin_name = "kubectl larder")]
struct PluginArgs {
    #[command(subcommand)]
    command: PluginCommand,
    #[command(flatten)]
    flags: KubeFlags,
}

#[derive(clap::Subcommand)]
enum PluginCommand {
    #[command(flatten)]
    OnCluster(ClusterCommand),
    /// Check manifests for errors, without a Kubernetes cluster
    Lint(lint::LintArgs),
    /// Turn Helm values, another operator's resource or a redis.conf into a manifest
    Import(import::ImportArgs),
    /// Upgrade Larder in many Kubernetes clusters, one group at a time
    Fleet(fleet::FleetArgs),
    /// Print a shell completion script for kubectl-larder
    Completion {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
}

// The commands that work on one Kubernetes cluster. clap would show a doc comment here as help.
#[derive(clap::Subcommand)]
enum ClusterCommand {
    /// Show a cache's problems, pods and conditions
    Status(status::StatusArgs),
    /// Show each change to a cache, with its cause and the steps that followed
    Trace(trace::TraceArgs),
    #[command(flatten)]
    Request(requests::RequestCommand),
    /// Keep a copy of a cache in another Kubernetes cluster, and switch to it
    #[command(subcommand)]
    Standby(requests::standby::StandbyCommand),
    /// Try a new operator in a few namespaces first
    Canary(canary::CanaryArgs),
    /// Run valkey-cli or redis-cli in the primary's pod
    Cli(engine_cli::EngineCliArgs),
    /// Write a support archive with resources, logs and metrics, but no Secrets
    Report(report::ReportArgs),
}

fn main() -> ExitCode {
    if completion::answer_kubectl(PluginArgs::command()) {
        return ExitCode::SUCCESS;
    }
    let PluginArgs { command, flags } = PluginArgs::parse();
    let outcome = match command {
        PluginCommand::Lint(args) => return lint::run(&args, flags.namespace.as_deref()),
        PluginCommand::Import(args) => import::run(&args, flags.namespace.as_deref()),
        PluginCommand::Fleet(_) if flags.overrides_context() => Err(anyhow!(
            "fleet takes its contexts and namespace from its file; remove all kubectl flags except --kubeconfig"
        )),
        PluginCommand::Fleet(args) => fleet::run(args, flags.kubeconfig.as_deref()),
        PluginCommand::Completion { shell } => completion::print(shell, PluginArgs::command()),
        PluginCommand::OnCluster(command) => run(command, &flags),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {}", printable(&format!("{error:#}")));
    }
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[tokio::main(flavor = "current_thread")]
async fn run(command: ClusterCommand, flags: &KubeFlags) -> Result<()> {
    match command {
        ClusterCommand::Status(args) => status::run(args, &flags.connect().await?).await,
        ClusterCommand::Trace(args) => trace::run(args, flags).await,
        ClusterCommand::Request(request) => requests::run(request, &flags.connect().await?).await,
        ClusterCommand::Standby(command) => requests::standby::run(command, flags).await,
        ClusterCommand::Canary(args) => canary::run(args, flags).await,
        ClusterCommand::Cli(args) => engine_cli::run(args, flags).await,
        ClusterCommand::Report(args) => report::run(args, &flags.connect().await?).await,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_clash() {
        <super::PluginArgs as clap::CommandFactory>::command().debug_assert();
    }
}
