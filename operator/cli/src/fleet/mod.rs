//! `kubectl larder fleet`: upgrades Larder in many Kubernetes clusters, one ring at a time. The progress is stored in
//! the clusters, so any machine can resume a rollout.

mod by_helm;
mod by_olm;
mod by_olm_v1;
mod catalog;
mod check;
mod cluster;
mod config;
mod health;
mod manifests;
mod ocm;
mod olm;
mod olm_v1;
mod render;
mod rollout;
mod snapshot;
mod status;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::config::FleetConfig;
use crate::output::{OutputArgs, print_line};

#[derive(clap::Args)]
pub struct FleetArgs {
    #[command(subcommand)]
    action: FleetCommand,
    /// The file that lists the clusters, and groups them into rings
    #[arg(short, long, global = true, default_value = "fleet.yaml")]
    file: PathBuf,
}

#[derive(clap::Subcommand)]
enum FleetCommand {
    /// Show each cluster's Larder version, ready caches and upgrade state
    Status {
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Upgrade the rings in order. Each must stay healthy for its soak time before the next one starts
    Rollout {
        /// Show what would be done, and validate it with each API server, but change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Write each cluster's OLM manifests or Helm values to files, for GitOps
    Render {
        /// The directory to write to. Each cluster gets a subdirectory
        #[arg(long, value_name = "DIR")]
        into: PathBuf,
        /// Write only the clusters of this ring
        #[arg(long)]
        ring: Option<String>,
        /// Write hub.yaml instead, with an add-on for an Open Cluster Management hub
        #[arg(long, conflicts_with = "ring")]
        ocm: bool,
    },
    /// What the add-on's Job runs in each managed cluster
    #[command(hide = true)]
    Check(check::CheckArgs),
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: FleetArgs, kubeconfig: Option<&Path>) -> Result<()> {
    let fleet = || FleetConfig::read(&args.file);
    let listed = || fleet().and_then(FleetConfig::with_clusters);
    match args.action {
        FleetCommand::Status { output } => status::show(&listed()?, kubeconfig, output.is_json()).await,
        FleetCommand::Rollout { dry_run } => rollout::run(&listed()?, kubeconfig, dry_run).await,
        FleetCommand::Render { into, ocm: true, .. } => render::for_hub(&fleet()?, &into),
        FleetCommand::Render { into, ring, .. } => render::for_clusters(&listed()?, &into, ring.as_deref()),
        FleetCommand::Check(check) => check::run(check).await,
    }
}
