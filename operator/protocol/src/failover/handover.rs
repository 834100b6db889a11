//! A planned change of primary: pause writes, wait until the successor has them all, then step down.

use std::cmp::Reverse;

use super::{Action, Beacon, Drain, Mode, Node, Note, Time, primary::Primary};
use crate::record::{Member, pod_order};

#[derive(Clone, Debug)]
pub(super) struct Handover {
    to: Member,
    started: Time,
    /// Where the engine stood once it had paused.
    offset: Option<u64>,
}

impl Handover {
    pub fn drain(&self) -> Option<Drain> {
        self.offset.map(|offset| Drain { to: self.to.uid.clone(), offset })
    }
}

/// A wish to hand over, from the operator or from SIGTERM.
#[derive(Clone, Debug)]
pub(super) struct Wish {
    pub epoch: u64,
    pub to: String,
    pub not_before: Time,
}

impl Node {
    /// Moves a handover on. Gives the successor's UID once that has every write.
    pub(super) fn hand_over(&mut self, now: Time, primary: &mut Primary, out: &mut Vec<Action>) -> Option<String> {
        let (timing, epoch) = (self.timing(), primary.record.epoch);
        let Some(handover) = &mut primary.handover else {
            self.start_handover(now, primary, out);
            return None;
        };
        let engine = self.engine.as_ref()?;
        if engine.mode() == Some(Mode::Paused { epoch }) {
            handover.offset.get_or_insert(engine.sample.offset);
        }
        let successor = self.peers.get(&handover.to.uid).filter(|peer| peer.from == handover.to && !peer.leaving);
        let reached = successor.and_then(|peer| peer.data.live()).filter(|position| position.epoch == epoch);
        if handover.offset.zip(reached).is_some_and(|(offset, position)| position.offset >= offset) {
            return Some(handover.to.uid.clone());
        }
        if successor.is_none() || now >= handover.started + timing.silence() {
            out.push(Action::Note(Note::HandoverAbandoned { to: handover.to.pod.clone() }));
            primary.handover = None;
            primary.rest_until = now + timing.fence;
            self.steer(Mode::Primary { epoch }, out);
        }
        None
    }

    fn start_handover(&mut self, now: Time, primary: &mut Primary, out: &mut Vec<Action>) {
        let (timing, epoch) = (self.timing(), primary.record.epoch);
        // The operator repeats a wish that still stands.
        self.wish.take_if(|wish| wish.epoch != epoch || now > wish.not_before + timing.fence);
        let asked = self.wish.as_ref().filter(|wish| now >= wish.not_before).map(|wish| wish.to.as_str());
        let leaving = self.leaving.is_some_and(|leaving| now >= leaving.not_before);
        let promoted = self.engine.as_ref().is_some_and(|engine| engine.mode() == Some(Mode::Primary { epoch }));
        if (asked.is_none() && !leaving) || !promoted || now < primary.rest_until {
            return;
        }
        let able = |peer: &&Beacon| {
            primary.record.eligible.contains(&peer.from)
                && primary.permit.is_close(now, &peer.from, timing)
                && peer.reaches_api
                && !peer.leaving
                && (leaving || asked == Some(&peer.from.pod))
        };
        // The oldest engine, because every other pod can follow that one.
        let successor = self
            .peers
            .heard(now, timing)
            .filter(able)
            .min_by_key(|peer| (Reverse(asked == Some(&peer.from.pod)), peer.version, pod_order(&peer.from.pod)));
        let Some(to) = successor.map(|peer| peer.from.clone()) else { return };
        // Once this node has stepped down, only the API server can make a new primary.
        if !self.lease.reached_within(now, timing.beat()) {
            return self.lease.read_every(now, timing.beat() / 2, timing.fence, out);
        }
        if primary.permit.is_uncertain() || self.lease.is_lost() {
            return;
        }
        out.push(Action::Note(Note::HandingOver { to: to.pod.clone() }));
        self.wish = None;
        self.steer(Mode::Paused { epoch }, out);
        primary.handover = Some(Handover { to, started: now, offset: None });
    }
}
