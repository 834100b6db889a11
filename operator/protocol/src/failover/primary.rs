//! The holder's side: waiting for promotion, keeping the list of eligible replicas current, and fencing.

use super::{
    EngineMode, FailoverAction, FailoverEvent, FailoverMachine, Position, Role, StopNotice, Time, engine::Dataset,
    handover::Handover, status::StopCause, write_permit::WritePermit,
};
use crate::record::{LeaseRecord, Member};

#[derive(Clone, Debug)]
pub(super) struct PrimaryRole {
    /// The last record that named this node as the holder.
    pub record: LeaseRecord,
    pub base_offset: u64,
    pub permit: WritePermit,
    pub handover: Option<Handover>,
    /// No handover starts before this.
    pub no_handover_before: Time,
}

impl FailoverMachine {
    pub(super) fn step_preparing(&mut self, now: Time, record: &LeaseRecord, out: &mut Vec<FailoverAction>) {
        let timing = self.timing();
        let clear_at = self.promotion_due(record);
        if now > clear_at + timing.yield_time() || self.must_exit(now) {
            out.push(FailoverAction::Log(FailoverEvent::Stopping(StopCause::NotPromoted)));
            return self.end_epoch(record, None);
        }
        self.set_mode(EngineMode::Detached, out);
        let Some(engine) = &self.engine else { return };
        let confirmed = self.lease.confirmed.filter(|started| now <= *started + timing.replica_timeout());
        let settled = engine.mode() == Some(EngineMode::Detached) && engine.data() != Dataset::Loading;
        let Some(confirmed) = confirmed.filter(|_| settled && now >= clear_at && !self.lease.is_lost()) else { return };

        let base_offset = engine.sample.offset;
        let permit = WritePermit::new(now, confirmed, record);
        self.set_fence_timer(permit.end(record), out);
        self.save_position(now, Position { epoch: record.epoch, offset: base_offset }, out);
        self.set_mode(EngineMode::Primary { epoch: record.epoch }, out);
        out.push(FailoverAction::Log(FailoverEvent::Promoted { epoch: record.epoch, reason: record.reason }));
        let primary =
            PrimaryRole { record: record.clone(), base_offset, permit, handover: None, no_handover_before: now };
        self.role = Role::Primary(Box::new(primary));
    }

    pub(super) fn step_primary(
        &mut self,
        now: Time,
        mut primary: Box<PrimaryRole>,
        record: &LeaseRecord,
        out: &mut Vec<FailoverAction>,
    ) {
        if (record.epoch, &record.holder) != (primary.record.epoch, &primary.record.holder) {
            return self.fence(now, &primary, StopCause::Replaced, None, out);
        }
        if record.eligible != primary.record.eligible {
            out.push(FailoverAction::Log(FailoverEvent::Eligible(
                record.eligible.iter().map(|member| member.pod.clone()).collect(),
            )));
        }
        primary.record = record.clone();
        primary.permit.observe(record, self.lease.confirmed);
        if let Some(engine) = &self.engine {
            // The offset falls only if the cluster follows an external source, and that source has begun a new history.
            primary.base_offset = primary.base_offset.min(engine.sample.offset);
            primary.permit.record_offset(engine.sampled_at, engine.sample.offset, record);
        }

        if primary.permit.end(record).is_some_and(|end| now + self.timing().heartbeat_interval() >= end) {
            return self.fence(now, &primary, StopCause::PermitEnded, None, out);
        }
        if self.must_exit(now) {
            return self.fence(now, &primary, StopCause::Terminating, None, out);
        }
        if let Some(successor) = self.step_handover(now, &mut primary, out) {
            return self.fence(now, &primary, StopCause::Handover, Some(successor), out);
        }
        self.update_record(now, &mut primary, out);
        self.set_fence_timer(primary.permit.end(record), out);
        self.role = Role::Primary(primary);
    }

    fn update_record(&mut self, now: Time, primary: &mut PrimaryRole, out: &mut Vec<FailoverAction>) {
        let timing = self.timing();
        let mut eligible = primary.permit.in_sync(now, &primary.record);
        eligible
            .retain(|member| self.peers.get(&member.uid).is_some_and(|peer| peer.from == *member && !peer.terminating));
        let wanted = LeaseRecord {
            solo: self.is_only_pod() && eligible.is_empty(),
            eligible,
            takeover: None,
            fence_ms: self.fence_ms(),
            ..primary.record.clone()
        };
        if primary.permit.needs_reads(&primary.record) {
            self.lease.read_every(now, timing.read_interval(), timing.fence, out);
        }
        if wanted == primary.record && !primary.permit.has_pending_swap() && !self.lease.is_lost() {
            return;
        }
        // An unanswered swap limits the permit until the API server is back, so send none while it is unreachable.
        if !self.lease.reached_within(now, timing.replica_timeout()) {
            return self.lease.read_every(now, timing.heartbeat_interval(), timing.fence, out);
        }
        // The first swap drops the previous epoch's members from the record. Give them the replica timeout to catch up,
        // unless they are not being heard and another replica is eligible.
        let is_coming = |member: &Member| {
            !wanted.eligible.contains(member)
                && self.peers.recent(now, timing).any(|peer| peer.from == *member && !peer.terminating)
        };
        let mut previous_members = primary.record.takeover.iter().flat_map(|takeover| &takeover.previous_members);
        let awaits_previous_members = now < primary.permit.promoted_at() + timing.replica_timeout()
            && previous_members.any(|member| wanted.eligible.is_empty() || is_coming(member));
        if !awaits_previous_members && self.lease.may_swap(now, timing.heartbeat_interval()) {
            let wanted = LeaseRecord { counter: self.lease.next_counter(), ..wanted };
            primary.permit.propose(now, &wanted);
            self.set_fence_timer(primary.permit.end(&primary.record), out);
            self.lease.swap(now, wanted, timing.fence, out);
        }
    }

    fn fence(
        &mut self,
        now: Time,
        primary: &PrimaryRole,
        cause: StopCause,
        successor: Option<String>,
        out: &mut Vec<FailoverAction>,
    ) {
        let timing = self.timing();
        // Kill the engine just before the kernel timer expires, since that would kill the agent too.
        let kill_at =
            self.fence_deadline.map_or(now + timing.fence, |end| end.saturating_sub(timing.heartbeat_interval() / 4));
        out.push(FailoverAction::Log(FailoverEvent::Stopping(cause)));
        self.set_mode(EngineMode::Detached, out);
        self.role = Role::Fencing { record: primary.record.clone(), kill_at, successor };
    }

    pub(super) fn finish_fence(&mut self, now: Time, out: &mut Vec<FailoverAction>) {
        let Role::Fencing { record, kill_at, successor } = self.role.clone() else { return };
        if self.engine.as_ref().is_some_and(|engine| engine.mode().is_none()) {
            if now < kill_at {
                return;
            }
            self.kill(FailoverEvent::KilledToFence, out);
        }
        self.set_fence_timer(None, out);
        self.end_epoch(&record, successor);
    }

    pub(super) fn end_epoch(&mut self, record: &LeaseRecord, successor: Option<String>) {
        if let Some(holder) = &record.holder {
            self.own_stop_notice = Some(StopNotice { epoch: record.epoch, run_id: holder.run_id.clone(), successor });
        }
        self.role = Role::Replica;
    }

    pub(super) fn set_fence_timer(&mut self, deadline: Option<Time>, out: &mut Vec<FailoverAction>) {
        if self.fence_deadline != deadline {
            self.fence_deadline = deadline;
            out.push(FailoverAction::SetFenceTimer(deadline));
        }
    }
}
