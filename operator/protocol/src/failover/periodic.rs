//! What a node does in every role: it saves the engine's position, kills a hung engine, and reads the Lease.

use super::{
    EngineMode, FailoverAction, FailoverEvent, FailoverMachine, ModeRequest, Position, Role, Time,
    timing::{FAST_TICK, IDLE_READ_INTERVAL},
};

/// The saved position lags behind the data by at most this. The engine syncs its append-only file just as often.
const SAVE_POSITION_INTERVAL: Time = Time::from_secs(1);

/// The hang timeout is multiplied by this while an engine loads, since flushing a large dataset first blocks it.
pub const LOADING_HANG_FACTOR: u32 = 10;

impl FailoverMachine {
    pub(super) fn set_mode(&mut self, mode: EngineMode, out: &mut Vec<FailoverAction>) {
        if let Some(engine) = self.engine.as_mut().filter(|engine| engine.request.mode != mode) {
            engine.request = ModeRequest { serial: engine.request.serial + 1, mode };
            out.push(FailoverAction::SetMode(engine.request));
        }
    }

    pub(super) fn kill(&mut self, event: FailoverEvent, out: &mut Vec<FailoverAction>) {
        out.extend([FailoverAction::Kill, FailoverAction::Log(event)]);
        self.forget_engine();
    }

    pub(super) fn forget_engine(&mut self) {
        if let Some(engine) = self.engine.take() {
            self.dead_run_id = engine.sample.run_id;
            // A forced promotion was meant for that engine's data.
            self.forced_epoch = None;
        }
        self.saved_position = None;
    }

    pub(super) fn kill_hung_engine(&mut self, now: Time, out: &mut Vec<FailoverAction>) {
        let Some(engine) = &self.engine else { return };
        let syncing = matches!(engine.request.mode, EngineMode::Follow { .. }) && !engine.sample.link_up;
        let limit = self.config.hang_timeout * if engine.sample.loading || syncing { LOADING_HANG_FACTOR } else { 1 };
        // A user can still end a script, so `BUSY` counts as a hang only if a replica has the data.
        let replaceable = matches!(&self.role, Role::Primary(primary) if !primary.record.eligible.is_empty());
        let alive_at = if replaceable { engine.sampled_at } else { engine.answered_at };
        // Time in which the agent itself was frozen does not count against the engine.
        if now > alive_at.max(self.resumed_at) + limit {
            self.kill(FailoverEvent::KilledForHanging, out);
        }
    }

    pub(super) fn save_position(&mut self, now: Time, position: Position, out: &mut Vec<FailoverAction>) {
        self.saved_position = Some((now, position));
        out.push(FailoverAction::SavePosition(position));
    }

    pub(super) fn save_position_if_due(&mut self, now: Time, out: &mut Vec<FailoverAction>) {
        let Some(engine) = self.engine.as_ref().filter(|engine| engine.mode().is_some()) else { return };
        let Some(position) = engine.data().live() else { return };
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
        let interval = match &self.role {
            Role::Preparing => timing.heartbeat_interval(),
            Role::Electing(election) if now < election.since + timing.fence * 8 => timing.read_interval(),
            Role::Electing(_) => timing.fence,
            _ if self.lease.view.is_none() || self.termination.is_some() => timing.read_interval(),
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
            Role::Primary(_) => self.fence_deadline.map(|end| end.saturating_sub(timing.heartbeat_interval())),
            Role::Fencing { kill_at, .. } => Some(*kill_at),
            Role::Preparing => Some(soon),
            Role::Electing(election) => (now < election.since + timing.fence * 4).then_some(soon),
            Role::Replica if self.is_joining(now) => Some(soon),
            Role::Replica => self.lease.record().map(|record| self.election_due(record)),
        };
        // A time that has passed since the last step still needs its tick. An earlier one has had it.
        due.filter(|due| *due > self.stepped_at)
            .map_or(self.next_heartbeat, |due| due.min(self.next_heartbeat))
            .max(now)
    }
}
