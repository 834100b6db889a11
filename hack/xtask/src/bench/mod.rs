//! `cargo xtask bench`. Each benchmark is a program of larder-e2e, run in labs of its own.

mod comparison;
mod peers;
mod runner;

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::{Args, Subcommand};
use larder_lab::{Run, Toolset, require_root};

use self::runner::{BASELINE_LAB, LAB, Runner};
use crate::operator_image;

/// The failover cases, in the groups that share a cache. `bench-failover` knows them by these names.
const FAILOVER_GROUPS: [&str; 4] = ["planned", "crashes", "frozen", "cuts"];
const GATE_GROUPS: [&str; 4] = ["speed", "connections", "gaps", "bare"];
const SCALE_PARTS: [&str; 2] = ["creation", "usage"];
const PLAIN_CLIENT_LAB: &str = "bench-plain";
const HEADER: &str = "| Measure | Result | Target |\n|---|---|---|";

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
    /// How long writes stop in each kind of failover, compared with three Sentinels
    Failover(FailoverOptions),
    /// What `durability: Replicated` costs in speed and memory, and how long writes stop under it
    Gate {
        /// Measure only these groups of rows
        #[arg(long, value_delimiter = ',', value_parser = GATE_GROUPS, default_values = GATE_GROUPS)]
        only: Vec<String>,
    },
    /// The agent's memory in a backup and a restore, of 100 MB and of 1 GB
    Backup,
    /// How long writes stop when a shard fails over, compared with the engines' own failover
    Shards {
        /// How many times each case is measured
        #[arg(long, default_value = "3")]
        rounds: NonZeroUsize,
    },
    /// How long it takes to move 1 GB between shards
    Reshard {
        /// Compare the working tree with this commit
        #[arg(long, value_name = "COMMIT")]
        baseline: Option<String>,
    },
    /// How far a standby lags behind a busy source, and how long writes stop in a switch
    Standby,
    /// The operator's memory and speed with many clusters, and the agent's memory and CPU
    Scale(ScaleOptions),
    /// Memory, API writes, and the gap and the loss in a fault, beside other operators from PATH
    Peers(peers::Options),
}

#[derive(Args)]
struct FailoverOptions {
    /// How many times each case is measured
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// Compare the working tree with this commit, instead of with Sentinel
    #[arg(long, value_name = "COMMIT")]
    baseline: Option<String>,
    /// With --baseline: measure only these groups of cases
    #[arg(long, requires = "baseline", value_delimiter = ',', value_parser = FAILOVER_GROUPS)]
    only: Vec<String>,
}

#[derive(Args)]
struct ScaleOptions {
    /// How many clusters
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(100..=20_000))]
    clusters: u32,
    /// How long the converged clusters are watched for writes and CPU use
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    quiet_seconds: u32,
    /// How many times each side creates them
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// Measure only the time to create them, or only all else
    #[arg(long, value_delimiter = ',', value_parser = SCALE_PARTS, default_values = SCALE_PARTS)]
    only: Vec<String>,
    /// Compare the working tree with this commit
    #[arg(long, value_name = "COMMIT")]
    baseline: Option<String>,
}

pub fn run(Options { benchmark, debug }: Options) -> Result<()> {
    require_root()?;
    match benchmark {
        Benchmark::Failover(options) => failover(options, debug),
        Benchmark::Gate { only } => {
            let runner = Runner::build("bench-gate", "dev", debug, None)?;
            println!("{HEADER}");
            runner.run_in(LAB, &Vec::from_iter(only.iter().map(String::as_str)))
        }
        Benchmark::Shards { rounds } => {
            Runner::build("bench-failover", "dev", debug, None)?.run_in(LAB, &[&rounds.to_string(), "shards"])
        }
        Benchmark::Reshard { baseline } => {
            let runner = Runner::build("bench-reshard", "dev", debug, baseline.as_deref())?;
            runner.run_in(LAB, &[])?;
            baseline.map_or(Ok(()), |_| runner.run_in(BASELINE_LAB, &[]).and_then(|()| runner.print_comparison()))
        }
        Benchmark::Backup => {
            Toolset::S3.install()?;
            Runner::build("bench-backup", "dev", debug, None)?.run_in(LAB, &[])
        }
        Benchmark::Standby => {
            Toolset::Vde.install()?;
            let runner = Runner::build("bench-standby", "dev", debug, None)?;
            println!("{HEADER}");
            runner.with_labs(&[LAB, &format!("{LAB}-2")], |labs| labs[0].command(runner.program())?.run())
        }
        Benchmark::Peers(options) => peers::run(&options, debug),
        Benchmark::Scale(options) => {
            let wants = |part: &str| options.only.iter().any(|it| it == part);
            if wants("creation") {
                creation(&options, debug)?;
            }
            if wants("usage") { usage(&options, debug) } else { Ok(()) }
        }
    }
}

fn failover(FailoverOptions { rounds, baseline, only }: FailoverOptions, debug: bool) -> Result<()> {
    let (runner, rounds) = (Runner::build("bench-failover", "dev", debug, baseline.as_deref())?, rounds.to_string());
    if baseline.is_none() {
        return runner.run_in(LAB, &[&rounds]);
    }
    let mut labs = [BASELINE_LAB, LAB];
    for group in FAILOVER_GROUPS.into_iter().filter(|group| only.is_empty() || only.iter().any(|it| it == group)) {
        labs.into_iter().try_for_each(|lab| runner.run_in(lab, &[&rounds, group]))?;
        // So that a machine which slows down over time does not favour one side.
        labs.reverse();
    }
    runner.print_comparison()
}

fn creation(options: &ScaleOptions, debug: bool) -> Result<()> {
    // Unoptimised, the plain client would use as much CPU as the operator that it is compared with.
    let profile = if debug { "dev" } else { "release" };
    let runner = Runner::build("bench-scale", profile, debug, options.baseline.as_deref())?;
    let (clusters, compares) = (options.clusters.to_string(), options.baseline.is_some());
    let other = if compares { (BASELINE_LAB, "operator") } else { (PLAIN_CLIENT_LAB, "plain") };
    let mut sides = [other, (LAB, "operator")];
    for _ in 0..options.rounds.get() {
        sides.into_iter().try_for_each(|(lab, role)| runner.sample_in(lab, &[role, &clusters]))?;
        sides.reverse();
    }
    if compares { runner.print_comparison() } else { runner.print_samples(PLAIN_CLIENT_LAB, "A plain client") }
}

fn usage(options: &ScaleOptions, debug: bool) -> Result<()> {
    let runner = Runner::build("bench-scale", "dev", debug, options.baseline.as_deref())?;
    Toolset::Kwok.install()?;
    let arguments = ["usage", &options.clusters.to_string(), &options.quiet_seconds.to_string()];
    if options.baseline.is_some() {
        [BASELINE_LAB, LAB].into_iter().try_for_each(|lab| runner.run_in(lab, &arguments))?;
        return runner.print_comparison();
    }
    println!("\n{HEADER}");
    runner.run_in(LAB, &arguments)?;
    let megabytes = operator_image::compressed_bytes(runner.working_tree())? as f64 / 1e6;
    let verdict = if megabytes <= 15.0 { "" } else { ", **missed**" };
    println!("| The operator's image, compressed | {megabytes:.1} MB | 15 MB{verdict} |");
    Ok(())
}
