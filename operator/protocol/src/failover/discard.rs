//! The only place where a node gives up its data other than by a sync: it kills an engine that is frozen, hung or unable
//! to follow the primary, or sets aside files that cannot be loaded. Both wait until another node serves the group's data.

use super::{AnnouncedRole, EngineMode, FailoverAction, FailoverEvent, FailoverMachine, Time};

/// The hang timeout is multiplied by this while an engine loads, since flushing a large dataset first blocks it.
pub const LOADING_HANG_FACTOR: u32 = 10;

impl FailoverMachine {
    /// A user can still end a script, so `BUSY` counts as a hang only for a `replaceable` primary.
    pub(super) fn is_hung(&self, now: Time, replaceable: bool) -> bool {
        let Some(engine) = self.engine.as_ref().filter(|engine| !engine.frozen) else { return false };
        let syncing = matches!(engine.request.mode, EngineMode::Follow { .. }) && !engine.sample.link_up;
        let limit = self.config.hang_timeout * if engine.sample.loading || syncing { LOADING_HANG_FACTOR } else { 1 };
        let alive_at = if replaceable { engine.sampled_at.max(engine.resumed_at) } else { engine.answered_at };
        // Time in which the agent itself was stalled does not count against the engine.
        now > alive_at.max(self.stalls.ended) + limit
    }

    /// Whether an established primary has just been heard, whose data this node would copy over its own anyway.
    fn is_superseded(&self, now: Time) -> bool {
        let Some(record) = self.lease.record().filter(|it| it.takeover.is_none() && self.is_credible(it)) else {
            return false;
        };
        // The heartbeats that arrive just after a stall may have waited through all of it.
        let is_listening = now >= self.stalls.ended + self.timing().replica_timeout();
        is_listening
            && self.holder_heartbeat(record).is_some_and(|holder| {
                matches!(holder.role, AnnouncedRole::Serving { .. })
                    && !holder.engine_in_doubt
                    && self.peers.was_heard_within(&holder.from.uid, now, self.timing().read_interval())
            })
    }

    pub(super) fn discard_if_superseded(&mut self, now: Time, out: &mut Vec<FailoverAction>) {
        let frozen = self.engine.as_ref().is_some_and(|engine| engine.frozen);
        let needs_restart = self.has_standalone_holder() && self.engine.iter().any(|it| it.sample.needs_restart);
        let needs_restart = needs_restart || self.must_restart_to_copy();
        if !(frozen || needs_restart || self.load_failed || self.is_hung(now, false)) || !self.is_superseded(now) {
            return;
        }
        if std::mem::take(&mut self.load_failed) {
            return out.extend([FailoverAction::SetFilesAside, FailoverAction::Log(FailoverEvent::FilesSetAside)]);
        }
        let event = match (frozen, needs_restart) {
            (true, _) => FailoverEvent::KilledAfterFreeze,
            (false, true) => FailoverEvent::KilledToFollow,
            (false, false) => FailoverEvent::KilledForHanging,
        };
        out.extend([FailoverAction::Kill, FailoverAction::Log(event)]);
        self.forget_engine();
    }
}
