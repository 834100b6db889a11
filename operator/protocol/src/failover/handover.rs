//! A planned change of primary: pause writes, wait until the successor has them all, then step down.

use std::cmp::Reverse;

use super::{
    EngineMode, FailoverAction, FailoverEvent, FailoverMachine, HandoverTarget, Heartbeat, Time, primary::PrimaryRole,
};
use crate::record::{Member, pod_order};

#[derive(Clone, Debug)]
pub(super) struct Handover {
    to: Member,
    started: Time,
    /// The engine's offset once writes were paused.
    offset: Option<u64>,
}

impl Handover {
    pub fn target(&self) -> Option<HandoverTarget> {
        self.offset.map(|offset| HandoverTarget { to: self.to.uid.clone(), offset })
    }
}

/// The operator's request to hand over to the pod `to`.
#[derive(Clone, Debug)]
pub(super) struct HandoverRequest {
    pub epoch: u64,
    pub to: String,
    pub not_before: Time,
}

impl FailoverMachine {
    /// Advances a handover. Returns the successor's UID once the successor has every write.
    pub(super) fn step_handover(
        &mut self,
        now: Time,
        primary: &mut PrimaryRole,
        out: &mut Vec<FailoverAction>,
    ) -> Option<String> {
        let (timing, epoch) = (self.timing(), primary.record.epoch);
        let Some(handover) = &mut primary.handover else {
            self.start_handover(now, primary, out);
            return None;
        };
        let engine = self.engine.as_ref()?;
        if engine.mode() == Some(EngineMode::Paused { epoch }) {
            handover.offset.get_or_insert(engine.sample.offset);
        }
        let successor = self.peers.get(&handover.to.uid).filter(|peer| peer.from == handover.to && !peer.terminating);
        let reached = successor.and_then(|peer| peer.data.live()).filter(|position| position.epoch == epoch);
        if handover.offset.zip(reached).is_some_and(|(offset, position)| position.offset >= offset) {
            return Some(handover.to.uid.clone());
        }
        if successor.is_none() || now >= handover.started + timing.replica_timeout() {
            out.push(FailoverAction::Log(FailoverEvent::HandoverAbandoned { to: handover.to.pod.clone() }));
            primary.handover = None;
            primary.no_handover_before = now + timing.fence;
            self.set_mode(EngineMode::Primary { epoch }, out);
        }
        None
    }

    fn start_handover(&mut self, now: Time, primary: &mut PrimaryRole, out: &mut Vec<FailoverAction>) {
        let (timing, epoch) = (self.timing(), primary.record.epoch);
        // A request expires. The operator repeats it if it still wants the handover.
        self.handover_request.take_if(|request| request.epoch != epoch || now > request.not_before + timing.fence);
        let asked = self
            .handover_request
            .as_ref()
            .filter(|request| now >= request.not_before)
            .map(|request| request.to.as_str());
        let is_terminating = self.termination.is_some_and(|it| now >= it.not_before);
        let must_leave = is_terminating || self.is_primary_of_copy() || self.must_restart_to_copy();
        let disk_full = self.engine.as_ref().is_some_and(|engine| engine.sample.disk_full);
        let promoted = self.engine.as_ref().is_some_and(|engine| engine.mode() == Some(EngineMode::Primary { epoch }));
        if (asked.is_none() && !must_leave && !disk_full)
            || !promoted
            || now < primary.no_handover_before
            || self.shard.is_moving
        {
            return;
        }
        let is_candidate = |peer: &&Heartbeat| {
            primary.record.eligible.contains(&peer.from)
                && primary.permit.is_caught_up(now, &peer.from, timing)
                && peer.reaches_api
                && !peer.terminating
                && (must_leave || asked == Some(&peer.from.pod) || (disk_full && !peer.disk_full))
        };
        // Prefer the oldest engine version, because every other pod can replicate from it.
        let successor = self.peers.recent(now, timing).filter(is_candidate).min_by_key(|peer| {
            (Reverse(asked == Some(&peer.from.pod)), peer.disk_full, peer.version, pod_order(&peer.from.pod))
        });
        let Some(to) = successor.map(|peer| peer.from.clone()) else { return };
        // After this node steps down, a new primary needs the API server. So check first that it is reachable.
        if !self.lease.reached_within(now, timing.heartbeat_interval()) {
            return self.lease.read_every(now, timing.heartbeat_interval() / 2, timing.fence, out);
        }
        if primary.permit.has_pending_swap() || self.lease.is_lost() {
            return;
        }
        out.push(FailoverAction::Log(FailoverEvent::HandingOver { to: to.pod.clone() }));
        self.handover_request = None;
        self.set_mode(EngineMode::Paused { epoch }, out);
        primary.handover = Some(Handover { to, started: now, offset: None });
    }
}
