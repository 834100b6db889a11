//! A replica's side: following the holder, and the promise that comes with each acknowledgement.

use super::{Ack, Action, Beacon, Mode, Node, Note, Stance, Time, timing::Timing};
use crate::record::Record;

#[derive(Clone, Debug, Default)]
pub(super) struct Replica {
    pub ack: Option<Ack>,
    pub vote: Option<u64>,
    /// The holder's permit may rest on this node's silence until then.
    pub promised_until: Time,
    /// When the holder was last heard, serving or about to.
    pub holder_heard: Option<Time>,
    pub following_since: Time,
}

impl Node {
    /// Answers a heartbeat. Gives whether an acknowledgement is now due.
    pub(super) fn hear_holder(&mut self, now: Time, beacon: &Beacon) -> bool {
        let (Some(record), Some(view)) = (self.lease.record(), &beacon.view) else { return false };
        let is_holder = record.holder.as_ref() == Some(&beacon.from) && view.record.epoch == record.epoch;
        if !is_holder || !matches!(beacon.stance, Stance::Serving { .. } | Stance::Preparing) {
            return false;
        }
        self.replica.holder_heard = Some(now);
        // A claim that rests on this node's vote may land at any time, until the Lease has moved past it.
        if beacon.stance == Stance::Preparing || self.replica.vote >= Some(view.record.counter) {
            return false;
        }
        let promise = Timing::from_millis(view.record.fence_ms).promise();
        self.replica.promised_until = self.replica.promised_until.max(now + promise);
        self.replica.ack = Some(Ack { epoch: record.epoch, round: beacon.serial });
        true
    }

    /// When the holder's silence starts an election.
    pub(super) fn patience_ends(&self, record: &Record) -> Time {
        if record.holder.is_none() {
            return Time::ZERO;
        }
        // Its wait does not count, or two nodes that cannot hear each other would depose each other for ever.
        self.promotion_due(record).max(self.replica.holder_heard.unwrap_or_default()) + self.timing().promise()
    }

    /// When the record's holder has waited out the permit of the one before it.
    pub(super) fn promotion_due(&self, record: &Record) -> Time {
        self.lease.epoch_since + Time::from_millis(record.takeover.as_ref().map_or(0, |takeover| takeover.wait_ms))
    }

    pub(super) fn holder_beacon(&self, record: &Record) -> Option<&Beacon> {
        let holder = record.holder.as_ref()?;
        let in_epoch = |peer: &Beacon| peer.view.as_ref().is_some_and(|view| view.record.epoch == record.epoch);
        self.peers.get(&holder.uid).filter(|peer| peer.from == *holder && in_epoch(peer))
    }

    /// Whether the holder's data is in a format that this engine may be too old to read.
    pub(super) fn is_too_old_for(&self, holder: &Beacon) -> bool {
        !self.options.follow_newer && self.engine.as_ref().is_some_and(|engine| engine.sample.version < holder.version)
    }

    pub(super) fn follow(&mut self, now: Time, record: &Record, out: &mut Vec<Action>) {
        let Some(engine) = &self.engine else { return };
        // Data from a later epoch means that the record is stale, unless the API server itself says otherwise.
        let own_epoch = engine.data().position().map_or(0, |position| position.epoch);
        let believable = own_epoch <= record.epoch || self.lease.confirmed.is_some();
        let holder = self.holder_beacon(record).filter(|holder| believable && !self.is_too_old_for(holder));
        let wanted = match holder.map(|holder| (holder.address, &holder.stance)) {
            Some((address, Stance::Serving { base, .. })) => Mode::Follow { address, epoch: record.epoch, base: *base },
            // What a holder sent before it stepped down is still worth having.
            Some(_) if matches!(engine.order.mode, Mode::Follow { epoch, .. } if epoch == record.epoch) => return,
            _ => Mode::Detached,
        };
        if engine.order.mode == wanted {
            return;
        }
        // Going by way of Detached keeps what came from one primary from being credited to the next.
        if engine.mode() != Some(Mode::Detached) {
            return self.steer(Mode::Detached, out);
        }
        self.replica.following_since = now;
        self.steer(wanted, out);
        out.push(Action::Note(Note::Following {
            pod: record.holder_pod().unwrap_or_default().into(),
            epoch: record.epoch,
        }));
    }

    /// The offset that the paused holder waits for this node to reach.
    pub(super) fn drain_target(&self) -> Option<u64> {
        match &self.holder_beacon(self.lease.record()?)?.stance {
            Stance::Serving { drain: Some(drain), .. } if drain.to == self.me.uid => Some(drain.offset),
            _ => None,
        }
    }
}
