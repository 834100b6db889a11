//! A source and its standby. A promotion on either side is checked against the writes that both have acknowledged.

use std::{panic, time::Duration};

use larder_protocol::standby::{CopyState, StandbyRole};

use super::{FENCE, FOREVER};
use crate::{
    engine::Stall,
    faults::{ClusterFault, PodFault},
    invariants::Guarantee,
    pair::Pair,
    rng::Rng,
    world::{Setup, ms, secs},
};

crate::tests![
    a_planned_switch_loses_nothing_and_needs_no_full_copy,
    one_spec_alone_changes_nothing,
    switches_and_failures_in_any_order_lose_no_acknowledged_write,
    a_source_that_was_replaced_stops_and_keeps_its_data_until_a_user_accepts_the_new_one,
    a_standby_does_not_copy_a_source_that_has_lost_its_data,
    a_switch_that_is_withdrawn_halfway_gives_the_role_back,
];

fn play(seeds: u64, setup: impl Fn(u64) -> (usize, bool, Guarantee), scenario: impl Fn(&mut Pair, &mut Rng)) {
    for seed in 0..seeds {
        let (pods, gated, guarantee) = setup(seed);
        let mut pair = Pair::new(seed, &Setup { gated, guarantee, ..super::setup(pods) });
        let played = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            pair.settle_with_source(0);
            pair.full_copies = 0;
            scenario(&mut pair, &mut Rng::new(seed));
        }));
        let [first, second] = pair.sides.each_ref().map(|side| side.trace_text());
        assert!(played.is_ok() && !pair.has_violation(), "seed {seed}\nSIDE 0\n{first}\nSIDE 1\n{second}");
    }
}

impl Pair {
    #[track_caller]
    fn expect(&mut self, what: &str, done: impl Fn(&Self) -> bool) -> Duration {
        let start = self.now();
        assert!(self.run_until(secs(120), done), "expected that {what}");
        self.now() - start
    }

    fn holder(&self, side: usize) -> Option<usize> {
        let (world, holder) = (&self.sides[side], self.sides[side].api.last_written.holder.as_ref()?);
        world.running().find(|pod| world.pods[*pod].runs(holder))
    }

    fn copy_state(&self, side: usize) -> Option<CopyState> {
        let agent = self.sides[side].pods[self.holder(side)?].agent.as_ref()?;
        Some(agent.machine.standby_report()?.copy?.state)
    }

    fn keys(&self, side: usize) -> usize {
        let engine = self.holder(side).and_then(|pod| self.sides[side].pods[pod].engine.as_ref());
        engine.map_or(0, |engine| self.history.count(engine.keys))
    }

    #[track_caller]
    fn settle_with_source(&mut self, source: usize) {
        let written = self.history.count(self.history.latest());
        self.expect(&format!("side {source} is the source, and the other follows it"), |pair| {
            pair.takes_writes(source)
                && pair.record(1 - source).role == StandbyRole::Standby
                && pair.copy_state(1 - source) == Some(CopyState::Streaming)
                && pair.keys(1 - source) > written
                && pair.sides.iter().all(|side| side.is_settled())
        });
    }

    fn ask_for_source(&mut self, source: usize) {
        [0, 1].into_iter().for_each(|side| self.config(side).wants_source = side == source);
    }

    fn cut_link(&mut self, span: Duration) {
        self.cut_until = self.now() + span;
    }
}

fn a_planned_switch_loses_nothing_and_needs_no_full_copy() {
    let setup = |seed| (1 + seed as usize % 3, seed % 2 == 0, Guarantee::NoLoss);
    play(24, setup, |pair, rng| {
        for source in [1, 0, 1] {
            pair.run_for(rng.millis(0, 1000));
            pair.ask_for_source(source);
            pair.expect("the old source stops", |pair| !pair.takes_writes(1 - source));
            let gap = pair.expect("the new source takes writes", |pair| pair.takes_writes(source));
            assert!(gap < FENCE, "{gap:?}");
            pair.settle_with_source(source);
        }
        assert_eq!((pair.full_copies, pair.record(1).term), (0, 4));
    });
}

fn one_spec_alone_changes_nothing() {
    play(
        4,
        |_| (3, true, Guarantee::NoLoss),
        |pair, rng| {
            let first = rng.pick(&[0, 1]);
            pair.config(first).wants_source = first == 1;
            assert!(!pair.run_until(secs(20), |pair| !pair.takes_writes(0) || pair.takes_writes(1)));
            pair.ask_for_source(1);
            pair.settle_with_source(1);
        },
    );
}

fn switches_and_failures_in_any_order_lose_no_acknowledged_write() {
    let seeds = std::env::var("LARDER_STANDBY_SEEDS").map_or(60, |count| count.parse().expect("a number"));
    play(
        seeds,
        |_| (3, true, Guarantee::KeepsData),
        |pair, rng| {
            for _ in 0..12 {
                let (side, span) = (rng.pick(&[0, 1]), rng.millis(100, 8000));
                match rng.pick(&[0, 0, 0, 1]) {
                    0 => pair.ask_for_source(side),
                    _ => pair.config(side).wants_source = rng.percent(50),
                }
                // Most faults land within the switch.
                pair.run_for(rng.millis(0, 1500));
                let (side, ordinal) = (rng.pick(&[0, 1]), rng.pick(&[0, 1, 2]));
                let pod = pair.holder(side).filter(|_| rng.percent(60)).or(pair.sides[side].pod_at(ordinal));
                let of_pod = rng.pick(&[
                    PodFault::CrashEngine,
                    PodFault::CrashContainer,
                    PodFault::Evict(span),
                    PodFault::FreezeAgent(span),
                    PodFault::StallEngine(Stall::Frozen, span),
                    PodFault::Isolate(span),
                    PodFault::CutFromApi(span),
                ]);
                let of_cluster = rng.pick(&[
                    ClusterFault::ApiOutage(span),
                    ClusterFault::LoseSwapReplies(span),
                    ClusterFault::DelaySwaps(span),
                    ClusterFault::OperatorOutage(span),
                    ClusterFault::Restart,
                ]);
                // The promise is for the loss of one pod.
                let has_copies = pair.sides[side].is_settled();
                match (rng.pick(&[0, 0, 1, 2]), pod) {
                    (0, Some(pod)) if has_copies => pair.on(side, |world| world.inject(pod, of_pod)),
                    (1, _) => pair.on(side, |world| world.inject_cluster_fault(of_cluster)),
                    _ => pair.cut_link(span),
                }
                pair.run_for(rng.millis(0, 10_000));
            }
            let source = rng.pick(&[0, 1]);
            pair.ask_for_source(source);
            pair.run_for(secs(10));
            pair.settle_with_source(source);
        },
    );
}

fn a_source_that_was_replaced_stops_and_keeps_its_data_until_a_user_accepts_the_new_one() {
    play(
        8,
        |seed| (3, seed % 2 == 0, Guarantee::BoundedLoss),
        |pair, _| {
            pair.cut_link(FOREVER);
            pair.config(1).wants_source = true;
            assert!(!pair.run_until(secs(20), |pair| !pair.takes_writes(0) || pair.takes_writes(1)));

            // From here on, each side has writes that the other lacks.
            pair.may_split = true;
            for side in &mut pair.sides {
                side.limits.unfenced.extend(side.api.last_written.holder.clone());
                side.limits.unbounded = side.api.last_written.holder.clone();
            }
            pair.config(1).forced_term = Some(3);
            pair.expect("the standby takes writes", |pair| pair.takes_writes(1));
            pair.cut_link(Duration::ZERO);
            assert!(pair.expect("the old source stops", |pair| !pair.takes_writes(0)) < secs(3));
            let diverged = pair.keys(0);
            pair.config(0).wants_source = false;
            assert!(!pair.run_until(secs(20), |pair| pair.takes_writes(0)) && pair.takes_writes(1));
            assert_eq!((pair.record(0).role, pair.keys(0), pair.full_copies), (StandbyRole::Diverged, diverged, 0));

            pair.config(0).accepted = Vec::from_iter(pair.record(1).data_id);
            pair.settle_with_source(1);
            assert_eq!(pair.full_copies, 1);
        },
    );
}

fn a_standby_does_not_copy_a_source_that_has_lost_its_data() {
    play(
        8,
        |_| (3, true, Guarantee::BoundedLoss),
        |pair, rng| {
            pair.sides[0].setup.traffic = 0;
            pair.run_for(secs(1));
            let (copied, loses_lease) = (pair.keys(1), rng.percent(50));
            pair.on(0, |world| {
                loses_lease.then(|| world.inject_cluster_fault(ClusterFault::DeleteLease));
                Vec::from_iter(world.running())
                    .into_iter()
                    .for_each(|pod| world.inject(pod, PodFault::PowerCut(ms(500))));
            });
            pair.expect("the standby stops", |pair| pair.copy_state(1) == Some(CopyState::OtherData));
            pair.run_for(secs(20));
            assert_eq!((pair.keys(0), pair.keys(1), pair.full_copies), (0, copied, 0));
        },
    );
}

fn a_switch_that_is_withdrawn_halfway_gives_the_role_back() {
    play(
        8,
        |seed| (3, seed % 2 == 0, Guarantee::NoLoss),
        |pair, _| {
            pair.ask_for_source(1);
            pair.expect("the source releases its role", |pair| pair.record(0).role == StandbyRole::Released);
            pair.cut_link(secs(20));
            pair.ask_for_source(0);
            pair.run_for(secs(1));
            assert!(!pair.run_until(secs(18), |pair| pair.takes_writes(0) || pair.takes_writes(1)));
            assert!(!pair.run_until(secs(20), |pair| pair.takes_writes(1)));
            pair.settle_with_source(0);
            assert_eq!(pair.full_copies, 0);
        },
    );
}
