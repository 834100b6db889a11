//! `kubectl larder`. It has no rights but the user's own.

mod cache;
mod client;
mod completion;
mod fleet;
mod lint;
mod output;
mod report;
mod requests;
mod status;
mod target;
mod trace;

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser};
use larder_telemetry::printable;

use self::target::Target;

#[derive(Parser)]
#[command(version, about, bin_name = "kubectl larder")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    OnCluster(OnCluster),
    /// Check manifests as the API server would, with no cluster
    Lint(lint::Args),
    /// Roll a release out over many clusters
    Fleet(fleet::Args),
    /// Print a shell's completions for kubectl-larder
    Completion { shell: clap_complete::Shell },
}

#[derive(clap::Subcommand)]
enum OnCluster {
    /// Show a cache's pods and conditions, and what it is waiting for
    Status(status::Args),
    /// Show each change of a cache, from its cause to the status that it left
    Trace(trace::Args),
    #[command(flatten)]
    Request(requests::Request),
    /// Open the engine's own client on the primary
    Cli(client::Args),
    /// Write an archive for whoever helps you, with no secret in it
    Report(report::Args),
}

fn main() -> ExitCode {
    if completion::answer_kubectl(Cli::command()) {
        return ExitCode::SUCCESS;
    }
    let Cli { command, target } = Cli::parse();
    let outcome = match command {
        Command::Lint(args) => return lint::run(&args, target.namespace.as_deref()),
        Command::Fleet(_) if target.is_narrowed() => {
            Err(anyhow!("a fleet's contexts and namespace are in its file, and no flag but --kubeconfig changes them"))
        }
        Command::Fleet(args) => fleet::run(args, target.kubeconfig.as_deref()),
        Command::Completion { shell } => completion::print(shell, Cli::command()),
        Command::OnCluster(command) => run(command, &target),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {}", printable(&format!("{error:#}")));
    }
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[tokio::main(flavor = "current_thread")]
async fn run(command: OnCluster, target: &Target) -> Result<()> {
    match command {
        OnCluster::Status(args) => status::run(args, &target.connect().await?).await,
        OnCluster::Trace(args) => trace::run(args, target).await,
        OnCluster::Request(request) => requests::run(request, &target.connect().await?).await,
        OnCluster::Cli(args) => client::run(args, target).await,
        OnCluster::Report(args) => report::run(args, &target.connect().await?).await,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_clash() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
