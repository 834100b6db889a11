//! A seeded simulator for the failover protocol. It runs the real `FailoverMachine` against models of the rest.
//!
//! ```text
//! cargo test -p larder-protocol                                         # 3,000 seeds, and every scenario
//! cargo test -p larder-protocol --test simulator -- --seeds 100000      # more; --from N starts elsewhere
//! cargo test -p larder-protocol --test simulator -- --seed 181          # one run, with its trace
//! ```
//!
//! - The models: `engine`, `disk`, `replication`, `agent`, `gate`, `pod`, `network`, `api_server`, `operator`, all in one `world`.
//!   A `pair` is two worlds, with a source and its standby.
//! - What goes wrong: `faults`, drawn at random by `chaos` as the seed's entry in `profiles` allows.
//! - What must hold: `invariants`, judged from the `history` of writes, within the `known_limits`.
//! - The tests: `seeds` and `scenarios`.

mod agent;
mod api_server;
mod chaos;
mod disk;
mod engine;
mod faults;
mod gate;
mod history;
mod invariants;
mod known_limits;
mod network;
mod operator;
mod pair;
mod pod;
mod profiles;
mod replication;
mod rng;
mod scenarios;
mod seeds;
mod world;

use std::{env, panic, process::ExitCode, time::Instant};

const DEFAULT_SEEDS: u64 = 3000;

const USAGE: &str = "usage: simulator [--seed S | --seeds N [--from S] | FILTER... [--exact] [--skip FILTER] [--list]]";

type NamedTest = (&'static str, fn());

/// Lists functions as tests. One that is left out is dead code, which the compiler reports.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[crate::NamedTest] = &[$((stringify!($test), $test)),*];
    };
}
pub(crate) use tests;

/// The simulator's own flags, and those of libtest that `cargo test` hands to every test program.
#[derive(Default)]
struct SimArgs {
    seed: Option<u64>,
    seeds: Option<u64>,
    from: Option<u64>,
    filters: Vec<String>,
    skips: Vec<String>,
    exact: bool,
    list: bool,
    ignored: bool,
}

impl SimArgs {
    fn parse(mut words: impl Iterator<Item = String>) -> Option<Self> {
        let mut args = Self::default();
        while let Some(word) = words.next() {
            let (flag, inline) = word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value)));
            let mut value = || inline.map(String::from).or_else(|| words.next());
            match flag {
                "--seed" => args.seed = Some(value()?.parse().ok()?),
                "--seeds" => args.seeds = Some(value()?.parse().ok()?),
                "--from" => args.from = Some(value()?.parse().ok()?),
                "--skip" => args.skips.push(value()?),
                "--exact" => args.exact = true,
                "--list" => args.list = true,
                "--ignored" => args.ignored = true,
                "--test-threads" | "--color" | "--format" => drop(value()?),
                "--nocapture" | "--no-capture" | "--show-output" | "--include-ignored" | "--quiet" | "-q" => {}
                _ if word.starts_with('-') => return None,
                _ => args.filters.push(word),
            }
        }
        Some(args)
    }

    fn selects(&self, name: &str) -> bool {
        let matches = |filter: &String| if self.exact { name == filter } else { name.contains(filter) };
        !self.ignored
            && (self.filters.is_empty() || self.filters.iter().any(matches))
            && !self.skips.iter().any(matches)
    }
}

fn main() -> ExitCode {
    let Some(args) = SimArgs::parse(env::args().skip(1)) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    let passed = if let Some(seed) = args.seed {
        seeds::replay(seed)
    } else if args.seeds.or(args.from).is_some() {
        let from = args.from.unwrap_or(0);
        seeds::sweep(from..from.saturating_add(args.seeds.unwrap_or(DEFAULT_SEEDS))).failed.is_empty()
    } else {
        run_tests(&args)
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run_tests(args: &SimArgs) -> bool {
    use scenarios::{downtime, durability, fencing, last_copy, lost_lease, overhead, recovery, standby};
    let all = [
        fencing::TESTS,
        recovery::TESTS,
        lost_lease::TESTS,
        last_copy::TESTS,
        durability::TESTS,
        standby::TESTS,
        downtime::TESTS,
        overhead::TESTS,
        seeds::TESTS,
    ]
    .concat();
    let tests: Vec<&NamedTest> = all.iter().filter(|(name, _)| args.selects(name)).collect();
    if args.list {
        tests.iter().for_each(|(name, _)| println!("{name}: test"));
        return true;
    }
    println!("\nrunning {} tests", tests.len());
    let (started, mut failed) = (Instant::now(), 0);
    for (name, test) in &tests {
        let passed = panic::catch_unwind(test).is_ok();
        println!("test {name} ... {}", if passed { "ok" } else { "FAILED" });
        failed += usize::from(!passed);
    }
    println!(
        "\ntest result: {}. {} passed; {failed} failed; 0 ignored; 0 measured; {} filtered out; finished in {:.2}s\n",
        if failed == 0 { "ok" } else { "FAILED" },
        tests.len() - failed,
        all.len() - tests.len(),
        started.elapsed().as_secs_f64(),
    );
    failed == 0
}
