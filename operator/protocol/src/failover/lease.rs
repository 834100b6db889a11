//! What a node knows of the Lease, and of its own way to the API server.

use std::time::Duration;

use super::{Action, Answer, Call, Lease, Time, View};
use crate::record::Record;

/// The step of the counter over a lost Lease, which may have held records that nobody saw.
const COUNTER_LEAP: u64 = 1000;

#[derive(Clone, Debug, Default)]
pub(super) struct LeaseClient {
    pub view: Option<View>,
    /// When the view last changed. A call that started before then may have seen an older Lease.
    view_since: Time,
    /// When the current epoch was first seen.
    pub epoch_since: Time,
    /// The start of the last call that showed the current epoch in the Lease.
    pub confirmed: Option<Time>,
    /// The start of the last call that showed a Lease at all.
    pub reached: Option<Time>,
    /// Since when every call has been answered.
    pub working_since: Option<Time>,
    pub gone_since: Option<Time>,
    pub swapping: bool,
    last_swap: Option<Time>,
    last_read: Option<Time>,
}

impl LeaseClient {
    pub fn record(&self) -> Option<&Record> {
        self.view.as_ref().map(|view| &view.record)
    }

    pub fn is_lost(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.lost)
    }

    /// Takes a peer's view, if it is newer.
    pub fn hear(&mut self, now: Time, view: &View) {
        if self.record().is_none_or(|known| view.record.counter > known.counter) {
            self.adopt(now, view.clone());
        }
    }

    pub fn answer(&mut self, now: Time, call: Call, answer: Answer) {
        self.swapping &= !call.swap;
        let is_latest = self.reached.is_none_or(|reached| call.started > reached);
        match answer {
            Answer::Seen(lease) => {
                self.reached = self.reached.max(Some(call.started));
                self.working_since.get_or_insert(now);
                self.gone_since = None;
                self.see(now, call.started, *lease);
            }
            Answer::Conflict => self.last_read = None,
            Answer::Gone if is_latest => {
                self.working_since = None;
                self.gone_since.get_or_insert(now);
            }
            Answer::Failed if is_latest => self.working_since = None,
            Answer::Gone | Answer::Failed => {}
        }
    }

    fn see(&mut self, now: Time, started: Time, Lease { uid, resource_version, record }: Lease) {
        let blank = record.holder.is_none() && !record.fresh;
        let epoch = (record.epoch, record.holder.clone());
        let seen = View { record, uid, resource_version, lost: blank };
        match &self.view {
            None => self.adopt(now, seen),
            Some(known) if seen.record.counter > known.record.counter => self.adopt(now, seen),
            // Only a call that began after the view was taken can contradict it.
            Some(known) if started >= self.view_since && *known != seen => {
                if seen.record.counter == known.record.counter {
                    self.adopt(now, seen);
                } else {
                    let view = View { record: known.record.clone(), lost: true, ..seen };
                    if view != *known {
                        self.adopt(now, view);
                    }
                }
            }
            Some(_) => {}
        }
        if !self.is_lost() && self.record().is_some_and(|known| (known.epoch, known.holder.clone()) == epoch) {
            self.confirmed = self.confirmed.max(Some(started));
        }
    }

    fn adopt(&mut self, now: Time, view: View) {
        if self.record().is_none_or(|known| (known.epoch, &known.holder) != (view.record.epoch, &view.record.holder)) {
            self.epoch_since = now;
            self.confirmed = None;
        }
        self.view = Some(view);
        self.view_since = now;
    }

    pub fn reached_within(&self, now: Time, age: Duration) -> bool {
        self.working_since.is_some() && self.reached.is_some_and(|reached| now <= reached + age)
    }

    /// Reads, unless a read began within `interval`. Reads overlap, so that one hung connection costs nothing.
    pub fn read_every(&mut self, now: Time, interval: Duration, timeout: Duration, out: &mut Vec<Action>) {
        if self.last_read.is_none_or(|last| now >= last + interval) {
            self.last_read = Some(now);
            out.push(Action::Read(Call { started: now, swap: false, timeout }));
        }
    }

    /// One swap at a time, and a pause before another try at the same version.
    pub fn may_swap(&self, now: Time, pause: Duration) -> bool {
        !self.swapping && self.last_swap.is_none_or(|last| last < self.view_since || now >= last + pause)
    }

    /// The counter of the record that follows the known one.
    pub fn next_counter(&self) -> u64 {
        self.record().map_or(0, |record| record.counter) + if self.is_lost() { COUNTER_LEAP } else { 1 }
    }

    pub fn swap(&mut self, now: Time, record: Record, timeout: Duration, out: &mut Vec<Action>) {
        let Some(view) = &self.view else { return };
        let lease = Lease { uid: view.uid.clone(), resource_version: view.resource_version.clone(), record };
        (self.swapping, self.last_swap) = (true, Some(now));
        out.push(Action::Swap(Call { started: now, swap: true, timeout }, lease));
    }
}
