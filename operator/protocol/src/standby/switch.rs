//! When a group changes its role. Only the holder of its Lease does that, by a swap.
//!
//! A planned switch begins once both specs ask for it:
//!
//! 1. The source records `Released`, and its primary hands over to a replica. The new holder does not promote its engine. The
//!    failover protocol thus gives it every acknowledged write, and fences the old primary.
//! 2. That holder tells the peer `Released`, with its offset, which no longer changes.
//! 3. Once the standby and its eligible replicas have reached that offset, it records `Source` in the next term.
//! 4. The old source sees that, records `Standby`, and continues from its own offset.
//!
//! No step depends on a clock. If the link fails in between, neither side takes writes until it is back or a user forces one.

use std::{collections::BTreeSet, fmt};

use super::{CopyState, CopyStatus, GroupStatus, PeerView, StandbyConfig, StandbyRecord, StandbyRole};
use crate::{
    failover::EngineSample,
    shards::{Ownership, Slots},
};

/// What one group knows.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub record: &'a StandbyRecord,
    pub config: &'a StandbyConfig,
    pub peer: &'a PeerView,
    pub engine: &'a EngineSample,
    pub ownership: Option<&'a Ownership>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transition {
    Release,
    /// Become the source in this term, with every write of the last.
    Take(u64),
    /// Release the role unused, in this term, because the peer wants it again.
    HandBack(u64),
    Force(u64),
    /// The peer has become the source in this term, without this group's consent.
    Yield(u64),
    Follow {
        term: u64,
        data_id: Option<String>,
    },
}

impl Transition {
    /// `new_id` is a data ID that no group has used.
    pub fn apply(&self, before: &StandbyRecord, new_id: String) -> StandbyRecord {
        let (role, term, data_id) = match self {
            Self::Release => (StandbyRole::Released, before.term, before.data_id.clone()),
            Self::Take(term) => (StandbyRole::Source, *term, before.data_id.clone()),
            Self::HandBack(term) => (StandbyRole::Released, *term, before.data_id.clone()),
            Self::Force(term) => (StandbyRole::Source, *term, Some(new_id)),
            Self::Yield(term) => (StandbyRole::Diverged, *term, before.data_id.clone()),
            Self::Follow { term, data_id } => (StandbyRole::Standby, *term, data_id.clone()),
        };
        StandbyRecord { role, term, data_id, forced: matches!(self, Self::Force(_)) }
    }
}

impl fmt::Display for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release => write!(f, "giving the source's role to the standby"),
            Self::Take(term) => write!(f, "becoming the source in term {term}: every write of the peer has arrived"),
            Self::HandBack(_) => write!(f, "giving the source's role back: the peer wants it again"),
            Self::Force(term) => write!(f, "becoming the source in term {term}: a user has forced that"),
            Self::Yield(term) => write!(f, "refusing writes: the peer has become the source, in term {term}"),
            Self::Follow { term, .. } => write!(f, "becoming the standby of the source of term {term}"),
        }
    }
}

impl<'a> Situation<'a> {
    /// The peer's group with the same number.
    pub fn counterpart(&self) -> Option<&'a GroupStatus> {
        self.peer.get(&self.config.shard)
    }

    /// The peer's shard 0, if the peer is a source that has no shard with this number.
    pub fn source_without_counterpart(&self) -> Option<&'a GroupStatus> {
        let is_absent = |first: &&GroupStatus| self.config.shard != 0 && !first.shards.contains(&self.config.shard);
        self.peer.get(&0).filter(is_absent).filter(|first| first.record.role == StandbyRole::Source)
    }

    pub fn slots(&self) -> Slots {
        self.ownership.map(|ownership| ownership.slots.clone()).unwrap_or_default()
    }

    /// The peer's term, if the peer has become the source although this group has not released that role.
    pub fn replaced_in(&self) -> Option<u64> {
        let (own, peer) = (self.record, &self.counterpart().or(self.source_without_counterpart())?.record);
        let is_replaced = match own.role {
            // Two caches that have both only ever been sources are a mistake in a spec, which must not stop the one in use.
            StandbyRole::Source => peer.term > own.term || (peer.term == own.term && own.term > 1),
            StandbyRole::Released => peer.term > own.term + 1 || (peer.term > own.term && peer.data_id != own.data_id),
            StandbyRole::Standby | StandbyRole::Diverged => false,
        };
        (is_replaced && peer.role.leads()).then_some(peer.term)
    }

    /// Why this group could not load the peer's data. It completes "the source …".
    pub fn incompatibility(&self, peer: &GroupStatus) -> Option<String> {
        let EngineSample { version, .. } = self.engine;
        if peer.engine != self.config.engine {
            Some(format!("runs {}, and this cache {}", peer.engine, self.config.engine))
        } else if peer.shards.is_empty() != self.config.shards.is_empty() {
            Some(if peer.shards.is_empty() { "has no shards" } else { "has shards, and this cache has none" }.into())
        } else {
            (peer.version > *version).then(|| format!("runs version {}, and this cache only {version}", peer.version))
        }
    }

    /// Whether the peer's data may replace this group's.
    pub fn may_copy(&self, peer: &GroupStatus) -> bool {
        let Some(id) = &peer.record.data_id else { return false };
        let own = self.record;
        let has_nothing = match self.ownership {
            Some(ownership) => ownership.slots.is_empty(),
            None => own.data_id.is_none() && !self.engine.has_keys && !self.engine.loading,
        };
        let continues = own.data_id.as_ref() == Some(id) && peer.record.term >= own.term;
        self.config.accepted.contains(id) || (own.role.is_copy() && (continues || has_nothing))
    }

    /// `replicas` are the offsets of the eligible replicas.
    pub fn next(&self, replicas: &[u64]) -> Option<Transition> {
        let (own, config) = (self.record, self.config);
        if let Some(term) = config.forced_term.filter(|term| *term > own.term && own.role != StandbyRole::Source) {
            return (config.wants_source && !self.engine.loading).then_some(Transition::Force(term));
        }
        if let Some(term) = self.replaced_in() {
            return Some(Transition::Yield(term));
        }
        let Some(peer) = self.counterpart() else {
            let first = self.source_without_counterpart().filter(|first| self.may_follow(first))?;
            return (own.role == StandbyRole::Diverged)
                .then_some(Transition::Follow { term: first.record.term, data_id: None });
        };
        let StandbyRecord { role, term, data_id, .. } = peer.record.clone();
        match (own.role, role) {
            (StandbyRole::Source, _) => self.may_release(peer, replicas).then_some(Transition::Release),
            (StandbyRole::Standby, StandbyRole::Released) if term >= own.term => self.answer_offer(peer, replicas),
            (StandbyRole::Released, StandbyRole::Released) if term > own.term => self.answer_offer(peer, replicas),
            // Its view may be from before the release.
            (StandbyRole::Released, StandbyRole::Source) if term <= own.term => None,
            (StandbyRole::Standby, StandbyRole::Source) if (term, &data_id) == (own.term, &own.data_id) => None,
            (_, StandbyRole::Source) => self.may_follow(peer).then_some(Transition::Follow { term, data_id }),
            _ => None,
        }
    }

    fn may_follow(&self, source: &GroupStatus) -> bool {
        let is_willing = self.record.role != StandbyRole::Diverged || !self.config.wants_source;
        is_willing && self.may_copy(source) && self.incompatibility(source).is_none()
    }

    /// The numbers of the groups to ask the peer for. A switch concerns all of them.
    pub fn groups_to_ask(&self) -> Vec<u32> {
        let all = self.config.shards.iter().copied().filter(|_| self.is_switching());
        Vec::from_iter(BTreeSet::from_iter(all.chain([0, self.config.shard])))
    }

    /// Whether each answer of the peer may bring the next step of a planned switch.
    pub fn is_switching(&self) -> bool {
        let (role, wants_source) = (self.record.role, self.config.wants_source);
        self.counterpart().is_some_and(|peer| match role {
            StandbyRole::Source => !wants_source && peer.wants_source,
            StandbyRole::Standby => peer.record.role == StandbyRole::Released || (wants_source && !peer.wants_source),
            StandbyRole::Released => true,
            StandbyRole::Diverged => false,
        })
    }

    /// Whether the peer has the same groups, and all have answered so.
    fn all_of_peer(&self, holds: impl Fn(&GroupStatus) -> bool) -> bool {
        let mut groups = self.config.shards.iter().chain([&self.config.shard]);
        groups.all(|group| self.peer.get(group).is_some_and(|it| it.shards == self.config.shards && holds(it)))
    }

    fn has_same_slots(&self, peer: &GroupStatus) -> bool {
        let is_moving = self.ownership.into_iter().chain(&peer.ownership).any(|it| it.transfer.is_some());
        !is_moving && self.slots() == peer.slots()
    }

    /// Writes stop at the release, so it waits until the peer can take over at once, and could be followed afterwards.
    fn may_release(&self, peer: &GroupStatus, replicas: &[u64]) -> bool {
        let (own, version) = (self.record, self.engine.version);
        let is_close = |it: &GroupStatus| {
            let is_streaming = |copy: &CopyStatus| copy.state == CopyState::Streaming;
            it.copy.iter().any(|copy| is_streaming(copy) && copy.lag.is_some_and(|lag| lag.seconds == 0))
        };
        // An engine in cluster mode cannot become a replica and keep its data, so it needs a successor.
        let can_hand_over = self.ownership.is_none() || !replicas.is_empty();
        !self.config.wants_source
            && can_hand_over
            && (peer.record.role, peer.record.term, &peer.record.data_id)
                == (StandbyRole::Standby, own.term, &own.data_id)
            && self.has_same_slots(peer)
            && self.all_of_peer(|it| {
                it.wants_source && it.version == version && (is_close(it) || it.record.role == StandbyRole::Source)
            })
    }

    fn answer_offer(&self, peer: &GroupStatus, replicas: &[u64]) -> Option<Transition> {
        let EngineSample { replication_id, offset, loading, is_primary, .. } = self.engine;
        // A replica that lacked a write could take over from the new source.
        let has_everything = peer.record.data_id == self.record.data_id
            && *replication_id == peer.replication_id
            && replicas.iter().chain([offset]).all(|offset| *offset >= peer.offset)
            && self.has_same_slots(peer);
        if !has_everything || *loading || *is_primary {
            None
        } else if self.config.wants_source && self.all_of_peer(|it| it.record.role != StandbyRole::Source) {
            Some(Transition::Take(peer.record.term + 1))
        } else {
            peer.wants_source.then_some(Transition::HandBack(peer.record.term + 1))
        }
    }
}
