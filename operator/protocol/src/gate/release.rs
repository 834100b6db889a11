//! Releases held replies in *rounds*. A round reads the engine's replication offset, and waits until every replica of
//! the quorum has reached it. That covers each reply that the engine sent before the round began, whoever it was for.

use super::rule::{GateEvent, GateRule, Quorum};
use crate::failover::Time;

/// Names the round that a reply waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    term: u64,
    round: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Now,
    Later,
    /// The write may be lost, so the client must see its connection close.
    Never,
}

#[derive(Clone, Debug)]
pub struct Round {
    number: u64,
    term: u64,
    pub quorum: Quorum,
}

#[derive(Clone, Debug, Default)]
pub struct ReleaseTracker {
    /// Set this before the engine is asked to change its role.
    pub rule: GateRule,
    /// The last round that has begun, that has released its replies, and that a ticket names.
    begun: u64,
    released: u64,
    wanted: u64,
    confirmed_serial: u64,
}

impl ReleaseTracker {
    /// Call this after the reply to a write has been read. `None` means that it may be sent at once.
    pub fn ticket(&mut self, now: Time) -> Option<Ticket> {
        let quorum = self.rule.quorum.as_ref()?;
        if quorum.replicas.is_empty() && quorum.has_permit(now) {
            return None;
        }
        self.wanted = self.begun + 1;
        Some(Ticket { term: self.rule.term, round: self.wanted })
    }

    pub fn release(&self, ticket: Ticket) -> Release {
        match ticket {
            _ if ticket.term != self.rule.term => Release::Never,
            _ if ticket.round <= self.released => Release::Now,
            _ => Release::Later,
        }
    }

    /// Whether a reply waits for a round, or the quorum has changed.
    pub fn wants_round(&self, now: Time) -> bool {
        self.rule.quorum.as_ref().is_some_and(|quorum| {
            let is_new = quorum.serial != self.confirmed_serial && !quorum.replicas.is_empty();
            is_new || (self.wanted > self.released && quorum.has_permit(now))
        })
    }

    pub fn begin_round(&mut self, now: Time) -> Option<Round> {
        let quorum = self.rule.quorum.as_ref().filter(|_| self.wants_round(now))?.clone();
        self.begun += 1;
        Some(Round { number: self.begun, term: self.rule.term, quorum })
    }

    /// A round whose quorum has changed counts for nothing, and is given up.
    pub fn is_current(&self, round: &Round) -> bool {
        round.term == self.rule.term && self.rule.quorum.as_ref().is_some_and(|it| it.serial == round.quorum.serial)
    }

    /// Call this once every replica of the round has reached its offset.
    pub fn finish_round(&mut self, now: Time, round: &Round) -> Option<GateEvent> {
        let quorum = self.rule.quorum.as_ref().filter(|_| self.is_current(round))?;
        if quorum.has_permit(now) {
            self.released = round.number;
        }
        let serial = quorum.serial;
        (std::mem::replace(&mut self.confirmed_serial, serial) != serial).then_some(GateEvent::Confirmed { serial })
    }
}
