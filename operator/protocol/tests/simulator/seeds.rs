//! Many random runs, and tests that the invariants can fail.

use std::{ops::Range, panic, time::Duration};

use crate::{
    DEFAULT_SEEDS, profiles,
    world::{Counters, DisabledSafeguard},
};

crate::tests![
    a_seed_always_gives_the_same_run,
    without_the_fence_two_primaries_are_found,
    without_the_empty_start_guard_a_wiped_replica_is_found,
    a_fence_that_kills_is_found_to_destroy_the_last_copy,
    without_a_local_copy_a_killer_command_is_found_to_empty_the_cache,
    without_a_spare_pod_a_rollout_is_found_to_lose_data,
    without_the_gate_an_acknowledged_write_is_found_to_be_lost,
    the_invariants_hold_for_thousands_of_seeds,
];

/// A sweep must cover each of these events, or it proves too little.
const MUST_HAPPEN: &[&str] = &[
    "acknowledged writes lost",
    "fences: Handover",
    "fences: Terminating",
    "fences: NotPromoted",
    "fences: PermitEnded",
    "fences: Replaced",
    "full syncs",
    "full syncs that failed after the flush",
    "handovers abandoned",
    "engines that ran out of memory",
    "fences: Hung",
    "files set aside",
    "freezes: by the kernel timer",
    "kills: after a freeze",
    "kills: for hanging",
    "local copies",
    "promotions after gossip had undone one",
    "promotions of a frozen engine",
    "partial syncs",
    "promotions: Forced",
    "promotions: Handover",
    "promotions: Recovery",
    "promotions: Silence",
    "promotions: Start",
    "promotions: Stopped",
    "replicas that kept writes waiting",
    "replies to swaps lost",
    "restores of the Lease",
    "stops of all pods",
    "suspensions that ended in the same epoch",
    "swaps that landed late",
    "waits for a forced promotion",
    "writes that the gate never acknowledged",
];

#[derive(Default)]
pub struct Sweep {
    pub failed: Vec<u64>,
    counters: Counters,
}

/// Runs one seed, and prints its trace. Returns whether it passed.
pub fn replay(seed: u64) -> bool {
    let world = profiles::run(seed, None, true);
    println!("seed {seed}\n{}", world.trace_text());
    world.checks.violation.is_none()
}

/// Prints each failure, the trace of the first, and what happened how often.
pub fn sweep(seeds: Range<u64>) -> Sweep {
    let (mut sweep, mut simulated, mut worst_loss) = (Sweep::default(), Duration::ZERO, 0);
    for seed in seeds.clone() {
        let Ok(world) = panic::catch_unwind(|| profiles::run(seed, None, false)) else {
            println!("seed {seed} panics");
            sweep.failed.push(seed);
            continue;
        };
        world.counters.0.iter().for_each(|(what, count)| sweep.counters.add(what, *count));
        (simulated, worst_loss) = (simulated + world.now, worst_loss.max(world.checks.worst_loss));
        if let Some(violation) = world.checks.violation {
            if sweep.failed.is_empty() {
                replay(seed);
            }
            println!("seed {seed} violates invariant {}: {}", violation.invariant, violation.what);
            sweep.failed.push(seed);
        }
    }
    sweep.counters.0.iter().for_each(|(what, count)| println!("{count:>10}  {what}"));
    println!(
        "seeds {seeds:?}: {} failed, in {} simulated minutes; the worst loss was {worst_loss}% of its bound",
        sweep.failed.len(),
        simulated.as_secs() / 60,
    );
    sweep
}

fn the_invariants_hold_for_thousands_of_seeds() {
    let Sweep { failed, counters } = sweep(0..DEFAULT_SEEDS);
    assert!(failed.is_empty(), "seeds {failed:?} fail; run one with `--test simulator -- --seed S`");
    for what in MUST_HAPPEN {
        assert!(counters.of(what) > 0, "no seed had {what}");
    }
}

fn a_seed_always_gives_the_same_run() {
    let trace_text = |seed| profiles::run(seed, None, true).trace_text();
    for seed in 0..10 {
        assert_eq!(trace_text(seed), trace_text(seed));
        assert_eq!(profiles::run(seed, None, false).now, profiles::run(seed, None, true).now, "tracing changes a run");
    }
    assert_ne!(trace_text(4), trace_text(5));
}

fn is_found(disabled_safeguard: DisabledSafeguard, invariant: u8) -> bool {
    (0..300)
        .filter_map(|seed| profiles::run(seed, Some(disabled_safeguard), false).checks.violation)
        .any(|it| it.invariant == invariant)
}

fn without_the_fence_two_primaries_are_found() {
    assert!(is_found(DisabledSafeguard::Fence, 1));
}

fn without_the_empty_start_guard_a_wiped_replica_is_found() {
    assert!(is_found(DisabledSafeguard::StartGuard, 2));
}

fn a_fence_that_kills_is_found_to_destroy_the_last_copy() {
    assert!(is_found(DisabledSafeguard::Freeze, 7));
}

fn without_a_local_copy_a_killer_command_is_found_to_empty_the_cache() {
    assert!(is_found(DisabledSafeguard::LocalCopy, 7));
}

fn without_the_gate_an_acknowledged_write_is_found_to_be_lost() {
    assert!(is_found(DisabledSafeguard::Gate, 4));
}

fn without_a_spare_pod_a_rollout_is_found_to_lose_data() {
    assert!(is_found(DisabledSafeguard::SparePod, 3));
}
