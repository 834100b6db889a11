//! What a node does in every role: sample the engine, stamp its data, replace it when it hangs, read the Lease.

use super::{
    Action, Mode, Node, Note, Order, Position, Role, Time,
    timing::{HURRY, IDLE_READ},
};

/// A stamp lags behind its data by at most this, which is also how often the engine syncs its file.
const STAMP_INTERVAL: Time = Time::from_secs(1);

/// The flush before a load can block a large engine for long, so it gets this many times the hang limit.
pub const LOADING_PATIENCE: u32 = 10;

impl Node {
    pub(super) fn steer(&mut self, mode: Mode, out: &mut Vec<Action>) {
        if let Some(engine) = self.engine.as_mut().filter(|engine| engine.order.mode != mode) {
            engine.order = Order { serial: engine.order.serial + 1, mode };
            out.push(Action::Steer(engine.order));
        }
    }

    pub(super) fn kill(&mut self, note: Note, out: &mut Vec<Action>) {
        out.extend([Action::Kill, Action::Note(note)]);
        self.forget_engine();
    }

    pub(super) fn forget_engine(&mut self) {
        if let Some(engine) = self.engine.take() {
            self.dead_run = engine.sample.run;
            // The user chose the data of that run.
            self.forced = None;
        }
        self.stamped = None;
    }

    pub(super) fn replace_hung_engine(&mut self, now: Time, out: &mut Vec<Action>) {
        let Some(engine) = &self.engine else { return };
        let syncing = matches!(engine.order.mode, Mode::Follow { .. }) && !engine.sample.link_up;
        let limit = self.options.hang * if engine.sample.loading || syncing { LOADING_PATIENCE } else { 1 };
        // A script can still be ended by hand, so it costs the engine its life only where a replica has the data.
        let replaceable = matches!(&self.role, Role::Primary(primary) if !primary.record.eligible.is_empty());
        let last_sign = if replaceable { engine.sampled_at } else { engine.answered_at };
        // After a freeze of the agent, it is not the engine that was silent.
        if now > last_sign.max(self.awake_since) + limit {
            self.kill(Note::KilledForHanging, out);
        }
    }

    pub(super) fn stamp(&mut self, now: Time, position: Position, out: &mut Vec<Action>) {
        self.stamped = Some((now, position));
        out.push(Action::Stamp(position));
    }

    pub(super) fn refresh_stamp(&mut self, now: Time, out: &mut Vec<Action>) {
        let Some(engine) = self.engine.as_ref().filter(|engine| engine.mode().is_some()) else { return };
        let Some(position) = engine.data().live() else { return };
        let at_rest = engine.order.mode == Mode::Detached;
        let due = self.stamped.is_none_or(|(at, stamp)| {
            stamp != position && (at_rest || stamp.epoch != position.epoch || now >= at + STAMP_INTERVAL)
        });
        if due {
            self.stamp(now, position, out);
        }
    }

    pub(super) fn read_lease(&mut self, now: Time, out: &mut Vec<Action>) {
        let timing = self.timing();
        let interval = match &self.role {
            Role::Preparing => timing.beat(),
            Role::Electing(election) if now < election.since + timing.fence * 8 => timing.read(),
            Role::Electing(_) => timing.fence,
            _ if self.lease.view.is_none() || self.leaving.is_some() => timing.read(),
            _ if self.lease.working_since.is_none() || self.lease.is_lost() => timing.fence,
            _ => IDLE_READ,
        };
        self.lease.read_every(now, interval, timing.fence, out);
    }

    /// Whether this replica has just begun to follow, and should tell the primary the moment that it is in sync.
    pub(super) fn is_joining(&self, now: Time) -> bool {
        let Some(engine) = &self.engine else { return false };
        let joined = |epoch| engine.data().live().is_some_and(|position| position.epoch == epoch);
        matches!(engine.order.mode, Mode::Follow { epoch, .. } if !joined(epoch))
            && now < self.replica.following_since + self.timing().fence
    }

    /// When the next [`Input::Tick`](super::Input::Tick) is due.
    pub fn wake_at(&self, now: Time) -> Time {
        let timing = self.timing();
        let soon = self.stepped_at + HURRY;
        let due = match &self.role {
            Role::Primary(primary) if primary.handover.is_some() || primary.record.takeover.is_some() => Some(soon),
            Role::Primary(_) => self.deadline.map(|end| end.saturating_sub(timing.beat())),
            Role::Fencing { kill_at, .. } => Some(*kill_at),
            Role::Preparing => Some(soon),
            Role::Electing(election) => (now < election.since + timing.fence * 4).then_some(soon),
            Role::Replica if self.is_joining(now) => Some(soon),
            Role::Replica => self.lease.record().map(|record| self.patience_ends(record)),
        };
        // What fell due since the last step has not been seen to yet.
        due.filter(|due| *due > self.stepped_at).map_or(self.next_beat, |due| due.min(self.next_beat)).max(now)
    }
}
