//! Faults drawn at random.

use std::time::Duration;

use crate::{
    engine::Stall,
    faults::{Blow, Upset},
    world::{MAX_PODS, World, ms},
};

/// One kind of fault, for this pod and this long.
type Kind = fn(&mut World, usize, Duration);

const DEATHS: &[Kind] = &[
    |world, pod, _| world.strike(pod, Blow::CrashEngine),
    |world, pod, _| world.strike(pod, Blow::CrashContainer),
    |world, pod, span| world.strike(pod, Blow::PowerCut(span)),
    |world, pod, span| world.strike(pod, Blow::Evict(span / 2)),
    |world, pod, _| world.strike(pod, Blow::ForceDelete),
    |world, pod, _| world.strike(pod, Blow::LoseVolume),
    |world, pod, _| world.strike(pod, Blow::RollBackVolume),
    |world, _, _| world.stop_all(),
];

const STALLS: &[Kind] = &[
    |world, pod, span| world.strike(pod, Blow::FreezeAgent(span)),
    |world, pod, span| world.strike(pod, Blow::StallEngine(Stall::Script, span)),
    |world, pod, span| world.strike(pod, Blow::StallEngine(Stall::Frozen, span)),
    |world, pod, span| world.strike(pod, Blow::Lag(span, span * 2)),
    |world, _, span| world.lag_all(span, span * 2),
    |world, pod, _| world.strike(pod, Blow::FullSync),
];

const PARTITIONS: &[Kind] = &[
    |world, pod, span| world.strike(pod, Blow::Isolate(span)),
    |world, pod, span| world.strike(pod, Blow::Deafen(span)),
    |world, pod, span| world.strike(pod, Blow::Mute(span)),
    |world, pod, span| world.cut_from_some(pod, |other| Blow::CutTo(other, span * 2)),
    |world, pod, span| world.cut_from_some(pod, |other| Blow::CutBetween(other, span * 2)),
    |world, _, span| world.upset(Upset::LossyNetwork(span * 2)),
];

const CONTROL_PLANE: &[Kind] = &[
    |world, pod, span| world.strike(pod, Blow::CutFromApi(span)),
    |world, _, span| world.upset(Upset::ApiAway(span)),
    |world, _, span| world.upset(Upset::OperatorAway(span)),
    |world, _, span| world.upset(Upset::LoseSwapReplies(span * 2)),
    |world, _, span| world.upset(Upset::HoldSwaps(span)),
    |world, _, _| world.upset(Upset::DeleteLease),
    |world, _, _| world.upset(Upset::DamageLease),
];

const USERS: &[Kind] = &[
    |world, pod, _| world.strike(pod, Blow::Force),
    |world, _, _| world.upset(Upset::SnapshotVolumes),
    |world, _, _| world.change_fence(),
    |world, _, _| world.change_spec(1),
    |world, _, _| world.change_spec(1),
];

#[derive(Default)]
pub struct Chaos {
    kinds: Vec<Kind>,
    /// The chance, in percent, that a fault strikes just as a node takes a step that matters.
    ambush: u64,
    ambushes_left: u32,
}

impl World {
    /// Most runs get only a few kinds of fault, since a rare coincidence needs the same few to meet again and again.
    pub fn choose_chaos(&mut self) {
        let groups = [DEATHS, STALLS, PARTITIONS, CONTROL_PLANE, USERS];
        let kinds = match self.rng.percent(20) {
            true => groups.concat(),
            false => {
                let mut kinds = vec![self.rng.pick(PARTITIONS)];
                for group in groups.iter().flat_map(|group| [group; 2]) {
                    if self.rng.percent(45) {
                        kinds.push(self.rng.pick(group));
                    }
                }
                kinds
            }
        };
        self.chaos = Chaos { kinds, ambush: self.rng.pick(&[0, 5, 15, 30]), ambushes_left: 15 };
    }

    pub fn strike_at_random(&mut self, pod: usize) {
        if !self.chaos.kinds.is_empty() {
            let (kind, span) = (self.rng.pick(&self.chaos.kinds), self.some_time());
            kind(self, pod, span);
        }
    }

    pub fn ambush(&mut self, pod: usize) {
        if self.chaos.ambushes_left > 0 && self.rng.percent(self.chaos.ambush) {
            self.chaos.ambushes_left -= 1;
            let delay = if self.rng.percent(70) { self.rng.micros(0, 15_000) } else { self.rng.millis(15, 400) };
            self.after(delay, move |world| world.strike_at_random(pod));
        }
    }

    /// From a blink to many fence times, and often close to one.
    pub fn some_time(&mut self) -> Duration {
        let fence = self.operator.fence.as_millis() as u64;
        let spans = [(1, fence / 2), (fence / 2, fence * 3 / 2), (fence, fence * 3), (fence, fence * 7)];
        let (low, high) = self.rng.pick(&spans);
        self.rng.millis(low, high)
    }

    /// Any pod, and a primary more often than the rest.
    pub fn some_pod(&mut self) -> Option<usize> {
        let pods: Vec<usize> = self.running().chain(self.writers()).collect();
        (!pods.is_empty()).then(|| self.rng.pick(&pods))
    }

    /// A change of spec, or a user's request.
    pub fn change_spec(&mut self, fewest_pods: usize) {
        let change = match self.rng.between(0, 9) {
            0..=2 => Upset::Scale(self.rng.between(fewest_pods as u64, MAX_PODS as u64) as usize),
            3..=5 => Upset::Switchover(self.rng.between(0, self.operator.wanted as u64 - 1) as usize),
            6 => Upset::Restart,
            7 => Upset::Upgrade,
            8 => Upset::Downgrade,
            _ => return self.change_fence(),
        };
        self.upset(change);
    }

    fn change_fence(&mut self) {
        let fence = ms(self.rng.pick(&[500, 1000, 2000, 5000]));
        self.upset(Upset::SetFence(fence));
    }

    /// Each replica lags by its own amount, up to `most`.
    pub fn lag_all(&mut self, most: Duration, span: Duration) {
        for pod in self.running().collect::<Vec<_>>() {
            let lag = most / 100 * self.rng.pick(&[0, 10, 40, 100, 100]);
            self.strike(pod, Blow::Lag(lag, span));
        }
    }

    fn cut_from_some(&mut self, pod: usize, cut: impl Fn(usize) -> Blow) {
        for other in self.running().collect::<Vec<_>>() {
            if other != pod && self.rng.percent(70) {
                self.strike(pod, cut(other));
            }
        }
    }

    /// Every pod stops at once, and they return in any order.
    fn stop_all(&mut self) {
        self.tally.add("stops of all pods", 1);
        let graceful = self.rng.percent(30);
        for pod in self.running().collect::<Vec<_>>() {
            let span = self.some_time();
            self.strike(pod, if graceful { Blow::Evict(span) } else { Blow::PowerCut(span) });
        }
    }
}
