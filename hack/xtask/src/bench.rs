//! `cargo xtask bench`. Each benchmark is a program of larder-e2e, run in a lab of its own.

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::{Args, Subcommand};
use larder_lab::{Family, Lab, Run, Toolset, lock, require_root};

use crate::cluster::Cluster;
use crate::operator_image::OperatorImage;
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
    /// How long a move of 1 GB between shards takes, beside `valkey-cli --cluster rebalance`
    Reshard,
}

pub fn run(Options { benchmark, debug }: Options) -> Result<()> {
    require_root()?;
    let (name, rounds) = match benchmark {
        Benchmark::Failover { rounds } => ("bench-failover", Some(rounds.to_string())),
        Benchmark::Reshard => ("bench-reshard", None),
        Benchmark::Backup => ("bench-backup", Toolset::S3.install().map(|_| None)?),
    };
    let program = cargo::build(name, &["build", "--workspace", "--bin", name], &[])?;
    let (programs, lab) = (Programs::for_this_machine(!debug, &programs::ALL)?, Lab::named("bench")?);
    let _lock = lock("benchmarks")?;
    lab::take_down_on_signal(vec![lab.clone()])?;
    lab.down()?;
    lab.up(Family::Ipv4)?;
    let measure = || {
        programs.offer_plugin(&lab)?;
        install::install(&Cluster::Lab(lab.clone()), &OperatorImage::of(&programs)?, &install::Options::default())?;
        lab.command(program)?.args(rounds).run()
    };
    measure().and(lab.down())
}
