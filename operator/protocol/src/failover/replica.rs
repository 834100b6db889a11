//! A replica's side: following the holder, and acknowledging its heartbeats. Each acknowledgement is a promise not to
//! vote for the length of the election timeout.

use super::{
    Ack, AnnouncedRole, EngineMode, FailoverAction, FailoverEvent, FailoverMachine, Heartbeat, Time, timing::Timing,
};
use crate::record::{LeaseRecord, Member};

#[derive(Clone, Debug, Default)]
pub(super) struct ReplicaRole {
    pub ack: Option<Ack>,
    pub vote: Option<u64>,
    /// This node must not vote before then, since the holder's permit may rely on that.
    pub promised_until: Time,
    /// When the last heartbeat came from a holder that was serving or about to serve.
    pub holder_heard_at: Option<Time>,
    pub following_since: Time,
}

impl FailoverMachine {
    /// Returns whether the heartbeat is the holder's and must be acknowledged.
    pub(super) fn acknowledge_holder(&mut self, now: Time, heartbeat: &Heartbeat) -> bool {
        let (Some(record), Some(view)) = (self.lease.record(), &heartbeat.lease) else { return false };
        let is_holder = record.holder.as_ref() == Some(&heartbeat.from) && view.record.epoch == record.epoch;
        if !is_holder || !matches!(heartbeat.role, AnnouncedRole::Serving { .. } | AnnouncedRole::Preparing) {
            return false;
        }
        self.replica.holder_heard_at = Some(now);
        // After a vote, a claim that relies on it may succeed at any time, until the Lease has a newer record.
        if heartbeat.role == AnnouncedRole::Preparing || self.replica.vote >= Some(view.record.counter) {
            return false;
        }
        let promise = Timing::from_millis(view.record.fence_ms).election_timeout();
        self.replica.promised_until = self.replica.promised_until.max(now + promise);
        self.replica.ack = Some(Ack { epoch: record.epoch, round: heartbeat.serial });
        true
    }

    /// When an election starts if the holder stays silent.
    pub(super) fn election_due(&self, record: &LeaseRecord) -> Time {
        if record.holder.is_none() {
            return Time::ZERO;
        }
        // Count from the end of the holder's wait, or two nodes that cannot hear each other would take the Lease from
        // each other for ever.
        let silent_since = self.promotion_due(record).max(self.replica.holder_heard_at.unwrap_or_default());
        // Once another replica has voted, an election goes ahead, and must not miss this node's data.
        let has_voted = |it: &Member| self.peers.get(&it.uid).is_some_and(|peer| peer.vote >= Some(record.counter));
        let asked = self.holder_heartbeat(record).and_then(|holder| holder.extra_wait_ms).unwrap_or(0);
        let extra_wait = self.stalls.extra_wait().max(Time::from_millis(asked.into()));
        let extra_wait = if record.eligible.iter().any(has_voted) { Time::ZERO } else { extra_wait };
        let timing = self.timing();
        let timeout =
            if self.holds_up_writes(record) { timing.gated_election_timeout() } else { timing.election_timeout() };
        silent_since + timeout + extra_wait
    }

    /// Whether the holder can acknowledge no write that this engine lacks. Detaching the engine then fences the holder.
    pub(super) fn holds_up_writes(&self, record: &LeaseRecord) -> bool {
        record.is_synchronous() && !self.lease.is_lost() && record.eligible.contains(&self.member())
    }

    /// When the previous primary's permit has certainly ended, so that the holder may be promoted.
    pub(super) fn promotion_due(&self, record: &LeaseRecord) -> Time {
        self.lease.epoch_since + Time::from_millis(record.takeover.as_ref().map_or(0, |takeover| takeover.wait_ms))
    }

    pub(super) fn holder_heartbeat(&self, record: &LeaseRecord) -> Option<&Heartbeat> {
        let holder = record.holder.as_ref()?;
        let in_epoch = |peer: &Heartbeat| peer.lease.as_ref().is_some_and(|view| view.record.epoch == record.epoch);
        self.peers.get(&holder.uid).filter(|peer| peer.from == *holder && in_epoch(peer))
    }

    /// Whether the holder's data is in a format that this engine may be too old to read.
    pub(super) fn is_too_old_for(&self, holder: &Heartbeat) -> bool {
        !self.config.follow_newer && self.engine.as_ref().is_some_and(|engine| engine.sample.version < holder.version)
    }

    /// If our data is from a later epoch, the record is outdated, unless the API server has confirmed it.
    pub(super) fn is_credible(&self, record: &LeaseRecord) -> bool {
        let position = self.engine.as_ref().map(|engine| engine.data().position().unwrap_or_default());
        position.is_some_and(|position| position.epoch <= record.epoch) || self.lease.confirmed.is_some()
    }

    pub(super) fn step_replica(&mut self, now: Time, record: &LeaseRecord, out: &mut Vec<FailoverAction>) {
        let Some(engine) = &self.engine else { return };
        // After a vote, this node must not confirm writes to `WAIT`, since a claim may succeed without them.
        let may_follow = self.is_credible(record) && self.replica.vote < Some(record.counter);
        let holder = self.holder_heartbeat(record).filter(|holder| may_follow && !self.is_too_old_for(holder));
        let wanted = match holder.map(|holder| (holder.address, self.base_offset_of(holder))) {
            Some((address, Some(base_offset))) => EngineMode::Follow { address, epoch: record.epoch, base_offset },
            // The holder has stepped down. Keep following it, to receive its last writes.
            Some(_) if matches!(engine.request.mode, EngineMode::Follow { epoch, .. } if epoch == record.epoch) => {
                return;
            }
            _ => EngineMode::Detached,
        };
        if engine.request.mode == wanted {
            return;
        }
        // Detach first, so that data from one primary is never attributed to the next.
        if engine.mode() != Some(EngineMode::Detached) {
            return self.set_mode(EngineMode::Detached, out);
        }
        self.replica.following_since = now;
        self.set_mode(wanted, out);
        out.push(FailoverAction::Log(FailoverEvent::Following {
            pod: record.holder_pod().unwrap_or_default().into(),
            epoch: record.epoch,
        }));
    }

    /// The offset that the paused holder waits for this node to reach.
    pub(super) fn handover_offset(&self) -> Option<u64> {
        match &self.holder_heartbeat(self.lease.record()?)?.role {
            AnnouncedRole::Serving { handover: Some(target), .. } if target.to == self.me.uid => Some(target.offset),
            _ => None,
        }
    }
}
