//! Keeps an engine from acknowledging writes without a permit, and destroys nothing in doing so.
//!
//! The engine is first asked to pause or to become a replica. If it has not confirmed that by the end of the permit, it
//! is frozen with SIGSTOP: by the agent or, if the agent is stalled too, by a kernel timer. A frozen engine runs its
//! buffered writes as soon as it is resumed, so it is resumed only under a permit.
//!
//! Behind a gate there is no kernel timer, since a stalled agent passes no reply on.

use super::{
    EngineMode, FailoverAction, FailoverEvent, FailoverMachine, Role, StopCause, StopNotice, Time, primary::PrimaryRole,
};
use crate::record::LeaseRecord;

impl FailoverMachine {
    /// The time from which the engine could acknowledge a write that no permit covers. `None` means never.
    fn unsafe_from(&self) -> Option<Time> {
        let permit_end = match &self.role {
            Role::Primary(primary) => primary.permit.end(&primary.record)?,
            Role::Fencing { permit_end, .. } => *permit_end,
            Role::Replica | Role::Electing(_) | Role::Preparing => Time::ZERO,
        };
        Some(permit_end.max(self.engine.as_ref()?.writable_from?))
    }

    /// When the agent freezes the engine: just before the kernel timer would.
    pub(super) fn freeze_at(&self) -> Option<Time> {
        self.unsafe_from().map(|end| end.saturating_sub(self.timing().heartbeat_interval() / 4))
    }

    /// Returns actions that must come before all others of this step.
    pub(super) fn enforce_fence(&mut self, now: Time) -> Vec<FailoverAction> {
        let (must_freeze, mut out) = (self.freeze_at().is_some_and(|at| now >= at), Vec::new());
        let was_frozen = self.engine.as_mut().is_some_and(|engine| std::mem::replace(&mut engine.frozen, must_freeze));
        if must_freeze && !was_frozen {
            out.extend([FailoverAction::Freeze, FailoverAction::Log(FailoverEvent::Frozen)]);
        }
        let deadline = self.unsafe_from().filter(|_| !must_freeze);
        if std::mem::replace(&mut self.fence_deadline, deadline) != deadline && !self.me.gated {
            out.push(FailoverAction::SetFenceTimer(deadline));
        }
        if was_frozen && !must_freeze {
            self.engine.iter_mut().for_each(|engine| engine.resume(now));
            out.push(FailoverAction::Resume);
        }
        out
    }

    pub(super) fn record_timer_expiry(&mut self, out: &mut Vec<FailoverAction>) {
        self.fence_deadline = None;
        if self.engine.as_mut().is_some_and(|engine| !std::mem::replace(&mut engine.frozen, true)) {
            out.push(FailoverAction::Log(FailoverEvent::Frozen));
        }
    }

    /// Begins to give up the primary's role.
    pub(super) fn step_down(
        &mut self,
        now: Time,
        primary: &PrimaryRole,
        cause: StopCause,
        successor: Option<String>,
        out: &mut Vec<FailoverAction>,
    ) {
        let permit_end = match cause {
            // A hung engine would not confirm anything.
            StopCause::Hung => now,
            _ => primary.permit.end(&primary.record).unwrap_or(now + self.timing().fence),
        };
        out.push(FailoverAction::Log(FailoverEvent::Stopping(cause)));
        if cause == StopCause::Handover && (self.me.gated || self.me.sharded) {
            self.gate.handed_over(now);
        }
        self.set_mode(EngineMode::Detached, out);
        self.role = Role::Fencing { record: primary.record.clone().into(), permit_end, successor };
    }

    pub(super) fn finish_stepping_down(&mut self) {
        if let Role::Fencing { record, successor, .. } = self.role.clone()
            && self.engine.as_ref().is_none_or(|engine| engine.is_at_rest())
        {
            self.end_epoch(&record, successor);
        }
    }

    pub(super) fn end_epoch(&mut self, record: &LeaseRecord, successor: Option<String>) {
        if let Some(holder) = &record.holder {
            self.own_stop_notice = Some(StopNotice { epoch: record.epoch, run_id: holder.run_id.clone(), successor });
        }
        self.role = Role::Replica;
    }
}
