//! A seeded simulator for what shards add to the failover protocol: gossip, config epochs and moves of slots.
//!
//! It runs the real `ShardMachine`, role plans, `Export`, `Import` and planner. The other simulator checks the elections
//! themselves, so here an eligible replica simply takes the Lease. `LARDER_SHARD_SEED=N` prints one run.
//!
//! - The models: `engine` with its gossip, `agent`, `tasks` and `operator`, all in one `world`.
//! - What must hold: a write is acknowledged only on top of every earlier acknowledged one, and the cluster converges.

mod agent;
mod engine;
mod operator;
#[path = "../simulator/rng.rs"]
mod rng;
mod tasks;
mod world;

use std::collections::BTreeMap;

use larder_campaign::short_or_long;
use world::{Guard, Violation, World};

/// A sweep must cover each of these events, or it proves too little.
const MUST_HAPPEN: &[&str] = &[
    "a primary was demoted by gossip, and promoted again",
    "a source gave up the slots of an interrupted move",
    "a source kept the slots of an interrupted move",
    "an engine dropped the keys of an import",
    "an epoch collision",
    "a move was completed",
    "a target failed over after it had committed",
];

#[test]
fn no_seed_loses_a_key_or_leaves_one_twice() {
    let chosen = std::env::var("LARDER_SHARD_SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let (mut counts, mut violations) = (BTreeMap::<_, u64>::new(), Vec::new());
    for seed in chosen.map_or(0..short_or_long(150, 20_000), |seed| seed..seed + 1) {
        let world = World::run(seed, None, chosen.is_some());
        violations.extend(world.violation.map(|violation| (seed, violation)));
        world.counts.into_iter().for_each(|(event, count)| *counts.entry(event).or_default() += count);
    }
    println!("{counts:#?}");
    assert_eq!(violations, []);
    assert!(chosen.is_some() || MUST_HAPPEN.iter().all(|event| counts.contains_key(event)));
}

#[test]
fn each_guard_is_found_to_be_needed() {
    use Guard::*;
    for guard in [EpochPasswords, SlotsFromLease, SourceRecord, FinalPause, KeepKeys, TargetSync, PromotionAgain] {
        let is_expected = |violation| matches!(violation, Violation::Lost { .. }) == (guard != PromotionAgain);
        let mut violations = (0..1000).filter_map(|seed| World::run(seed, Some(guard), false).violation);
        assert!(violations.any(is_expected), "nothing goes wrong without {guard:?}");
    }
}
