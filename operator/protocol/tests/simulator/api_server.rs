//! A model of the API server with one Lease.

use std::time::Duration;

use larder_protocol::{
    failover::{FailoverInput, LeaseRequest, LeaseResponse, VersionedRecord},
    record::LeaseRecord,
    shards::{Ownership, Slots},
};

use crate::{
    network::CONTROL_PLANE,
    world::{Setup, World, trace},
};

pub struct ApiServer {
    pub lease: Option<VersionedRecord>,
    pub backup: Option<LeaseRecord>,
    /// The last record that an agent wrote. It outlives the Lease, so that the checks can use it.
    pub last_written: LeaseRecord,
    /// When its holder last changed. The write Service follows a moment later.
    pub last_claim: Duration,
    /// Until then, swaps are applied but their replies are lost.
    pub replies_lost_until: Duration,
    /// Until then, swaps are delayed on their way to the server.
    pub swaps_delayed_until: Duration,
    pub swaps_sent: u64,
}

impl ApiServer {
    pub fn new(setup: &Setup) -> Self {
        let ownership = setup.sharded.then(|| Ownership::new(Slots::all()));
        let record = LeaseRecord { fresh: true, ownership, lease_uid: Some("lease".into()), ..LeaseRecord::default() };
        Self {
            lease: Some(VersionedRecord {
                uid: "lease".into(),
                resource_version: "0".into(),
                record: record.clone(),
                is_foreign: false,
            }),
            backup: None,
            last_written: record,
            last_claim: Duration::ZERO,
            replies_lost_until: Duration::ZERO,
            swaps_delayed_until: Duration::ZERO,
            swaps_sent: 0,
        }
    }
}

impl World {
    pub fn api_is_up(&self) -> bool {
        self.passes(CONTROL_PLANE, CONTROL_PLANE)
    }

    /// A read, or with `swap` a compare-and-swap. The caller gets exactly one answer.
    pub fn call_api(&mut self, pod: usize, boot: u64, call: LeaseRequest, swap: Option<VersionedRecord>) {
        let machine = self.pods[pod].machine;
        let timeout = self.pods[pod].clock.when(call.started + call.timeout);
        let fail = move |world: &mut Self| {
            world.deliver(timeout, pod, boot, FailoverInput::LeaseResponse(call, LeaseResponse::Failed))
        };
        self.api.swaps_sent += u64::from(call.is_swap);
        if !self.connects(machine, CONTROL_PLANE) {
            let refused = self.now + self.latency();
            let at = if self.rng.percent(30) { refused.min(timeout) } else { timeout };
            return self.deliver(at, pod, boot, FailoverInput::LeaseResponse(call, LeaseResponse::Failed));
        }
        let held = if call.is_swap && self.now < self.api.swaps_delayed_until {
            self.api.swaps_delayed_until - self.now
        } else {
            self.latency()
        };
        let arrival = self.now + held + self.rng.millis(1, 8);
        if arrival >= timeout {
            fail(self);
        }
        self.at(arrival, move |world| {
            let answer = match swap {
                Some(lease) => world.swap(lease, arrival >= timeout),
                None => {
                    world.api.lease.clone().map_or(LeaseResponse::Gone, |lease| LeaseResponse::Found(Box::new(lease)))
                }
            };
            if arrival >= timeout {
                return;
            }
            let back = world.now + world.latency();
            let muted = call.is_swap && world.now < world.api.replies_lost_until;
            if muted || back >= timeout || !world.passes(CONTROL_PLANE, machine) {
                world.counters.add("replies to swaps lost", u64::from(call.is_swap));
                return fail(world);
            }
            world.deliver(back, pod, boot, FailoverInput::LeaseResponse(call, answer));
        });
    }

    fn swap(&mut self, wanted: VersionedRecord, late: bool) -> LeaseResponse {
        let Some(lease) = self.api.lease.clone() else { return LeaseResponse::Gone };
        if (&lease.uid, &lease.resource_version) != (&wanted.uid, &wanted.resource_version) {
            return LeaseResponse::Conflict;
        }
        // As on the real server, an update that changes nothing keeps its resource version.
        if wanted.record == lease.record {
            return LeaseResponse::Found(Box::new(lease));
        }
        trace!(self, "Lease: {}", describe(&wanted.record));
        self.counters.add("swaps that landed late", u64::from(late));
        self.record_known_limits(&wanted.record);
        if wanted.record.holder != self.api.last_written.holder {
            self.api.last_claim = self.now;
        }
        let record = LeaseRecord::parse(Some(&wanted.record.to_annotation()));
        let lease = VersionedRecord {
            uid: lease.uid,
            resource_version: self.new_id().to_string(),
            record: record.clone(),
            is_foreign: false,
        };
        (self.api.lease, self.api.last_written) = (Some(lease.clone()), record);
        LeaseResponse::Found(Box::new(lease))
    }

    pub fn damage_lease(&mut self) {
        let version = self.new_id().to_string();
        if let Some(lease) = &mut self.api.lease {
            (lease.resource_version, lease.record) = (version, LeaseRecord::parse(Some("{")));
        }
    }

    pub fn recreate_lease(&mut self) {
        trace!(self, "the operator recreates the Lease");
        let id = self.new_id().to_string();
        self.api.lease = Some(VersionedRecord {
            uid: format!("lease-{id}"),
            resource_version: id,
            record: LeaseRecord::default(),
            is_foreign: false,
        });
    }

    /// A restore that recreates the Lease may restore its field managers too, so only the new UID gives it away.
    pub fn restore_lease(&mut self, recreates: bool) {
        let Some(record) = self.api.backup.clone() else { return };
        if recreates {
            self.recreate_lease();
        }
        let version = self.new_id().to_string();
        if let Some(lease) = self.api.lease.as_mut().filter(|lease| lease.record != record) {
            (lease.resource_version, lease.record, lease.is_foreign) = (version, record, !recreates);
            self.counters.add("restores of the Lease", 1);
        }
    }
}

fn describe(record: &LeaseRecord) -> String {
    let list = |members: &mut dyn Iterator<Item = &larder_protocol::record::Member>| {
        members.map(|member| format!("{}:{}", member.uid, member.run_id)).collect::<Vec<_>>().join(" ")
    };
    let takeover = record.takeover.as_ref().map_or(String::new(), |takeover| {
        format!(", waits {} ms, previous members [{}]", takeover.wait_ms, list(&mut takeover.previous_members.iter()))
    });
    format!(
        "#{}, epoch {}, holder {}, eligible [{}], T {} ms{}{takeover}",
        record.counter,
        record.epoch,
        list(&mut record.holder.iter()),
        list(&mut record.eligible.iter()),
        record.fence_ms,
        if record.solo { ", solo" } else { "" },
    )
}
