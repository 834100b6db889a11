//! `cargo xtask bench failover`: how long writes stop in each kind of failover, compared with Sentinel in the same run.
//!
//! Each round has two writers: a local one on the primary's node, and a remote one. The gap is the longest time between
//! two acknowledged writes of the remote writer. Lost writes are counted for both.

mod engine_cluster;
mod larder;
mod sentinel;
mod shards;

use std::time::Duration;

use larder_e2e::{ShardedCluster, WriteHistory, Writer, WriterOptions, samples};
use redis::{Connection, cluster::ClusterConnection};

/// The writers reconnect after any error, and wait half a second for a reply.
const WRITER: WriterOptions = WriterOptions {
    is_early: false,
    node: None,
    waits_for_replica: false,
    keeps_connection: false,
    timeout: Duration::from_millis(500),
};

/// How long a node stays cut off.
const CUT: Duration = Duration::from_secs(12);

struct Round {
    gap: Duration,
    lost: usize,
}

impl Round {
    fn evaluate([local, remote]: [Writer; 2], primary: impl FnOnce() -> Connection) -> Self {
        let (local, remote) = (local.finish(), remote.finish());
        let mut primary = primary();
        Self {
            gap: remote.longest_gap(),
            lost: [&local, &remote].map(|history: &WriteHistory| history.lost(&mut primary).len()).iter().sum(),
        }
    }

    fn evaluate_shards(writers: [Writer; 2], client: impl FnOnce() -> ClusterConnection) -> Self {
        let (histories, mut client) = (writers.map(Writer::finish), client());
        let lost = histories.iter().map(|history| ShardedCluster::lost(&mut client, history).len()).sum();
        Self { gap: histories[1].longest_gap(), lost }
    }
}

struct Case {
    name: &'static str,
    rounds: Vec<Round>,
    most_lost: usize,
}

impl Case {
    fn measure(name: &'static str, rounds: usize, mut round: impl FnMut(usize) -> Round) -> Self {
        let mut rounds: Vec<Round> = (0..rounds).map(&mut round).collect();
        eprintln!("{name}: {:.0?}", rounds.iter().map(|round| round.gap).collect::<Vec<_>>());
        for round in &rounds {
            samples::record(name, round.gap.as_secs_f64() * 1000.0, "ms");
        }
        let most_lost = rounds.iter().map(|round| round.lost).max().unwrap_or(0);
        samples::record(&format!("{name}: most writes lost"), most_lost as f64, "");
        rounds.sort_by_key(|round| round.gap);
        Self { name, rounds, most_lost }
    }

    fn median(&self) -> Duration {
        self.rounds[self.rounds.len() / 2].gap
    }

    /// `target` is the longest median gap allowed. `baseline` is a case without Larder, and the highest ratio allowed to its
    /// gap.
    fn print(&self, target: Option<Duration>, baseline: Option<(&Self, f64)>) {
        let ratio = baseline.map(|(baseline, most)| (self.median().div_duration_f64(baseline.median()), most));
        let verdict = target.map_or(String::new(), |target| {
            let met = self.median() <= target && ratio.is_none_or(|(ratio, most)| ratio <= most);
            let share = ratio.map_or(String::new(), |(_, most)| format!(", {most}"));
            format!("{} ms{share}: {}", target.as_millis(), if met { "met" } else { "MISSED" })
        });
        let millis = |index: usize| self.rounds[index].gap.as_millis();
        println!(
            "| {} | {} | {} to {} | {} | {} | {verdict} |",
            self.name,
            self.median().as_millis(),
            millis(0),
            millis(self.rounds.len() - 1),
            self.most_lost,
            ratio.map_or(String::new(), |(ratio, _)| format!("{ratio:.2}")),
        );
    }
}

fn main() {
    let rounds = std::env::args().nth(1).and_then(|rounds| rounds.parse().ok()).expect("the number of rounds");
    // A comparison with a baseline asks for one group of cases at a time, and reads their samples.
    match std::env::args().nth(2).as_deref() {
        None => compare_with_sentinel(rounds),
        Some("planned") => assert_nothing_lost(&larder::planned(rounds)),
        Some("crashes") => drop(larder::crashes(rounds)),
        Some("frozen") => drop(larder::frozen(rounds)),
        Some("cuts") => drop(larder::cuts(rounds)),
        Some("shards") => compare_with_engine_cluster(rounds),
        Some(group) => panic!("there is no group of cases called {group}"),
    }
}

fn compare_with_sentinel(rounds: usize) {
    let (planned, crashes, frozen, cuts) =
        (larder::planned(rounds), larder::crashes(rounds), larder::frozen(rounds), larder::cuts(rounds));
    let without_operator = larder::without_operator(rounds);
    let [coordinated, sentinel_cut] = sentinel::cases(rounds);

    println!(
        "| Case | Median gap, ms | Range, ms | Most writes lost | Share of Sentinel's | Target |\n|---|---|---|---|---|---|"
    );
    planned.iter().for_each(|case| case.print(Some(Duration::from_millis(250)), Some((&coordinated, 0.25))));
    crashes.iter().for_each(|case| case.print(Some(Duration::from_secs(1)), None));
    frozen.print(None, None);
    cuts.iter().for_each(|case| case.print(Some(Duration::from_millis(3500)), Some((&sentinel_cut, 0.5))));
    without_operator.print(Some(Duration::from_secs(3)), None);
    [coordinated, sentinel_cut].iter().for_each(|case| case.print(None, None));
    assert_nothing_lost(&planned);
}

fn compare_with_engine_cluster(rounds: usize) {
    let (cases, all_primaries, engines) =
        (shards::one_primary(rounds), shards::all_primaries(rounds), engine_cluster::cut(rounds));
    println!(
        "| Case | Median gap, ms | Range, ms | Most writes lost | Share of the engines' | Target |\n|---|---|---|---|---|---|"
    );
    let [with_retries @ .., without_retries] = &cases;
    with_retries.iter().for_each(|case| case.print(Some(Duration::from_secs(2)), Some((&engines, 0.33))));
    all_primaries.print(Some(Duration::from_secs(3)), None);
    [without_retries, &engines].iter().for_each(|case| case.print(None, None));
}

fn assert_nothing_lost(planned: &[Case]) {
    assert!(planned.iter().all(|case| case.most_lost == 0), "a planned change lost writes");
}
