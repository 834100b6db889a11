//! `kubectl larder`: checks manifests, makes one-off requests and rolls out releases, with the user's own rights.

mod cluster;
mod fleet;
mod lint;
mod terminal;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use kube::config::{KubeConfigOptions, Kubeconfig};
use larder_api::requests;

use self::cluster::Cluster;

#[derive(Parser)]
#[command(version, about, bin_name = "kubectl larder")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
struct Target {
    /// The resource's namespace; by default, the context's
    #[arg(short, long, global = true)]
    namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true)]
    kubeconfig: Option<PathBuf>,
    /// How many seconds to wait for the request to be carried out
    #[arg(long, global = true, default_value_t = 600)]
    timeout_seconds: u64,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check manifests as the API server would, with no cluster
    Lint(lint::Args),
    /// Roll a release out over many clusters
    Fleet(fleet::Args),
    #[command(flatten)]
    Request(Request),
}

#[derive(clap::Subcommand)]
enum Request {
    /// Make another pod the primary, with no write lost
    Switchover {
        name: String,
        /// The pod; it must be in sync
        #[arg(long, value_name = "POD")]
        to: String,
    },
    /// Make a pod the primary of a cluster that has none. Data that it does not have is lost
    Promote {
        name: String,
        #[arg(long, value_name = "POD")]
        to: String,
        /// Accept the loss
        #[arg(long)]
        force: bool,
    },
    /// Restart every pod, one at a time, the primary last
    Restart { name: String },
    /// Stop the operator from changing this cluster's children. Failover goes on
    Pause { name: String },
    /// End a pause
    Resume { name: String },
}

fn main() -> ExitCode {
    let Cli { command, target } = Cli::parse();
    let outcome = match command {
        Command::Lint(args) => return lint::run(&args, target.namespace.as_deref()),
        Command::Fleet(_) if target.context.is_some() || target.namespace.is_some() => {
            Err(anyhow::anyhow!("a fleet's contexts and namespace are in its file, and no flag narrows them"))
        }
        Command::Fleet(args) => fleet::run(args, target.kubeconfig.as_deref()),
        Command::Request(request) => make(request, target),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {}", terminal::printable(&format!("{error:#}")));
    }
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[tokio::main(flavor = "current_thread")]
async fn make(request: Request, target: Target) -> Result<()> {
    let kubeconfig =
        target.kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from).context("cannot read the kubeconfig")?;
    let options = KubeConfigOptions { context: target.context, ..KubeConfigOptions::default() };
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    let namespace = target.namespace.unwrap_or(config.default_namespace.clone());
    let api = kube::Api::namespaced(kube::Client::try_from(config)?, &namespace);
    let cluster = |name| Cluster { api: api.clone(), name };
    let work = async {
        match request {
            Request::Switchover { name, to } => cluster(name).change_primary(requests::SWITCHOVER, &to).await,
            Request::Promote { name, to, force } => {
                ensure!(force, "a promotion loses whatever {to} does not have; add --force to accept that");
                cluster(name).change_primary(requests::PROMOTE, &to).await
            }
            Request::Restart { name } => cluster(name).restart().await,
            Request::Pause { name } => cluster(name).set_paused(true).await,
            Request::Resume { name } => cluster(name).set_paused(false).await,
        }
    };
    let limit = Duration::from_secs(target.timeout_seconds);
    tokio::time::timeout(limit, work)
        .await
        .ok()
        .with_context(|| format!("not done after {limit:?}; the request still stands"))?
}
