//! `cargo xtask bench`. Each benchmark is a program of larder-e2e, run in a lab of its own.

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::{Args, Subcommand};
use larder_lab::{Family, Lab, Run, lock, require_root};

use crate::cluster::Cluster;
use crate::operator_image::OperatorImage;
use crate::{cargo, install, lab};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    benchmark: Benchmark,
    /// Use a debug build of the operator and the agent
    #[arg(long, global = true)]
    debug: bool,
}

#[derive(Subcommand)]
enum Benchmark {
    /// How long writes stop in each kind of failover, beside three Sentinels
    Failover {
        /// How often each case is measured
        #[arg(long, default_value = "5")]
        rounds: NonZeroUsize,
    },
}

pub fn run(Options { benchmark: Benchmark::Failover { rounds }, debug }: Options) -> Result<()> {
    require_root()?;
    let program = cargo::build("bench-failover", &["build", "--workspace", "--bin", "bench-failover"], &[])?;
    let (image, lab) = (OperatorImage::build(!debug)?, Lab::named("bench")?);
    let _lock = lock("benchmarks")?;
    lab::take_down_on_signal(vec![lab.clone()])?;
    lab.down()?;
    lab.up(Family::Ipv4)?;
    let installed = install::install(&Cluster::Lab(lab.clone()), &image, &install::Options::default());
    installed.and_then(|_| lab.command(program)?.arg(rounds.to_string()).run()).and(lab.down())
}
