//! `cargo xtask bench`. Each benchmark is a program of larder-e2e, run in a lab of its own.

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::{Args, Subcommand};
use larder_lab::{Family, Lab, Run, Toolset, lock, require_root};

use crate::cluster::Cluster;
use crate::operator_image::{self, OperatorImage};
use crate::programs::{self, Programs};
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
    /// The agent's memory in a backup and a restore, of 100 MB and of 1 GB
    Backup,
    /// How long a move of 1 GB between shards takes, beside the engines' own `--cluster rebalance`
    Reshard,
    /// The operator's memory and speed with many clusters, and what the agent costs
    Scale {
        /// How many clusters. A tenth as many are measured too
        #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(100..=20_000))]
        clusters: u32,
        /// How long the converged clusters are watched
        #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
        quiet_seconds: u32,
    },
}

pub fn run(Options { benchmark, debug }: Options) -> Result<()> {
    require_root()?;
    let (name, arguments) = match benchmark {
        Benchmark::Failover { rounds } => ("bench-failover", vec![rounds.to_string()]),
        Benchmark::Reshard => ("bench-reshard", Vec::new()),
        Benchmark::Scale { clusters, quiet_seconds } => {
            ("bench-scale", vec![clusters.to_string(), quiet_seconds.to_string()])
        }
        Benchmark::Backup => ("bench-backup", Toolset::S3.install().map(|_| Vec::new())?),
    };
    // Unoptimised, its plain client would take as much of the two cores as the operator that it is compared with.
    let profile = if name == "bench-scale" && !debug { "release" } else { "dev" };
    let program = cargo::build(name, &["build", "--workspace", "--bin", name, "--profile", profile], &[])?;
    let (programs, lab) = (Programs::for_this_machine(!debug, &programs::ALL)?, Lab::named("bench")?);
    let _lock = lock("benchmarks")?;
    lab::take_down_on_signal(vec![lab.clone()])?;
    lab.down()?;
    lab.up(Family::Ipv4)?;
    let measure = || {
        programs.offer_plugin(&lab)?;
        install::install(&Cluster::Lab(lab.clone()), &OperatorImage::of(&programs)?, &install::Options::default())?;
        lab.command(program)?.args(arguments).run()?;
        if name == "bench-scale" {
            let megabytes = operator_image::compressed_bytes(&programs)? as f64 / 1e6;
            let verdict = if megabytes <= 15.0 { "" } else { ", **missed**" };
            println!("| The operator's image, compressed | {megabytes:.1} MB | 15 MB{verdict} |");
        }
        Ok(())
    };
    measure().and(lab.down())
}
