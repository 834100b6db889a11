//! The state of one run. At each step, one pod or link is chosen at random, and makes progress.

use std::{collections::BTreeMap, time::Duration};

use larder_protocol::{
    record::LeaseRecord,
    shards::{Ownership, Slots, assign},
};

use crate::{agent::Pod, engine::Keys, rng::Rng};

pub const SHARDS: usize = 3;
pub const PODS: usize = SHARDS * 2;
const KEYS: u64 = 16;
const STEP: Duration = Duration::from_millis(10);
const STEPS_WITH_FAULTS: usize = 4000;
const STEPS_TO_CONVERGE: usize = 30_000;

/// A safeguard that a run can leave out, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// Each epoch has its own replication password.
    EpochPasswords,
    /// A new primary claims the slots in the Lease, and not those that it has heard of.
    SlotsFromLease,
    /// A new primary of a source leaves out the slots of an open transfer.
    SourceRecord,
    /// The last keys are copied while writes are paused.
    FinalPause,
    /// The target ends an atomic import before it commits, so that its engine can no longer drop the keys.
    KeepKeys,
    /// The target's replica has the keys before the target commits.
    TargetSync,
    /// A primary that gossip has demoted is promoted again.
    PromotionAgain,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Violation {
    Lost { slot: u16, write: u32 },
    NoConvergence,
}

pub struct World {
    pub rng: Rng,
    pub now: Duration,
    pub pods: Vec<Pod>,
    pub leases: Vec<LeaseRecord>,
    /// The number of shards in the spec.
    pub wanted: u32,
    /// The engines move slots as Valkey does.
    pub is_atomic: bool,
    acknowledged: Keys,
    last_id: u32,
    disabled: Option<Guard>,
    pub violation: Option<Violation>,
    pub counts: BTreeMap<&'static str, u64>,
    traced: bool,
}

impl World {
    pub fn run(seed: u64, disabled: Option<Guard>, traced: bool) -> Self {
        let shares = assign(&(0..SHARDS as u32).map(|shard| (shard, Slots::default())).collect(), &Slots::all(), 2);
        let lease = |shard: u32| LeaseRecord {
            ownership: Some(Ownership::new(shares.get(&shard).cloned().unwrap_or_default())),
            ..LeaseRecord::default()
        };
        let (now, pods, acknowledged, last_id, violation, counts) = Default::default();
        let (rng, leases) = (Rng::new(seed), (0..SHARDS as u32).map(lease).collect());
        let mut world = Self {
            rng,
            now,
            pods,
            leases,
            wanted: 2,
            is_atomic: seed % 2 == 1,
            acknowledged,
            last_id,
            disabled,
            violation,
            counts,
            traced,
        };
        world.pods = (0..PODS).map(|pod| world.new_pod(pod)).collect();
        (0..SHARDS).for_each(|shard| world.give_lease_to(shard * 2));
        world.converge();
        for _ in 0..STEPS_WITH_FAULTS {
            world.step();
            world.inject_fault();
        }
        world.pods.iter_mut().for_each(|pod| (pod.cut_until, pod.deaf_until) = Default::default());
        world.converge();
        (0..KEYS).for_each(|key| (0..PODS).for_each(|pod| world.write(pod, key)));
        world
    }

    pub fn has(&self, guard: Guard) -> bool {
        self.disabled != Some(guard)
    }

    pub fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    pub fn count(&mut self, event: &'static str) {
        *self.counts.entry(event).or_default() += 1;
    }

    pub fn trace(&self, pod: usize, text: impl FnOnce() -> String) {
        if self.traced && self.violation.is_none() {
            let me = &self.pods[pod].engine.view.me;
            println!(
                "{:7.2} {} ({} epoch {} [{}]): {}",
                self.now.as_secs_f64(),
                self.pods[pod].name,
                me.id,
                me.epoch,
                me.slots,
                text()
            );
        }
    }

    pub fn is_cut_off(&self, pod: usize) -> bool {
        self.now < self.pods[pod].cut_until
    }

    pub fn connects(&self, one: usize, other: usize) -> bool {
        !self.is_cut_off(one) && !self.is_cut_off(other)
    }

    pub fn pod_with_id(&self, id: &str) -> Option<usize> {
        self.pods.iter().position(|pod| pod.engine.id() == id)
    }

    fn some_pod(&mut self) -> usize {
        self.rng.between(0, PODS as u64 - 1) as usize
    }

    fn step(&mut self) {
        self.now += STEP;
        let (pod, other) = (self.some_pod(), self.some_pod());
        match self.rng.between(0, 19) {
            0..=4 => self.gossip(pod, other),
            5..=9 => self.run_agent(pod),
            10..=14 => self.run_task(pod),
            15 => drop(self.replicate(pod)),
            16 => self.run_operator(),
            _ => {
                let key = self.rng.between(0, KEYS - 1);
                (0..PODS).for_each(|pod| self.write(pod, key));
            }
        }
    }

    fn converge(&mut self) {
        for step in 0..STEPS_TO_CONVERGE {
            if self.violation.is_some() || (step % 50 == 0 && self.is_settled()) {
                return;
            }
            self.step();
        }
        (0..PODS).for_each(|pod| self.trace(pod, || format!("{:?}", self.pods[pod].engine.view)));
        self.violation = Some(Violation::NoConvergence);
    }

    /// A pod fails only while its shard has two copies. Faults are far more likely at a pod that is moving slots.
    fn inject_fault(&mut self) {
        let (pod, until) = (self.some_pod(), self.now + self.rng.millis(100, 6000));
        if self.rng.between(0, if self.pods[pod].task.is_some() { 60 } else { 300 }) > 0 {
            return;
        }
        let lease = &self.leases[pod / 2];
        let members = lease.holder.iter().chain(&lease.eligible).filter_map(|member| self.pod_with_id(&member.run_id));
        let is_redundant = members.filter(|member| !self.is_cut_off(*member)).count() == 2;
        let fault = self.rng.pick(&["crash", "cut", "deafness", "new spec"]);
        match fault {
            "crash" if is_redundant => self.pods[pod] = self.new_pod(pod),
            "cut" if is_redundant => self.pods[pod].cut_until = until,
            "deafness" => self.pods[pod].deaf_until = until,
            "new spec" => self.wanted = self.rng.between(1, SHARDS as u64) as u32,
            _ => return,
        }
        self.trace(pod, || format!("* {fault}"));
    }

    pub fn hears(&self, one: usize, other: usize) -> bool {
        one != other && self.connects(one, other) && [one, other].iter().all(|it| self.now >= self.pods[*it].deaf_until)
    }

    pub fn gossip(&mut self, from: usize, to: usize) {
        let (sender, epoch) = (self.pods[from].engine.view.me.clone(), self.pods[from].engine.current_epoch);
        if !self.hears(from, to) || self.pods[to].engine.view.find(&sender.id).is_none() {
            return;
        }
        let before = self.pods[to].engine.view.me.clone();
        if self.pods[to].engine.hear(&sender, epoch) {
            self.count("an epoch collision");
        }
        if before != self.pods[to].engine.view.me {
            self.trace(to, || format!("has heard {sender:?}"));
        }
        if let Some(node) = self.pods[to].engine.correction_for(&sender) {
            let engine = &mut self.pods[from].engine;
            if engine.view.find(&node.id).is_some_and(|known| known.epoch < node.epoch) {
                engine.hear(&node, node.epoch);
                self.trace(from, || format!("is told of {node:?}"));
            }
        }
    }

    /// The pod whose data this one's engine can copy now.
    pub fn source_of(&self, pod: usize) -> Option<usize> {
        let engine = &self.pods[pod].engine;
        let source = self.pod_with_id(engine.view.me.follows.as_ref()?)?;
        let is_accepted =
            engine.gives.is_some() && engine.gives == self.pods[source].engine.accepts && source / 2 == pod / 2;
        let can_serve = self.pods[source].engine.is_primary() && self.connects(pod, source);
        (can_serve && (is_accepted || !self.has(Guard::EpochPasswords))).then_some(source)
    }

    pub fn replicate(&mut self, pod: usize) -> Option<usize> {
        let source = self.source_of(pod)?;
        self.pods[pod].engine.keys = self.pods[source].engine.keys.clone();
        Some(source)
    }

    /// The gate acknowledges a write once each eligible replica has it or, if there is none, while the Lease names this pod.
    fn write(&mut self, pod: usize, key: u64) {
        let slot = (key * 16384 / KEYS) as u16;
        if !self.pods[pod].engine.takes_write(slot) || !self.pods[pod].believes_it_holds() {
            return;
        }
        let write = self.new_id();
        self.pods[pod].engine.keys.entry(slot).or_default().push(write);
        let is_acknowledged = match self.pods[pod].lease.eligible.first() {
            Some(member) => self.pod_with_id(&member.run_id).and_then(|replica| self.replicate(replica)) == Some(pod),
            None => self.holds_lease(pod),
        };
        if is_acknowledged {
            let (earlier, found) = (self.acknowledged.entry(slot).or_default(), &self.pods[pod].engine.keys[&slot]);
            let lost = earlier.iter().find(|write| found.binary_search(write).is_err()).copied();
            earlier.push(write);
            if let Some(write) = lost {
                self.trace(pod, || format!("acknowledges a write to slot {slot}, which lacks write {write}"));
                self.violation.get_or_insert(Violation::Lost { slot, write });
            }
        }
    }
}
