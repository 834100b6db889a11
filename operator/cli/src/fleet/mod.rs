//! `kubectl larder fleet`: one release over many clusters, ring by ring. All progress is kept in the clusters.

mod catalog;
mod file;
mod judge;
mod manifests;
mod member;
mod render;
mod rollout;
mod snapshot;
mod status;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::file::Fleet;
use crate::output::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The file of clusters and rings
    #[arg(short, long, global = true, default_value = "fleet.yaml")]
    file: PathBuf,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show what each cluster runs, and how its caches are
    Status {
        #[arg(short, long, value_parser = ["text", "json"], default_value = "text")]
        output: String,
    },
    /// Pin each ring to the catalog, and go on to the next when it has upgraded and soaked
    Rollout {
        /// Say what would be done, and have each API server check it, but change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Write each cluster's manifests, or its Helm version and values, for GitOps or a hub
    Render {
        /// It gets a folder for each cluster
        #[arg(long, value_name = "DIR")]
        into: PathBuf,
        /// Only this ring's clusters
        #[arg(long)]
        ring: Option<String>,
    },
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, kubeconfig: Option<&Path>) -> Result<()> {
    let fleet = Fleet::read(&args.file)?;
    match args.action {
        Action::Status { output } => status::show(&fleet, kubeconfig, output == "json").await,
        Action::Rollout { dry_run } => rollout::run(&fleet, kubeconfig, dry_run).await,
        Action::Render { into, ring } => render::write(&fleet, &into, ring.as_deref()),
    }
}
