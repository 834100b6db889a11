//! Faults drawn at random.

use std::time::Duration;

use crate::{
    engine::Stall,
    faults::{ClusterFault, PodFault},
    world::{MAX_PODS, World, ms},
};

/// One kind of fault, for this pod and this long.
type FaultKind = fn(&mut World, usize, Duration);

const CRASHES: &[FaultKind] = &[
    |world, pod, _| world.inject(pod, PodFault::CrashEngine),
    |world, pod, _| world.inject(pod, PodFault::CrashContainer),
    |world, pod, span| world.inject(pod, PodFault::PowerCut(span)),
    |world, pod, span| world.inject(pod, PodFault::Evict(span / 2)),
    |world, pod, _| world.inject(pod, PodFault::ForceDelete),
    |world, pod, _| world.inject(pod, PodFault::LoseVolume),
    |world, pod, _| world.inject(pod, PodFault::RollBackVolume),
    |world, pod, _| world.inject(pod, PodFault::DamageFiles),
    |world, _, span| world.inject_cluster_fault(ClusterFault::KillerCommand(PodFault::CrashEngine, span)),
    |world, _, _| world.stop_all(),
];

const STALLS: &[FaultKind] = &[
    |world, pod, span| world.inject(pod, PodFault::FreezeAgent(span)),
    |world, pod, span| world.inject(pod, PodFault::StallEngine(Stall::Script, span)),
    |world, pod, span| world.inject(pod, PodFault::StallEngine(Stall::Frozen, span)),
    |world, pod, span| world.inject(pod, PodFault::Lag(span, span * 2)),
    |world, _, span| world.lag_all(span, span * 2),
    |world, pod, _| world.inject(pod, PodFault::FullSync),
    |world, pod, _| world.inject(pod, PodFault::Gossip),
    |world, pod, span| world.inject(pod, PodFault::Stop(span)),
    |world, pod, span| world.inject(pod, PodFault::Starve(span * 2)),
    |world, pod, span| world.inject(pod, PodFault::FillDisk(span)),
];

const PARTITIONS: &[FaultKind] = &[
    |world, pod, span| world.inject(pod, PodFault::Isolate(span)),
    |world, pod, span| world.inject(pod, PodFault::DropInbound(span)),
    |world, pod, span| world.inject(pod, PodFault::DropOutbound(span)),
    |world, pod, span| world.cut_from_some(pod, |other| PodFault::CutTo(other, span * 2)),
    |world, pod, span| world.cut_from_some(pod, |other| PodFault::CutBetween(other, span * 2)),
    |world, _, span| world.inject_cluster_fault(ClusterFault::LossyNetwork(span * 2)),
];

const CONTROL_PLANE: &[FaultKind] = &[
    |world, pod, span| world.inject(pod, PodFault::CutFromApi(span)),
    |world, _, span| world.inject_cluster_fault(ClusterFault::ApiOutage(span)),
    |world, _, span| world.inject_cluster_fault(ClusterFault::OperatorOutage(span)),
    |world, _, span| world.inject_cluster_fault(ClusterFault::LoseSwapReplies(span * 2)),
    |world, _, span| world.inject_cluster_fault(ClusterFault::DelaySwaps(span)),
    |world, _, _| world.inject_cluster_fault(ClusterFault::DeleteLease),
    |world, _, _| world.inject_cluster_fault(ClusterFault::DamageLease),
    |world, _, _| world.inject_cluster_fault(ClusterFault::RestoreLease { recreates: false }),
    |world, _, _| world.inject_cluster_fault(ClusterFault::RestoreLease { recreates: true }),
];

const USER_ACTIONS: &[FaultKind] = &[
    |world, pod, _| world.inject(pod, PodFault::Force),
    |world, _, _| world.inject_cluster_fault(ClusterFault::SnapshotVolumes),
    |world, _, _| world.inject_cluster_fault(ClusterFault::BackUpLease),
    |world, _, _| world.change_fence(),
    |world, _, _| world.change_spec(),
    |world, _, _| world.change_spec(),
];

#[derive(Default)]
pub struct Chaos {
    kinds: Vec<FaultKind>,
    /// The chance, in percent, that a fault follows right after a node logs an event.
    targeted_fault_chance: u64,
    targeted_faults_left: u32,
}

impl World {
    /// Most runs get only a few kinds of fault, since a rare interaction needs the same few to coincide many times.
    pub fn choose_chaos(&mut self) {
        let groups = [CRASHES, STALLS, PARTITIONS, CONTROL_PLANE, USER_ACTIONS];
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
        self.chaos = Chaos { kinds, targeted_fault_chance: self.rng.pick(&[0, 5, 15, 30]), targeted_faults_left: 15 };
    }

    pub fn inject_random_fault(&mut self, pod: usize) {
        if !self.chaos.kinds.is_empty() {
            let (kind, span) = (self.rng.pick(&self.chaos.kinds), self.some_time());
            kind(self, pod, span);
        }
    }

    pub fn inject_after_event(&mut self, pod: usize) {
        if self.chaos.targeted_faults_left > 0 && self.rng.percent(self.chaos.targeted_fault_chance) {
            self.chaos.targeted_faults_left -= 1;
            let delay = if self.rng.percent(70) { self.rng.micros(0, 15_000) } else { self.rng.millis(15, 400) };
            self.after(delay, move |world| world.inject_random_fault(pod));
        }
    }

    /// A duration from 1 ms to 7 fence times, and often close to one fence time.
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
    pub fn change_spec(&mut self) {
        let change = match self.rng.between(0, 10) {
            0..=2 => ClusterFault::Scale(self.rng.between(1, MAX_PODS as u64) as usize),
            3..=5 => ClusterFault::Switchover(self.rng.between(0, self.operator.wanted as u64 - 1) as usize),
            6 => ClusterFault::Restart,
            7 => ClusterFault::Upgrade,
            8 => ClusterFault::Downgrade,
            9 => ClusterFault::ChangeDurability,
            _ => return self.change_fence(),
        };
        self.inject_cluster_fault(change);
    }

    fn change_fence(&mut self) {
        let fence = ms(self.rng.pick(&[500, 1000, 2000, 5000]));
        self.inject_cluster_fault(ClusterFault::SetFence(fence));
    }

    /// Each replica lags by its own amount, up to `most`.
    pub fn lag_all(&mut self, most: Duration, span: Duration) {
        for pod in self.running().collect::<Vec<_>>() {
            let lag = most / 100 * self.rng.pick(&[0, 10, 40, 100, 100]);
            self.inject(pod, PodFault::Lag(lag, span));
        }
    }

    fn cut_from_some(&mut self, pod: usize, cut: impl Fn(usize) -> PodFault) {
        for other in self.running().collect::<Vec<_>>() {
            if other != pod && self.rng.percent(70) {
                self.inject(pod, cut(other));
            }
        }
    }

    /// Every pod stops at once, and they return in any order.
    fn stop_all(&mut self) {
        self.counters.add("stops of all pods", 1);
        let graceful = self.rng.percent(30);
        for pod in self.running().collect::<Vec<_>>() {
            let span = self.some_time();
            self.inject(pod, if graceful { PodFault::Evict(span) } else { PodFault::PowerCut(span) });
        }
    }
}
