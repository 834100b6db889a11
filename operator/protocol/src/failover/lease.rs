//! What a node knows about the Lease, and whether it can reach the API server.

use std::time::Duration;

use super::{FailoverAction, LeaseRequest, LeaseResponse, LeaseView, Time, VersionedRecord};
use crate::record::LeaseRecord;

/// How far the counter jumps after a lost Lease, which may have held newer records that no node saw.
const COUNTER_JUMP: u64 = 1000;

#[derive(Clone, Debug, Default)]
pub(super) struct LeaseTracker {
    pub view: Option<LeaseView>,
    /// When the view last changed. A request that started before then may have seen an older Lease.
    pub view_since: Time,
    /// When the current epoch was first seen.
    pub epoch_since: Time,
    /// The start of the last request that found the current epoch in the Lease.
    pub confirmed: Option<Time>,
    /// The start of the last request that found a Lease at all.
    pub reached: Option<Time>,
    /// Since when every request has been answered.
    pub reachable_since: Option<Time>,
    pub gone_since: Option<Time>,
    pub swapping: bool,
    last_swap: Option<Time>,
    last_read: Option<Time>,
}

impl LeaseTracker {
    pub fn record(&self) -> Option<&LeaseRecord> {
        self.view.as_ref().map(|view| &view.record)
    }

    pub fn is_lost(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.lost)
    }

    /// Takes a peer's view, if it is newer.
    pub fn merge_peer_view(&mut self, now: Time, view: &LeaseView) {
        if self.record().is_none_or(|known| view.record.counter > known.counter) {
            self.set_view(now, view.clone());
        }
    }

    pub fn record_response(&mut self, now: Time, request: LeaseRequest, response: LeaseResponse) {
        self.swapping &= !request.is_swap;
        let is_latest = self.reached.is_none_or(|reached| request.started > reached);
        match response {
            LeaseResponse::Found(lease) => {
                self.reached = self.reached.max(Some(request.started));
                self.reachable_since.get_or_insert(now);
                self.gone_since = None;
                self.merge_lease(now, request.started, *lease);
            }
            LeaseResponse::Conflict => self.last_read = None,
            LeaseResponse::Gone if is_latest => {
                self.reachable_since = None;
                self.gone_since.get_or_insert(now);
            }
            LeaseResponse::Failed if is_latest => self.reachable_since = None,
            LeaseResponse::Gone | LeaseResponse::Failed => {}
        }
    }

    fn merge_lease(&mut self, now: Time, started: Time, lease: VersionedRecord) {
        let (lost, VersionedRecord { uid, resource_version, record, .. }) = (lease.is_lost(), lease);
        let epoch = (record.epoch, record.holder.clone());
        let seen = LeaseView { record, uid, resource_version, lost };
        match &self.view {
            None => self.set_view(now, seen),
            Some(known) if seen.record.counter > known.record.counter => self.set_view(now, seen),
            // Only a request that started after the view last changed can contradict it.
            Some(known) if started >= self.view_since && *known != seen => {
                if seen.record.counter == known.record.counter {
                    self.set_view(now, seen);
                } else {
                    let view = LeaseView { record: known.record.clone(), lost: true, ..seen };
                    if view != *known {
                        self.set_view(now, view);
                    }
                }
            }
            Some(_) => {}
        }
        if !self.is_lost() && self.record().is_some_and(|known| (known.epoch, known.holder.clone()) == epoch) {
            self.confirmed = self.confirmed.max(Some(started));
        }
    }

    fn set_view(&mut self, now: Time, view: LeaseView) {
        if self.record().is_none_or(|known| (known.epoch, &known.holder) != (view.record.epoch, &view.record.holder)) {
            self.epoch_since = now;
            self.confirmed = None;
        }
        self.view = Some(view);
        self.view_since = now;
    }

    pub fn reached_within(&self, now: Time, age: Duration) -> bool {
        self.reachable_since.is_some() && self.reached.is_some_and(|reached| now <= reached + age)
    }

    /// Reads the Lease, unless a read started within `interval`. Reads may overlap, so a hung one delays nothing.
    pub fn read_every(&mut self, now: Time, interval: Duration, timeout: Duration, out: &mut Vec<FailoverAction>) {
        if self.last_read.is_none_or(|last| now >= last + interval) {
            self.last_read = Some(now);
            out.push(FailoverAction::ReadLease(LeaseRequest { started: now, is_swap: false, timeout }));
        }
    }

    /// Allows one swap at a time, and waits `pause` before retrying against the same version.
    pub fn may_swap(&self, now: Time, pause: Duration) -> bool {
        !self.swapping && self.last_swap.is_none_or(|last| last < self.view_since || now >= last + pause)
    }

    /// The counter of the record that follows the known one.
    pub fn next_counter(&self) -> u64 {
        self.record().map_or(0, |record| record.counter) + if self.is_lost() { COUNTER_JUMP } else { 1 }
    }

    pub fn swap(&mut self, now: Time, record: LeaseRecord, timeout: Duration, out: &mut Vec<FailoverAction>) {
        let Some(view) = &self.view else { return };
        let record = LeaseRecord { lease_uid: Some(view.uid.clone()), ..record };
        let lease = VersionedRecord {
            uid: view.uid.clone(),
            resource_version: view.resource_version.clone(),
            record,
            is_foreign: false,
        };
        (self.swapping, self.last_swap) = (true, Some(now));
        out.push(FailoverAction::SwapLease(LeaseRequest { started: now, is_swap: true, timeout }, lease.into()));
    }
}
