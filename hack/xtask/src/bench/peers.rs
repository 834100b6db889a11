//! `cargo xtask bench peers`: Larder and other operators, one after the other, each in new labs.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::Args;
use larder_lab::Peer;

use super::runner::{EMPTY_LAB_PREFIX, LAB, Runner};

const PARTS: [&str; 2] = ["footprint", "faults"];

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// The larger number of caches; the smaller is 100
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(100..=10_000))]
    clusters: u32,
    /// How long the memory and the writes are watched
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    quiet_seconds: u32,
    /// How many times each fault is measured
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// Measure only the memory and the writes, or only the running caches
    #[arg(long, value_delimiter = ',', value_parser = PARTS, default_values = PARTS)]
    only: Vec<String>,
}

pub fn run(options: &Options, debug: bool) -> Result<()> {
    let is_at_hand = |peer: &Peer| peer.find().inspect_err(|why| eprintln!("SKIPPED {}: {why}", peer.name())).is_ok();
    let peers = Vec::from_iter(Peer::ALL.into_iter().filter(is_at_hand));
    ensure!(!peers.is_empty(), "there is no operator to compare with: see docs/peers.md");
    let runner = Runner::build("bench-peers", "dev", debug, None)?;
    let mut columns = vec![("Larder", LAB.to_owned())];
    columns.extend(peers.iter().map(|peer| (peer.name(), format!("{EMPTY_LAB_PREFIX}{}", *peer as u8))));
    let [clusters, quiet] = [options.clusters, options.quiet_seconds].map(|it| it.to_string());
    let mut failed = Vec::new();
    for part in &options.only {
        for (name, lab) in &columns {
            eprintln!("==> {part} of {name}");
            let outcome = match &**part {
                "footprint" => runner.sample_in(lab, &[name, part, &clusters, &quiet]),
                // Its pods start only from its own image, whose entrypoint writes their settings.
                _ if *name == Peer::Opstree.name() => Ok(()),
                _ => runner.sample_in(lab, &[name, part, &options.rounds.to_string()]),
            };
            failed.extend(outcome.err().map(|error| format!("the {part} of {name}: {error:#}")));
        }
    }
    runner.print_ranking(&columns)?;
    ensure!(failed.is_empty(), "some runs failed:\n{}", failed.join("\n"));
    Ok(())
}
