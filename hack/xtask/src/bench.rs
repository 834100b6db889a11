//! `cargo xtask bench`. Each benchmark is a program of larder-e2e, run in labs of its own.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::{Args, Subcommand};
use larder_lab::{IpFamily, Lab, Run, Toolset, lock, require_root};

use crate::cluster::Cluster;
use crate::operator_image::{self, OperatorImage};
use crate::programs::{self, Programs, SourceTree};
use crate::{cargo, install, lab};

const RACE_LABS: [&str; 3] = ["bench", "bench-2", "bench-3"];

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
        /// Only compare the times of creation
        #[arg(long)]
        creation_only: bool,
    },
}

pub fn run(Options { benchmark, debug }: Options) -> Result<()> {
    require_root()?;
    match benchmark {
        Benchmark::Failover { rounds } => Bench::build("bench-failover", "dev", debug)?.run(&[&rounds.to_string()]),
        Benchmark::Reshard => Bench::build("bench-reshard", "dev", debug)?.run(&[]),
        Benchmark::Backup => {
            Toolset::S3.install()?;
            Bench::build("bench-backup", "dev", debug)?.run(&[])
        }
        Benchmark::Scale { clusters, quiet_seconds, creation_only } => {
            // Unoptimised, its plain client would take as much of the cores as the operator that it is compared with.
            let bench = Bench::build("bench-scale", if debug { "dev" } else { "release" }, debug)?;
            let clusters = clusters.to_string();
            bench.with_labs(RACE_LABS, |_| {
                println!("| Measure | Result | Target |\n|---|---|---|");
                Command::new(&bench.program).args(["race", &clusters]).args(RACE_LABS).run()
            })?;
            if !creation_only {
                bench.run(&["costs", &clusters, &quiet_seconds.to_string()])?;
                let megabytes = operator_image::compressed_bytes(&bench.programs)? as f64 / 1e6;
                let verdict = if megabytes <= 15.0 { "" } else { ", **missed**" };
                println!("| The operator's image, compressed | {megabytes:.1} MB | 15 MB{verdict} |");
            }
            Ok(())
        }
    }
}

struct Bench {
    program: PathBuf,
    programs: Programs,
}

impl Bench {
    fn build(name: &str, profile: &str, debug: bool) -> Result<Self> {
        let program = cargo::build(name, &["build", "--workspace", "--bin", name, "--profile", profile])?;
        Ok(Self { program, programs: Programs::for_this_machine(SourceTree::WorkingTree, !debug, &programs::ALL)? })
    }

    fn run(&self, arguments: &[&str]) -> Result<()> {
        self.with_labs(["bench"], |labs| labs[0].command(&self.program)?.args(arguments).run())
    }

    /// Each is new, has Larder installed, and is taken down afterwards.
    fn with_labs<const N: usize>(&self, names: [&str; N], measure: impl FnOnce(&[Lab]) -> Result<()>) -> Result<()> {
        let labs = names.into_iter().map(Lab::named).collect::<Result<Vec<_>>>()?;
        let (_lock, image) = (lock("benchmarks")?, OperatorImage::of(&self.programs)?);
        lab::take_down_on_signal(labs.clone())?;
        let prepare = |lab: &Lab| {
            lab.down()?;
            lab.up(IpFamily::Ipv4)?;
            self.programs.add_plugin_to_path(lab)?;
            install::install(&Cluster::Lab(lab.clone()), &image, &install::Options::default()).map(drop)
        };
        let outcome = labs.iter().try_for_each(prepare).and_then(|()| measure(&labs));
        labs.iter().map(Lab::down).fold(outcome, Result::and)
    }
}
