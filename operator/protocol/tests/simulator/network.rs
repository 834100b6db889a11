//! A model of the network: which messages arrive, and how late.

use std::{net::IpAddr, time::Duration};

use larder_protocol::failover::{FailoverInput, Heartbeat};

use crate::world::World;

/// The machine of the API server and the operator.
pub const CONTROL_PLANE: u64 = u64::MAX;

/// Nothing passes in this direction. `None` is every machine.
#[derive(Clone, Copy)]
pub struct Partition {
    pub from: Option<u64>,
    pub to: Option<u64>,
    pub until: Duration,
}

#[derive(Default)]
pub struct Network {
    pub partitions: Vec<Partition>,
    /// Until then, messages are dropped, delayed, reordered and repeated.
    pub lossy_until: Duration,
}

impl World {
    pub fn passes(&self, from: u64, to: u64) -> bool {
        let blocks = |cut: &Partition| {
            self.now < cut.until && cut.from.is_none_or(|end| end == from) && cut.to.is_none_or(|end| end == to)
        };
        !self.network.partitions.iter().any(blocks)
    }

    pub fn connects(&self, one: u64, other: u64) -> bool {
        self.passes(one, other) && self.passes(other, one)
    }

    pub fn is_lossy(&self) -> bool {
        self.now < self.network.lossy_until
    }

    pub fn latency(&mut self) -> Duration {
        match self.is_lossy() {
            true if self.rng.percent(5) => self.rng.millis(500, 5000),
            true if self.rng.percent(50) => self.rng.millis(1, 500),
            _ => self.rng.micros(100, 2000),
        }
    }

    pub fn pod_with_address(&self, address: IpAddr) -> Option<usize> {
        self.running().find(|pod| self.pods[*pod].address == address)
    }

    /// The kernel closes the connections of an agent that has died.
    pub fn close_links(&mut self, from: usize) {
        for to in 0..self.pods.len() {
            let boot = self.pods[to].agent.as_ref().map(|agent| agent.boot);
            if let Some(boot) = boot.filter(|_| self.passes(self.pods[from].machine, self.pods[to].machine)) {
                let arrival = self.now + self.latency();
                self.deliver(arrival, to, boot, FailoverInput::PeerDisconnected(self.pods[from].uid.clone()));
            }
        }
    }

    pub fn send(&mut self, from: usize, address: Option<IpAddr>, heartbeat: &Heartbeat) {
        for to in 0..self.pods.len() {
            let Some(boot) = self.pods[to].agent.as_ref().map(|agent| agent.boot) else { continue };
            let addressed = to != from && address.is_none_or(|address| address == self.pods[to].address);
            if !addressed || !self.passes(self.pods[from].machine, self.pods[to].machine) {
                continue;
            }
            if self.api.last_written.holder.as_ref().is_some_and(|holder| holder.uid == self.pods[to].uid) {
                self.counters.add("heartbeats to the holder", 1);
            }
            let copies = if self.is_lossy() { self.rng.pick(&[0, 0, 1, 1, 1, 1, 1, 2]) } else { 1 };
            for _ in 0..copies {
                let arrival = self.now + self.latency();
                let input = FailoverInput::Heartbeat(Box::new(heartbeat.clone()));
                let number = (heartbeat.boot, heartbeat.serial);
                self.as_agent(arrival, to, boot, move |world| {
                    let now = world.now;
                    let heard = world.agent(to).heard_at.entry(from).or_default();
                    if number > heard.0 {
                        *heard = (number, now);
                    }
                    world.step(to, input);
                });
            }
        }
    }
}
