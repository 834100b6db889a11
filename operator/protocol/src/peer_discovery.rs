//! Which addresses an agent sends its heartbeats to.
//!
//! Addresses come from DNS, from the operator, and from the peers that connect. A peer is remembered once it has been
//! heard, so a running cluster needs neither DNS nor the operator.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    time::Duration,
};

use crate::{
    failover::Time,
    record::in_same_group,
    wire::{PodRef, Settings},
};

/// A peer that was replaced, or removed by a scale-down, is forgotten after this long without a heartbeat.
const FORGET_AFTER: Duration = Duration::from_secs(10);
/// After this long without a heartbeat, a pod counts as missing and is looked up in DNS.
const MISSING_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct PeerDirectory {
    me: PodRef,
    /// Heartbeats are rarer with a longer fence time, so both timeouts above are at least this.
    fence: Duration,
    /// By UID, each with the time of its last heartbeat.
    heard: BTreeMap<String, (PodRef, Time)>,
    from_operator: BTreeSet<IpAddr>,
    from_dns: BTreeSet<IpAddr>,
}

impl PeerDirectory {
    pub fn new(me: PodRef) -> Self {
        let (heard, from_operator, from_dns) = Default::default();
        Self { me, fence: Duration::ZERO, heard, from_operator, from_dns }
    }

    /// Records a heartbeat. Returns whether the peer is new.
    pub fn heard_from(&mut self, now: Time, pod: PodRef) -> bool {
        self.heard.insert(pod.uid.clone(), (pod, now)).is_none()
    }

    pub fn set_operator_addresses(&mut self, addresses: BTreeSet<IpAddr>) {
        self.from_operator = addresses;
    }

    pub fn set_dns_addresses(&mut self, addresses: BTreeSet<IpAddr>) {
        self.from_dns = addresses;
    }

    /// Forgets the peers that are gone. Returns whether a pod is missing, so that a DNS lookup is needed.
    pub fn refresh(&mut self, now: Time, settings: &Settings) -> bool {
        self.fence = Duration::from_millis(settings.fence_ms);
        let known = self.heard.clone();
        self.heard.retain(|_, (pod, heard_at)| {
            let replaced = known.values().any(|(other, at)| other.name == pod.name && at > heard_at);
            now < *heard_at + FORGET_AFTER.max(self.fence) || (settings.pods.contains(&pod.name) && !replaced)
        });
        let is_present = |name: &String| self.present(now).chain([&self.me]).any(|pod| pod.name == *name);
        let all_present = settings.pods.iter().filter(|pod| in_same_group(pod, &self.me.name)).all(is_present);
        if all_present {
            self.from_dns.clear();
        }
        !all_present
    }

    /// The peers that are not missing.
    pub fn present(&self, now: Time) -> impl Iterator<Item = &PodRef> {
        self.heard.values().filter(move |(_, at)| now < *at + MISSING_AFTER.max(self.fence)).map(|(pod, _)| pod)
    }

    pub fn addresses(&self) -> BTreeSet<IpAddr> {
        let heard = self.heard.values().map(|(pod, _)| &pod.address);
        let all = heard.chain(&self.from_operator).chain(&self.from_dns).copied();
        all.filter(|address| *address != self.me.address).collect()
    }
}
