//! Scripted scenarios. Every invariant is checked in them too, so each asserts only what is specific to it.

pub mod downtime;
pub mod durability;
pub mod fencing;
pub mod last_copy;
pub mod lost_lease;
pub mod overhead;
pub mod recovery;
pub mod standby;

use std::{panic, time::Duration};

use larder_protocol::{
    failover::{AgentState, ElectionWait},
    record::LeaseRecord,
};

use crate::{
    faults::{ClusterFault, PodFault},
    invariants::Guarantee,
    pod::pod_name,
    world::{Setup, World, ms, secs},
};

const FENCE: Duration = secs(2);

/// Longer than any scenario.
const FOREVER: Duration = secs(600);

#[derive(Clone, Copy, PartialEq, Eq)]
enum StorageKind {
    Memory,
    Volumes,
}

fn setup(pods: usize) -> Setup {
    Setup {
        pods,
        volumes: false,
        gated: true,
        fence: FENCE,
        skew: 10,
        traffic: 100,
        save_time: ms(100),
        guarantee: Guarantee::BoundedLoss,
        sharded: false,
        disabled_safeguard: None,
        standby: None,
        traced: true,
    }
}

/// A settled cluster with data. The first pods are indexed by their ordinals, and pod 0 is the primary.
fn settled(seed: u64, pods: usize, storage: StorageKind, gated: bool) -> World {
    let mut world = World::new(seed, Setup { volumes: storage == StorageKind::Volumes, gated, ..setup(pods) });
    world.converge();
    world.inject_cluster_fault(ClusterFault::Switchover(0));
    world.converge();
    let phase = world.rng.millis(0, 1000);
    world.run_for(phase);
    world
}

/// Plays a scenario under `durability: Async`.
fn play(pods: usize, storage: StorageKind, scenario: impl Fn(&mut World)) {
    play_with(pods, storage, false, scenario);
}

/// Plays a scenario with several seeds. Afterwards the faults end, and the cluster must converge.
fn play_with(pods: usize, storage: StorageKind, gated: bool, scenario: impl Fn(&mut World)) {
    for seed in 0..12 {
        let mut world = settled(seed, pods, storage, gated);
        let played = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            scenario(&mut world);
            world.heal();
            world.converge();
        }));
        assert!(played.is_ok() && world.checks.violation.is_none(), "seed {seed}\n{}", world.trace_text());
    }
}

fn waits_for(ordinals: &[usize]) -> ElectionWait {
    ElectionWait::Pods(ordinals.iter().copied().map(pod_name).collect())
}

fn cut_power_to_all(world: &mut World) {
    for pod in world.running().collect::<Vec<_>>() {
        world.inject(pod, PodFault::PowerCut(FOREVER));
    }
}

fn bring_back(world: &mut World, ordinals: &[usize]) {
    ordinals.iter().for_each(|ordinal| world.operator.pending_until[*ordinal] = world.now);
}

impl World {
    /// Runs until `done` holds, and returns how long that took.
    #[track_caller]
    fn expect(&mut self, what: &str, done: impl Fn(&Self) -> bool) -> Duration {
        let start = self.now;
        assert!(self.run_until(secs(40), done), "expected that {what}");
        self.now - start
    }

    #[track_caller]
    fn expect_primary(&mut self, ordinal: usize) -> Duration {
        self.expect(&format!("pod {ordinal} takes writes"), |world| world.serving() == Some(ordinal))
    }

    #[track_caller]
    fn expect_new_primary(&mut self) -> Duration {
        self.expect("another pod takes writes", |world| world.serving().is_some_and(|ordinal| ordinal != 0))
    }

    #[track_caller]
    fn expect_eligible(&mut self, ordinals: &[usize]) {
        let pods: Vec<String> = ordinals.iter().copied().map(pod_name).collect();
        self.expect(&format!("{pods:?} are eligible"), |world| {
            world.record().eligible.iter().map(|it| &it.pod).eq(&pods)
        });
    }

    #[track_caller]
    fn expect_waiting(&mut self, ordinal: usize, waiting: ElectionWait) {
        let state = Some(AgentState::Electing(waiting));
        self.expect(&format!("pod {ordinal} is {state:?}"), |world| {
            world.pod_at(ordinal).and_then(|pod| world.state(pod)) == state
        });
    }

    #[track_caller]
    fn expect_no_primary_for(&mut self, span: Duration) {
        assert!(!self.run_until(span, |world| world.writers().next().is_some()), "expected no primary");
    }

    #[track_caller]
    fn expect_service_for(&mut self, span: Duration) {
        assert!(!self.run_until(span, |world| world.serving() != Some(0)), "expected pod 0 to keep taking writes");
    }

    /// The ordinal of the pod that takes writes.
    fn serving(&self) -> Option<usize> {
        let serves = |pod: &usize| self.pods[*pod].engine.as_ref().is_some_and(|engine| engine.takes_writes(self.now));
        self.writers().find(serves).map(|pod| self.pods[pod].ordinal)
    }

    fn record(&self) -> &LeaseRecord {
        &self.api.last_written
    }

    fn writes_lost(&self) -> u64 {
        self.counters.of("acknowledged writes lost")
    }

    /// Stops the clients, and lets the replicas catch up, so that a failover need lose nothing.
    fn drain(&mut self) {
        self.setup.traffic = 0;
        self.run_for(ms(1500));
    }
}
