//! The holder's side: waiting for promotion, keeping the list of eligible replicas current, and suspending writes while
//! it has no permit.

use std::time::Duration;

use super::{
    EngineMode, FailoverAction, FailoverEvent, FailoverMachine, Heartbeat, Position, Role, Time, engine::Dataset,
    handover::Handover, shard::newer, status::StopCause, write_permit::WritePermit,
};
use crate::{
    record::{LeaseRecord, Member},
    shards::Ownership,
};

/// How long writes stay suspended, and the role is kept, while no replica could take it. A container can restart in
/// this time.
const SUSPENSION_WITHOUT_API: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(super) struct PrimaryRole {
    /// The last record that named this node as the holder.
    pub record: LeaseRecord,
    pub base_offset: u64,
    pub permit: WritePermit,
    /// Since when writes are paused, because the permit has ended. They go on if it is renewed.
    pub suspended_since: Option<Time>,
    pub handover: Option<Handover>,
    /// No handover starts before this.
    pub no_handover_before: Time,
    /// The last time at which it had an eligible replica, or else its promotion.
    pub had_replica_at: Time,
    /// What the record should say about the shard's slots.
    pub next_ownership: Option<Ownership>,
    pub demoted_since: Option<Time>,
}

impl FailoverMachine {
    pub(super) fn step_preparing(&mut self, now: Time, record: &LeaseRecord, out: &mut Vec<FailoverAction>) {
        let (timing, clear_at, must_save) =
            (self.timing(), self.promotion_due(record), self.must_save_first(now, record));
        self.engine.iter_mut().filter(|_| must_save).for_each(|engine| engine.saving_at = now);
        let ready_at = self.engine.as_ref().map_or(clear_at, |engine| clear_at.max(engine.saving_at));
        if now > ready_at + timing.yield_time() + self.stalls.extra_wait() || self.must_exit(now) {
            out.push(FailoverAction::Log(FailoverEvent::Stopping(StopCause::NotPromoted)));
            return self.end_epoch(record, None);
        }
        self.set_mode(EngineMode::Detached, out);
        let Some(engine) = &self.engine else { return };
        let confirmed = self.lease.confirmed.filter(|started| now <= *started + timing.replica_timeout());
        let settled = engine.is_at_rest()
            && engine.data() != Dataset::Loading
            && !must_save
            && !self.awaits_replicas(now, record);
        let Some(confirmed) = confirmed.filter(|_| settled && now >= clear_at && !self.lease.is_lost()) else { return };

        let base_offset = engine.sample.offset;
        self.save_position(now, Position { epoch: record.epoch, offset: base_offset }, out);
        self.set_mode(EngineMode::Primary { epoch: record.epoch }, out);
        out.push(FailoverAction::Log(FailoverEvent::Promoted { epoch: record.epoch, reason: record.reason }));
        self.role = Role::Primary(Box::new(PrimaryRole {
            record: record.clone(),
            base_offset,
            permit: WritePermit::new(now, confirmed, record),
            suspended_since: None,
            handover: None,
            no_handover_before: now,
            had_replica_at: now,
            next_ownership: None,
            demoted_since: None,
        }));
    }

    pub(super) fn step_primary(
        &mut self,
        now: Time,
        mut primary: Box<PrimaryRole>,
        record: &LeaseRecord,
        out: &mut Vec<FailoverAction>,
    ) {
        if (record.epoch, &record.holder) != (primary.record.epoch, &primary.record.holder) {
            return self.step_down(now, &primary, StopCause::Replaced, None, out);
        }
        if record.eligible != primary.record.eligible {
            out.push(FailoverAction::Log(FailoverEvent::Eligible(
                record.eligible.iter().map(|member| member.pod.clone()).collect(),
            )));
        }
        if !primary.record.eligible.is_empty() {
            primary.had_replica_at = now;
        }
        primary.record = record.clone();
        primary.permit.observe(record, self.lease.confirmed);
        if let Some(engine) = &self.engine {
            // The offset falls only if the cluster follows an external source, and that source has begun a new history.
            primary.base_offset = primary.base_offset.min(engine.sample.offset);
            primary.permit.record_offset(engine.sampled_at, engine.sample.offset, record);
        }

        self.suspend_or_resume(now, &mut primary, out);
        if let Some(cause) = self.why_step_down(now, &primary) {
            self.engine.iter_mut().for_each(|engine| engine.hung_since = (cause == StopCause::Hung).then_some(now));
            return self.step_down(now, &primary, cause, None, out);
        }
        if let Some(successor) = self.step_handover(now, &mut primary, out) {
            return self.step_down(now, &primary, StopCause::Handover, Some(successor), out);
        }
        self.undo_demotion(now, &mut primary, out);
        self.update_record(now, &mut primary, out);
        self.role = Role::Primary(primary);
    }

    fn suspend_or_resume(&mut self, now: Time, primary: &mut PrimaryRole, out: &mut Vec<FailoverAction>) {
        let (epoch, margin) = (primary.record.epoch, self.timing().heartbeat_interval());
        let has_permit = primary.permit.end(&primary.record).is_none_or(|end| now + margin < end);
        if has_permit && primary.suspended_since.take().is_some() {
            out.push(FailoverAction::Log(FailoverEvent::Resuming));
            self.set_mode(EngineMode::Primary { epoch }, out);
        } else if !has_permit && primary.suspended_since.is_none() {
            (primary.suspended_since, primary.handover) = (Some(now), None);
            out.push(FailoverAction::Log(FailoverEvent::Suspending));
            self.set_mode(EngineMode::Paused { epoch }, out);
        }
    }

    fn why_step_down(&self, now: Time, primary: &PrimaryRole) -> Option<StopCause> {
        let timing = self.timing();
        let replicas = || self.peers.recent(now, timing).filter(|peer| primary.record.eligible.contains(&peer.from));
        let can_take_over = |peer: &Heartbeat| peer.reaches_api;
        let patience = match replicas().next() {
            Some(_) if !replicas().any(can_take_over) => SUSPENSION_WITHOUT_API,
            // The API server may be timing out for the replicas too, and they need this long to find that out.
            Some(_) if !self.lease.reached_within(now, timing.replica_timeout()) => timing.election_timeout() * 2,
            _ => timing.replica_timeout() + self.stalls.extra_wait(),
        };
        if primary.suspended_since.is_some_and(|since| now >= since.max(self.stalls.ended) + patience) {
            Some(StopCause::PermitEnded)
        } else if self.must_exit(now) {
            Some(StopCause::Terminating)
        } else if self.is_primary_of_copy() && !self.me.sharded && primary.record.members().count() == 1 {
            Some(StopCause::Standby)
        } else {
            (self.is_hung(now, !primary.record.eligible.is_empty()) && replicas().any(can_take_over))
                .then_some(StopCause::Hung)
        }
    }

    /// Whether a lost Lease may have named another holder. Behind a gate, a replica can take over before the permit ends.
    fn may_have_missed_a_failover(&self, primary: &PrimaryRole) -> bool {
        primary.suspended_since.is_some()
            || (self.me.gated && !primary.permit.is_renewed_since(self.lease.view_since, &primary.record))
    }

    fn update_record(&mut self, now: Time, primary: &mut PrimaryRole, out: &mut Vec<FailoverAction>) {
        let timing = self.timing();
        let mut eligible = primary.permit.in_sync(now, self.stalls.ended, &primary.record);
        eligible
            .retain(|member| self.peers.get(&member.uid).is_some_and(|peer| peer.from == *member && !peer.terminating));
        self.keep_confirmed(now, &mut eligible, &primary.record);
        let mut wanted = LeaseRecord {
            solo: self.is_only_pod() && eligible.is_empty(),
            gated: self.me.gated,
            eligible,
            takeover: None,
            fence_ms: self.fence_ms(),
            ownership: newer(primary.next_ownership.clone(), primary.record.ownership.clone()),
            ..primary.record.clone()
        };
        self.advance_standby(&mut wanted, out);
        if primary.permit.needs_reads(&primary.record) {
            self.lease.read_every(now, timing.read_interval(), timing.fence, out);
        }
        // A replica that has voted acknowledges nothing until the record changes.
        let vote = self.peers.recent(now, timing).filter_map(|peer| peer.vote).max();
        let is_current = wanted == primary.record && vote < Some(wanted.counter);
        if is_current && !primary.permit.has_pending_swap() && !self.lease.is_lost() {
            return;
        }
        if self.lease.is_lost() && self.may_have_missed_a_failover(primary) {
            return;
        }
        // An unanswered swap limits the permit until the API server is back, so send none while it is unreachable.
        if !self.lease.reached_within(now, timing.replica_timeout()) {
            return self.lease.read_every(now, timing.heartbeat_interval(), timing.fence, out);
        }
        // The first swap drops the previous epoch's members from the record. Give them the replica timeout to catch up,
        // unless they are not being heard and another replica is eligible. A gate holds every write until that swap, so
        // it waits only for those that are being heard.
        let is_coming = |member: &Member| {
            let is_gone = self.me.gated && self.has_crashed(member);
            !is_gone
                && !wanted.eligible.contains(member)
                && self.peers.recent(now, timing).any(|peer| peer.from == *member && !peer.terminating)
        };
        let mut previous_members = primary.record.takeover.iter().flat_map(|takeover| &takeover.previous_members);
        let awaits_previous_members = now
            < primary.permit.promoted_at().max(self.stalls.ended) + timing.replica_timeout()
            && previous_members.any(|member| (wanted.eligible.is_empty() && !self.me.gated) || is_coming(member));
        if !awaits_previous_members && self.lease.may_swap(now, timing.heartbeat_interval()) {
            // A vote is higher than the counter if it is from before the Lease was lost.
            let counter = self.lease.next_counter().max(vote.map_or(0, |it| it + 1));
            let saved = self.flushed_position.filter(|it| self.me.has_volume && it.epoch == wanted.epoch);
            let wanted = LeaseRecord { counter, saved_offset: saved.map(|it| it.offset), ..wanted };
            primary.permit.propose(now, &wanted);
            self.lease.swap(now, wanted, timing.fence, out);
        }
    }
}
