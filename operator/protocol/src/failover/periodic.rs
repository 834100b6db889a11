//! What a node does in every role: it saves the engine's position, reads the Lease, and picks its next tick.

use super::{
    EngineMode, FailoverAction, FailoverMachine, Position, Role, Time,
    timing::{FAST_TICK, IDLE_READ_INTERVAL, JOIN_TICK, JOIN_TICKS_FOR},
};

/// The saved position lags behind the data by at most this. The engine syncs its append-only file just as often.
const SAVE_POSITION_INTERVAL: Time = Time::from_secs(1);

impl FailoverMachine {
    pub(super) fn set_mode(&mut self, mode: EngineMode, out: &mut Vec<FailoverAction>) {
        let request = self.engine.as_mut().and_then(|engine| engine.request_mode(self.stepped_at, mode));
        out.extend(request.map(FailoverAction::SetMode));
    }

    pub(super) fn forget_engine(&mut self) {
        if let Some(engine) = self.engine.take() {
            self.dead_run_id = engine.sample.run_id;
            // A forced promotion was meant for that engine's data.
            self.forced_epoch = None;
        }
        (self.saved_position, self.flushed_position) = (None, None);
    }

    pub(super) fn save_position(&mut self, now: Time, position: Position, out: &mut Vec<FailoverAction>) {
        self.saved_position = Some((now, position));
        out.push(FailoverAction::SavePosition(position));
    }

    pub(super) fn save_position_if_due(&mut self, now: Time, out: &mut Vec<FailoverAction>) {
        let Some(engine) = self.engine.as_ref().filter(|engine| engine.mode().is_some()) else { return };
        let Some(position) = engine.data().live() else { return };
        let flushed =
            self.saved_position.filter(|(at, _)| now >= *at + SAVE_POSITION_INTERVAL && !engine.sample.disk_full);
        self.flushed_position = flushed.map(|(_, saved)| saved).or(self.flushed_position);
        let at_rest = engine.request.mode == EngineMode::Detached;
        let due = self.saved_position.is_none_or(|(at, saved)| {
            saved != position && (at_rest || saved.epoch != position.epoch || now >= at + SAVE_POSITION_INTERVAL)
        });
        if due {
            self.save_position(now, position, out);
        }
    }

    pub(super) fn read_lease(&mut self, now: Time, out: &mut Vec<FailoverAction>) {
        let timing = self.timing();
        let holder = self.lease.record().and_then(|record| self.holder_heartbeat(record));
        let interval = match &self.role {
            Role::Preparing => timing.heartbeat_interval(),
            Role::Electing(election) if now < election.since + timing.fence * 8 => timing.read_interval(),
            Role::Electing(_) => timing.fence,
            _ if self.lease.view.is_none() || self.termination.is_some() => timing.read_interval(),
            // The holder goes by our answer in deciding whether to make way.
            _ if holder.is_some_and(|holder| !holder.reaches_api) && self.lease.reachable_since.is_some() => {
                timing.read_interval()
            }
            _ if self.lease.reachable_since.is_none() || self.lease.is_lost() => timing.fence,
            _ => IDLE_READ_INTERVAL,
        };
        self.lease.read_every(now, interval, timing.fence, out);
    }

    /// Whether this replica has just begun to follow. It then samples often, to tell the primary as soon as it is in
    /// sync.
    pub(super) fn is_joining(&self, now: Time) -> bool {
        let Some(engine) = &self.engine else { return false };
        let joined = |epoch| engine.data().live().is_some_and(|position| position.epoch == epoch);
        matches!(engine.request.mode, EngineMode::Follow { epoch, .. } if !joined(epoch))
            && now < self.replica.following_since + self.timing().fence
    }

    /// When the next [`FailoverInput::Tick`](super::FailoverInput::Tick) is due.
    pub fn wake_at(&self, now: Time) -> Time {
        let timing = self.timing();
        let soon = self.stepped_at + FAST_TICK;
        let due = match &self.role {
            Role::Primary(primary) if primary.handover.is_some() || primary.record.takeover.is_some() => Some(soon),
            Role::Primary(primary) if primary.suspended_since.is_some() => Some(soon),
            Role::Primary(_) => self.fence_deadline.map(|end| end.saturating_sub(timing.heartbeat_interval())),
            Role::Fencing { .. } | Role::Preparing => Some(soon),
            Role::Electing(election) => (now < election.since + timing.fence * 4).then_some(soon),
            Role::Replica if self.is_joining(now) && now < self.replica.following_since + JOIN_TICKS_FOR => {
                Some(self.stepped_at + JOIN_TICK)
            }
            Role::Replica if self.is_joining(now) => Some(soon),
            Role::Replica => self.lease.record().map(|record| self.election_due(record)),
        };
        // A time that has passed since the last step still needs its tick. An earlier one has had it.
        let pending = due.into_iter().chain(self.freeze_at()).filter(|due| *due > self.stepped_at);
        pending.fold(self.next_heartbeat, Time::min).max(now)
    }
}
