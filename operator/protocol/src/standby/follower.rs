//! Where a standby's group replicates from, and how far behind it is. Every pod keeps track, since any may be the next holder.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};

use super::{CopyState, CopyStatus, GroupStatus, Lag, Situation, StandbyRole};
use crate::{
    failover::{EngineSample, Time},
    shards::Slots,
};

/// A lag below this is that of the polls and samples themselves, and is reported as none.
const LEAST_LAG: Duration = Duration::from_secs(2);
/// The source's offset is older than its answer, by a sample and by the way here.
const ANSWER_AGE: Duration = Duration::from_secs(1);
/// Two shards that have exchanged slots would wait for each other for ever.
const LONGEST_SLOT_WAIT: Duration = Duration::from_secs(300);
const MAX_CHECKPOINTS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feed {
    pub pod: String,
    pub data: SourceData,
}

/// What a source's pod has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceData {
    pub id: String,
    pub epoch: u64,
}

impl SourceData {
    pub fn continues(&self, earlier: &Self) -> bool {
        self.id == earlier.id && self.epoch >= earlier.epoch
    }
}

/// After a move, the source's stream deletes the moved keys. They must first have arrived in the standby's other shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotGuard {
    /// This shard has no slot that the source's has given away, as of this version of the source's ownership.
    pub safe_through: Option<u64>,
}

/// Where the source was at some time.
#[derive(Clone, Debug)]
struct Checkpoint {
    at: Time,
    replication_id: String,
    offset: u64,
    slots: Slots,
}

#[derive(Clone, Debug, Default)]
pub struct Follower {
    /// Those that the engine has not reached, oldest first.
    pending: VecDeque<Checkpoint>,
    reached: Option<Checkpoint>,
    /// The offset from which the engine has had the slots of `reached`.
    slots_since: u64,
    bytes_behind: u64,
    /// The data that `reached` is about.
    data_id: Option<String>,
    source_slots: Option<Slots>,
    /// Since when this shard has both too many slots and too few.
    exchanging_since: Option<Time>,
    guard: SlotGuard,
    copy: CopyStatus,
    feed: Option<Feed>,
}

impl Follower {
    /// Call this with each answer of the peer, before [`update`](Self::update).
    pub fn observe_source(&mut self, now: Time, situation: &Situation) {
        if situation.source_without_counterpart().is_some() {
            self.source_slots = Some(Slots::default());
        }
        let Ok(source) = source_in(situation) else { return };
        if self.data_id != source.record.data_id {
            *self = Self { data_id: source.record.data_id.clone(), ..Self::default() };
        }
        if self.pending.len() == MAX_CHECKPOINTS {
            self.pending.pop_back();
        }
        let (replication_id, slots) = (source.replication_id.clone(), source.slots());
        self.source_slots = Some(slots.clone());
        self.pending.push_back(Checkpoint { at: now, replication_id, offset: source.offset, slots });
    }

    /// `clock_origin` is the time since 1970 at which `now` was zero.
    pub fn update(&mut self, now: Time, clock_origin: Duration, situation: &Situation) {
        let (source, engine) = (source_in(situation), situation.engine);
        self.advance(engine);
        self.feed = source.as_ref().ok().and_then(|source| {
            let data = SourceData { id: source.record.data_id.clone()?, epoch: source.epoch };
            Some(Feed { pod: source.feeder.clone()?, data })
        });
        source.iter().for_each(|source| self.update_guard(now, situation, source));
        let synced_at = self.reached.as_ref().map(|reached| reached.at);
        let behind_since = if source.is_ok() { self.pending.front().map(|it| it.at) } else { synced_at };
        let behind = behind_since.map_or(Duration::ZERO, |since| now - since);
        let state = match source {
            Err(state) => state,
            // The replication IDs differ for a moment after each failover of the source.
            Ok(_) if synced_at.is_some() && !engine.loading && (engine.link_up || behind < LEAST_LAG * 5) => {
                CopyState::Streaming
            }
            Ok(_) => CopyState::Copying,
        };
        let lag = synced_at.map(|_| match behind < LEAST_LAG {
            true => Lag::default(),
            false => Lag { seconds: behind.as_secs(), bytes: self.bytes_behind }.damped(self.copy.lag),
        });
        let synced_at = synced_at.filter(|_| state != CopyState::Streaming);
        let synced_at = synced_at.map(|at| (clock_origin + at).saturating_sub(ANSWER_AGE).as_secs());
        let refuses_replicas = matches!(state, CopyState::Incompatible(_)) && !engine.link_up && !engine.loading;
        self.copy = CopyStatus { state, lag, synced_at, refuses_replicas };
    }

    fn advance(&mut self, engine: &EngineSample) {
        let is_comparable = |it: &Checkpoint| !engine.loading && it.replication_id == engine.replication_id;
        if let Some(newest) = self.pending.back().filter(|it| is_comparable(it)) {
            self.bytes_behind = newest.offset.saturating_sub(engine.offset);
        }
        if let Some(last) = self.pending.iter().rposition(|it| is_comparable(it) && it.offset <= engine.offset) {
            let before = std::mem::replace(&mut self.reached, self.pending.drain(..=last).next_back());
            let is_new = |now: &&Checkpoint| before.as_ref().is_none_or(|before| before.slots != now.slots);
            self.slots_since = self.reached.as_ref().filter(is_new).map_or(self.slots_since, |it| it.offset);
        }
    }

    fn update_guard(&mut self, now: Time, situation: &Situation, source: &GroupStatus) {
        let has_surplus = !situation.slots().without(&source.slots()).is_empty();
        let is_exchanging = has_surplus && !source.slots().without(&situation.slots()).is_empty();
        self.exchanging_since = is_exchanging.then(|| self.exchanging_since.unwrap_or(now));
        let is_safe = !has_surplus || self.exchanging_since.is_some_and(|since| now > since + LONGEST_SLOT_WAIT);
        self.guard.safe_through = is_safe.then(|| source.ownership.as_ref().map_or(0, |it| it.version));
    }

    pub fn feed(&self) -> Option<&Feed> {
        self.feed.as_ref()
    }

    pub fn guard(&self) -> SlotGuard {
        self.guard
    }

    pub fn copy(&self) -> &CopyStatus {
        &self.copy
    }

    /// Unlike the lag in [`copy`](Self::copy), this changes with every write.
    pub fn bytes_behind(&self) -> Option<u64> {
        (self.copy.state == CopyState::Streaming).then_some(self.bytes_behind)
    }

    pub fn source_slots(&self) -> Option<&Slots> {
        self.source_slots.as_ref()
    }

    /// `replicas` are the offsets of the eligible replicas, which serve reads too.
    pub fn copied_slots(&self, replicas: &[u64]) -> Slots {
        let reached = self.reached.as_ref().filter(|_| replicas.iter().all(|offset| *offset >= self.slots_since));
        reached.zip(self.source_slots()).map(|(it, now)| it.slots.within(now)).unwrap_or_default()
    }
}

/// The group to replicate from, or why there is none.
fn source_in<'a>(situation: &Situation<'a>) -> Result<&'a GroupStatus, CopyState> {
    let own = situation.record;
    let peer = situation.counterpart().filter(|peer| peer.record.role.leads() && own.role == StandbyRole::Standby);
    let peer = peer.ok_or(CopyState::NoSource)?;
    match situation.incompatibility(peer) {
        Some(cause) => Err(CopyState::Incompatible(cause)),
        None if !situation.may_copy(peer) => Err(CopyState::OtherData),
        // The Lease must have the ID before any of that data arrives.
        None if peer.record.data_id != own.data_id => Err(CopyState::Copying),
        None => Ok(peer),
    }
}

impl Lag {
    /// Keeps the last figures until the time has changed by a quarter, since each change is a write of the status.
    fn damped(self, last: Option<Self>) -> Self {
        last.filter(|last| self.seconds.abs_diff(last.seconds) <= last.seconds / 4).unwrap_or(self)
    }
}
