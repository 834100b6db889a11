//! The API server, as far as one Lease goes.

use std::time::Duration;

use larder_protocol::{
    failover::{Answer, Call, Input, Lease},
    record::Record,
};

use crate::{
    network::CONTROL_PLANE,
    world::{World, trace},
};

pub struct Api {
    pub lease: Option<Lease>,
    /// What agents last wrote. It outlives the Lease, so that the checks know the truth.
    pub last_written: Record,
    /// Until then, swaps land and their replies are lost.
    pub mute_until: Duration,
    /// Until then, swaps are held up on their way.
    pub late_until: Duration,
    pub swaps_sent: u64,
}

impl Api {
    pub fn new() -> Self {
        let record = Record { fresh: true, ..Record::default() };
        Self {
            lease: Some(Lease { uid: "lease".into(), resource_version: "0".into(), record: record.clone() }),
            last_written: record,
            mute_until: Duration::ZERO,
            late_until: Duration::ZERO,
            swaps_sent: 0,
        }
    }
}

impl World {
    pub fn api_is_up(&self) -> bool {
        self.passes(CONTROL_PLANE, CONTROL_PLANE)
    }

    /// A read, or with `swap` a compare-and-swap. The caller gets exactly one answer.
    pub fn call_api(&mut self, pod: usize, boot: u64, call: Call, swap: Option<Lease>) {
        let machine = self.pods[pod].machine;
        let timeout = self.pods[pod].clock.when(call.started + call.timeout);
        let fail = move |world: &mut Self| world.deliver(timeout, pod, boot, Input::Answer(call, Answer::Failed));
        self.api.swaps_sent += u64::from(call.swap);
        if !self.connects(machine, CONTROL_PLANE) {
            let refused = self.now + self.latency();
            let at = if self.rng.percent(30) { refused.min(timeout) } else { timeout };
            return self.deliver(at, pod, boot, Input::Answer(call, Answer::Failed));
        }
        let held =
            if call.swap && self.now < self.api.late_until { self.api.late_until - self.now } else { self.latency() };
        let arrival = self.now + held + self.rng.millis(1, 8);
        if arrival >= timeout {
            fail(self);
        }
        self.at(arrival, move |world| {
            let answer = match swap {
                Some(lease) => world.swap(lease, arrival >= timeout),
                None => world.api.lease.clone().map_or(Answer::Gone, |lease| Answer::Seen(Box::new(lease))),
            };
            if arrival >= timeout {
                return;
            }
            let back = world.now + world.latency();
            let muted = call.swap && world.now < world.api.mute_until;
            if muted || back >= timeout || !world.passes(CONTROL_PLANE, machine) {
                world.tally.add("replies to swaps lost", u64::from(call.swap));
                return fail(world);
            }
            world.deliver(back, pod, boot, Input::Answer(call, answer));
        });
    }

    fn swap(&mut self, wanted: Lease, late: bool) -> Answer {
        let Some(lease) = self.api.lease.clone() else { return Answer::Gone };
        if (&lease.uid, &lease.resource_version) != (&wanted.uid, &wanted.resource_version) {
            return Answer::Conflict;
        }
        // As on the real server, an update that changes nothing keeps its resource version.
        if wanted.record == lease.record {
            return Answer::Seen(Box::new(lease));
        }
        trace!(self, "Lease: {}", describe(&wanted.record));
        self.tally.add("swaps that landed late", u64::from(late));
        self.note_limits(&wanted.record);
        let record = Record::parse(Some(&wanted.record.to_annotation()));
        let lease = Lease { uid: lease.uid, resource_version: self.new_id().to_string(), record: record.clone() };
        (self.api.lease, self.api.last_written) = (Some(lease.clone()), record);
        Answer::Seen(Box::new(lease))
    }

    pub fn damage_lease(&mut self) {
        let version = self.new_id().to_string();
        if let Some(lease) = &mut self.api.lease {
            (lease.resource_version, lease.record) = (version, Record::parse(Some("{")));
        }
    }

    pub fn recreate_lease(&mut self) {
        trace!(self, "the operator recreates the Lease");
        let id = self.new_id().to_string();
        self.api.lease = Some(Lease { uid: format!("lease-{id}"), resource_version: id, record: Record::default() });
    }
}

fn describe(record: &Record) -> String {
    let list = |members: &mut dyn Iterator<Item = &larder_protocol::record::Member>| {
        members.map(|member| format!("{}:{}", member.uid, member.run)).collect::<Vec<_>>().join(" ")
    };
    let takeover = record.takeover.as_ref().map_or(String::new(), |takeover| {
        format!(", waits {} ms, heirs [{}]", takeover.wait_ms, list(&mut takeover.heirs.iter()))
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
