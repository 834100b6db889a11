//! Views of a shard with the nodes `a` and `b`, as seen by `a`, and a harness around a [`ShardMachine`].

use std::time::Duration;

use larder_protocol::shards::{
    ClusterView, MigrationMethod, NodeReport, SlotMigration, Slots,
    agent::{ShardAction, ShardConfig, ShardInput, ShardMachine, ShardSample},
};

/// Each of these is a line of `CLUSTER NODES` from the flags on. `REPLICA` follows `b`, and `MY_REPLICA` follows `a`.
pub const PRIMARY: &str = "master - 0 0 1 connected 0-999";
pub const FAILED_PRIMARY: &str = "master,fail - 0 0 1 disconnected 0-999";
pub const PROMOTED: &str = "master - 0 0 2 connected 0-999";
pub const NO_SLOTS: &str = "master - 0 0 0 connected";
pub const FAILED: &str = "master,fail - 0 0 0 disconnected";
pub const REPLICA: &str = "slave b 0 0 1 connected";
pub const MY_REPLICA: &str = "slave a 0 0 1 connected";

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn slots(text: &str) -> Slots {
    text.parse().unwrap()
}

pub fn view(a: &str, b: &str) -> ClusterView {
    ClusterView::parse(&format!("a 10.0.0.1:6379@16379 myself,{a}\nb 10.0.0.2:6379@16379 {b}\n")).unwrap()
}

/// An engine that has keys and open ports. If it is a replica, its link is up.
pub fn sample(a: &str, b: &str) -> ShardSample {
    let is_primary = a.starts_with("master");
    ShardSample {
        view: Some(view(a, b)),
        cluster_ok: true,
        ports_open: true,
        is_primary,
        link_up: !is_primary,
        has_keys: true,
        has_replica: b == MY_REPLICA,
        offset: 77,
        ..ShardSample::default()
    }
}

/// From `a` to `b`, in a cluster of two shards.
pub fn migration(range: &str, method: MigrationMethod) -> SlotMigration {
    SlotMigration { slots: slots(range), from: "a".into(), to: "b".into(), method, shards: 2 }
}

pub fn config() -> ShardConfig {
    ShardConfig {
        node_timeout: secs(5),
        hang_timeout: secs(20),
        shards: Some(2),
        expects_replicas: true,
        has_volume: true,
    }
}

pub struct ShardHarness {
    pub machine: ShardMachine,
    pub now: Duration,
}

impl ShardHarness {
    pub fn new() -> Self {
        Self { machine: ShardMachine::new(secs(100), config()), now: secs(100) }
    }

    pub fn with(sample: ShardSample) -> Self {
        let mut harness = Self::new();
        harness.observe(sample);
        harness
    }

    /// Returns the actions, without those for traces.
    pub fn step(&mut self, input: ShardInput) -> Vec<ShardAction> {
        let mut actions = self.machine.step(self.now, input);
        actions.retain(|action| !matches!(action, ShardAction::BeginTrace(_) | ShardAction::EndTrace));
        actions
    }

    pub fn observe(&mut self, sample: ShardSample) -> Vec<ShardAction> {
        self.step(ShardInput::Sample(Box::new(sample)))
    }

    /// Lets time pass, and delivers every tick on time.
    pub fn run_for(&mut self, span: Duration) -> Vec<ShardAction> {
        let (end, mut actions) = (self.now + span, Vec::new());
        while self.machine.wake_at() <= end {
            self.now = self.machine.wake_at().max(self.now);
            actions.extend(self.step(ShardInput::Tick));
        }
        self.now = end;
        actions
    }

    pub fn node(&self) -> &NodeReport {
        self.machine.node().expect("the machine has a report")
    }
}
