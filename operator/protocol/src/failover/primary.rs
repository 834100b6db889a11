//! The holder's side: waiting to be promoted, keeping the eligible set true, and the fence.

use super::{
    Action, Ending, Mode, Node, Note, Position, Role, Time, engine::Data, handover::Handover, permit::Permit,
    status::StopCause,
};
use crate::record::{Member, Record};

#[derive(Clone, Debug)]
pub(super) struct Primary {
    /// The record as of the last step in which it named this node.
    pub record: Record,
    pub base: u64,
    pub permit: Permit,
    pub handover: Option<Handover>,
    /// No handover starts before this.
    pub rest_until: Time,
}

impl Node {
    pub(super) fn prepare(&mut self, now: Time, record: &Record, out: &mut Vec<Action>) {
        let timing = self.timing();
        let clear_at = self.promotion_due(record);
        if now > clear_at + timing.deference() || self.must_exit(now) {
            out.push(Action::Note(Note::Stopping(StopCause::NotPromoted)));
            return self.end_epoch(record, None);
        }
        self.steer(Mode::Detached, out);
        let Some(engine) = &self.engine else { return };
        let confirmed = self.lease.confirmed.filter(|started| now <= *started + timing.silence());
        let settled = engine.mode() == Some(Mode::Detached) && engine.data() != Data::Loading;
        let Some(confirmed) = confirmed.filter(|_| settled && now >= clear_at && !self.lease.is_lost()) else { return };

        let base = engine.sample.offset;
        let permit = Permit::new(now, confirmed, record);
        self.arm(permit.end(record), out);
        self.stamp(now, Position { epoch: record.epoch, offset: base }, out);
        self.steer(Mode::Primary { epoch: record.epoch }, out);
        out.push(Action::Note(Note::Promoted { epoch: record.epoch, reason: record.reason }));
        let primary = Primary { record: record.clone(), base, permit, handover: None, rest_until: now };
        self.role = Role::Primary(Box::new(primary));
    }

    pub(super) fn serve(&mut self, now: Time, mut primary: Box<Primary>, record: &Record, out: &mut Vec<Action>) {
        if (record.epoch, &record.holder) != (primary.record.epoch, &primary.record.holder) {
            return self.fence(now, &primary, StopCause::Replaced, None, out);
        }
        if record.eligible != primary.record.eligible {
            out.push(Action::Note(Note::Eligible(record.eligible.iter().map(|member| member.pod.clone()).collect())));
        }
        primary.record = record.clone();
        primary.permit.observe(record, self.lease.confirmed);
        if let Some(engine) = &self.engine {
            // An offset falls only where the cluster follows a source, and that has begun a new history.
            primary.base = primary.base.min(engine.sample.offset);
            primary.permit.note_offset(engine.sampled_at, engine.sample.offset, record);
        }

        if primary.permit.end(record).is_some_and(|end| now + self.timing().beat() >= end) {
            return self.fence(now, &primary, StopCause::PermitEnded, None, out);
        }
        if self.must_exit(now) {
            return self.fence(now, &primary, StopCause::Leaving, None, out);
        }
        if let Some(nominee) = self.hand_over(now, &mut primary, out) {
            return self.fence(now, &primary, StopCause::Handover, Some(nominee), out);
        }
        self.update_record(now, &mut primary, out);
        self.arm(primary.permit.end(record), out);
        self.role = Role::Primary(primary);
    }

    fn update_record(&mut self, now: Time, primary: &mut Primary, out: &mut Vec<Action>) {
        let timing = self.timing();
        let mut eligible = primary.permit.in_sync(now, &primary.record);
        eligible.retain(|member| self.peers.get(&member.uid).is_some_and(|peer| peer.from == *member && !peer.leaving));
        let wanted = Record {
            solo: self.is_only_pod() && eligible.is_empty(),
            eligible,
            takeover: None,
            fence_ms: self.fence_ms(),
            ..primary.record.clone()
        };
        if primary.permit.needs_reads(&primary.record) {
            self.lease.read_every(now, timing.read(), timing.fence, out);
        }
        if wanted == primary.record && !primary.permit.is_uncertain() && !self.lease.is_lost() {
            return;
        }
        // A swap with no answer narrows the permit until the API server is back, so none is tried while it is away.
        if !self.lease.reached_within(now, timing.silence()) {
            return self.lease.read_every(now, timing.beat(), timing.fence, out);
        }
        // An heir keeps its place for as long as a silent replica would, unless another can stand in for it.
        let is_coming = |heir: &Member| {
            !wanted.eligible.contains(heir)
                && self.peers.heard(now, timing).any(|peer| peer.from == *heir && !peer.leaving)
        };
        let mut heirs = primary.record.takeover.iter().flat_map(|takeover| &takeover.heirs);
        let awaits_heirs = now < primary.permit.promoted_at() + timing.silence()
            && heirs.any(|heir| wanted.eligible.is_empty() || is_coming(heir));
        if !awaits_heirs && self.lease.may_swap(now, timing.beat()) {
            let wanted = Record { counter: self.lease.next_counter(), ..wanted };
            primary.permit.propose(now, &wanted);
            self.arm(primary.permit.end(&primary.record), out);
            self.lease.swap(now, wanted, timing.fence, out);
        }
    }

    fn fence(
        &mut self,
        now: Time,
        primary: &Primary,
        cause: StopCause,
        nominee: Option<String>,
        out: &mut Vec<Action>,
    ) {
        let timing = self.timing();
        // The kill comes just before the kernel timer, which would take the agent too.
        let kill_at = self.deadline.map_or(now + timing.fence, |end| end.saturating_sub(timing.beat() / 4));
        out.push(Action::Note(Note::Stopping(cause)));
        self.steer(Mode::Detached, out);
        self.role = Role::Fencing { record: primary.record.clone(), kill_at, nominee };
    }

    pub(super) fn finish_fence(&mut self, now: Time, out: &mut Vec<Action>) {
        let Role::Fencing { record, kill_at, nominee } = self.role.clone() else { return };
        if self.engine.as_ref().is_some_and(|engine| engine.mode().is_none()) {
            if now < kill_at {
                return;
            }
            self.kill(Note::KilledToFence, out);
        }
        self.arm(None, out);
        self.end_epoch(&record, nominee);
    }

    pub(super) fn end_epoch(&mut self, record: &Record, nominee: Option<String>) {
        if let Some(holder) = &record.holder {
            self.own_ending = Some(Ending { epoch: record.epoch, run: holder.run.clone(), nominee });
        }
        self.role = Role::Replica;
    }

    pub(super) fn arm(&mut self, deadline: Option<Time>, out: &mut Vec<Action>) {
        if self.deadline != deadline {
            self.deadline = deadline;
            out.push(Action::Deadline(deadline));
        }
    }
}
