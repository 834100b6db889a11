//! Until when a primary may take writes.
//!
//! Any node that could replace the primary must first wait for longer than T: an eligible replica after its last
//! acknowledgement, and any other node after its swap. So the permit ends T after the primary sent the last heartbeat
//! that every eligible replica acknowledged. With no eligible replica, it ends T after the start of the last request
//! that found the primary in the Lease.
//!
//! An eligible replica whose engine has ended without having voted can never vote, so the others suffice. That keeps
//! writes going when the API server is down, and the record cannot be changed.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::{Heartbeat, Time, timing::Timing};
use crate::record::{LeaseRecord, Member};

#[derive(Clone, Debug)]
pub(super) struct WritePermit {
    promoted_at: Time,
    rounds: VecDeque<HeartbeatRound>,
    /// The engine's recent offsets, and when each was sampled.
    offsets: VecDeque<(Time, u64)>,
    acks: BTreeMap<Member, LastAck>,
    /// The end of the permit according to reads of the Lease.
    confirmed_until: Time,
    confirmed: Time,
    /// Swaps whose outcome is unknown, and when each was sent. Any may be in the Lease until a later record is seen.
    proposals: Vec<(LeaseRecord, Time)>,
}

#[derive(Clone, Copy, Debug)]
struct HeartbeatRound {
    serial: u64,
    started: Time,
    until: Time,
}

#[derive(Clone, Copy, Debug)]
struct LastAck {
    round: HeartbeatRound,
    /// The replica's lag was small enough to become eligible.
    caught_up: bool,
    /// The heartbeat's `boot` and `serial`.
    sent: (u64, u64),
    votes_since_boot: u64,
    /// The replica's engine has since ended, and has not voted.
    ended: bool,
}

impl WritePermit {
    pub fn new(now: Time, confirmed: Time, record: &LeaseRecord) -> Self {
        Self {
            promoted_at: now,
            rounds: VecDeque::new(),
            offsets: VecDeque::new(),
            acks: BTreeMap::new(),
            confirmed_until: confirmed + Timing::from_millis(record.fence_ms).fence,
            confirmed,
            proposals: Vec::new(),
        }
    }

    pub fn promoted_at(&self) -> Time {
        self.promoted_at
    }

    /// The shortest fence time that may be in the Lease.
    fn timing(&self, record: &LeaseRecord) -> Timing {
        Timing::from_millis(self.proposals.iter().map(|(maybe, _)| maybe.fence_ms).fold(record.fence_ms, u64::min))
    }

    /// When the permit ends. `None` means never.
    pub fn end(&self, record: &LeaseRecord) -> Option<Time> {
        // No node can claim against a proposed record before it was sent.
        let proposed = self.proposals.iter().map(|(maybe, sent)| (maybe, *sent + self.timing(record).fence));
        proposed.chain([(record, Time::ZERO)]).filter_map(|(record, floor)| self.end_under(record, floor)).min()
    }

    fn end_under(&self, record: &LeaseRecord, floor: Time) -> Option<Time> {
        if record.solo {
            return None;
        }
        let acked = |member| self.acks.get(member).map_or(Time::ZERO, |acked: &LastAck| acked.round.until);
        let may_vote = |member: &&Member| self.acks.get(member).is_none_or(|acked| !acked.ended);
        let promised = record.eligible.iter().filter(may_vote).map(acked).min();
        let end = promised.or(record.eligible.iter().map(acked).min()).unwrap_or(self.confirmed_until.max(floor));
        // Until the first swap, the previous epoch's members may take over without these writes. Limit that loss to T.
        let limit = self.promoted_at + Timing::from_millis(record.fence_ms).fence;
        Some(if record.takeover.is_some() { end.min(limit) } else { end })
    }

    pub fn observe(&mut self, record: &LeaseRecord, confirmed: Option<Time>) {
        self.proposals.retain(|(maybe, _)| maybe.counter > record.counter);
        if let Some(started) = confirmed.filter(|started| *started > self.confirmed) {
            self.confirmed = started;
            self.confirmed_until = started + self.timing(record).fence;
        }
    }

    /// The replicas that could take over under any record that may be in the Lease.
    pub fn possible_successors<'a>(&'a self, record: &'a LeaseRecord) -> impl Iterator<Item = &'a Member> {
        let has_ended = |member: &Member| self.acks.get(member).is_some_and(|acked| acked.ended);
        // Only a swap may leave the primary with the only copy.
        let is_replaced = !record.eligible.iter().all(has_ended);
        let possible = self.proposals.iter().map(|(maybe, _)| maybe).chain([record]);
        possible.flat_map(|record| &record.eligible).filter(move |member| !(is_replaced && has_ended(member)))
    }

    /// Whether every eligible replica has shown, since then, that it has not voted.
    pub fn is_renewed_since(&self, since: Time, record: &LeaseRecord) -> bool {
        let has_shown = |acked: &LastAck| acked.ended || acked.round.started >= since;
        record.eligible.iter().all(|member| self.acks.get(member).is_some_and(has_shown))
    }

    pub fn has_pending_swap(&self) -> bool {
        !self.proposals.is_empty()
    }

    /// Whether any record that may be in the Lease has no eligible replica, so that only reads renew the permit.
    pub fn needs_reads(&self, record: &LeaseRecord) -> bool {
        let mut possible = self.proposals.iter().map(|(maybe, _)| maybe).chain([record]);
        possible.any(|record| record.eligible.is_empty() && !record.solo)
    }

    pub fn propose(&mut self, now: Time, record: &LeaseRecord) {
        // If the fence time shrinks, successors will wait only for the new one.
        let limit = now + Timing::from_millis(record.fence_ms).fence;
        let rounds = self.rounds.iter_mut().chain(self.acks.values_mut().map(|acked| &mut acked.round));
        rounds.for_each(|round| round.until = round.until.min(limit));
        self.confirmed_until = self.confirmed_until.min(limit);
        if !self.proposals.iter().any(|(maybe, _)| maybe == record) {
            self.proposals.push((record.clone(), now));
        }
    }

    pub fn start_round(&mut self, now: Time, serial: u64, record: &LeaseRecord) {
        let fence = self.timing(record).fence;
        while self.rounds.get(1).is_some_and(|second| second.started + fence < now) {
            self.rounds.pop_front();
        }
        self.rounds.push_back(HeartbeatRound { serial, started: now, until: now + fence });
    }

    pub fn record_offset(&mut self, sampled_at: Time, offset: u64, record: &LeaseRecord) {
        let lag = Timing::from_millis(record.fence_ms).max_lag();
        while self.offsets.front().is_some_and(|(oldest, _)| *oldest + lag < sampled_at) {
            self.offsets.pop_front();
        }
        if self.offsets.back().is_none_or(|(last, _)| *last < sampled_at) {
            self.offsets.push_back((sampled_at, offset));
        }
    }

    /// Whether `offset` includes all that the engine had `age` before its latest sample. Lag is measured from that
    /// sample and not from now: a busy or hung engine sends nothing, and its replicas must stay eligible to replace it.
    fn covers(&self, offset: u64, age: Duration) -> bool {
        let Some(&(latest, _)) = self.offsets.back() else { return false };
        let then = self.offsets.iter().find(|(sampled_at, _)| *sampled_at + age >= latest);
        then.is_some_and(|(_, had)| offset >= *had)
    }

    /// Counts a replica's acknowledgement, if its data is recent enough to take over with.
    pub fn acknowledge(&mut self, now: Time, heartbeat: &Heartbeat, record: &LeaseRecord) {
        let (sent, votes_since_boot) = ((heartbeat.boot, heartbeat.serial), heartbeat.votes_since_boot());
        for (member, acked) in self.acks.iter_mut().filter(|(member, _)| member.uid == heartbeat.from.uid) {
            let has_not_voted = votes_since_boot == acked.votes_since_boot && heartbeat.vote < Some(record.counter);
            acked.ended |= *member != heartbeat.from && sent > acked.sent && has_not_voted;
        }
        let Some(ack) = heartbeat.ack.filter(|ack| ack.epoch == record.epoch) else { return };
        let Some(position) = heartbeat.data.live().filter(|position| position.epoch == record.epoch) else { return };
        let Some(&round) = self.rounds.iter().find(|round| round.serial == ack.round) else { return };
        let timing = self.timing(record);
        if self.covers(position.offset, timing.max_lag()) {
            let caught_up = self.covers(position.offset, timing.max_lag_to_join());
            let acked = LastAck { round, caught_up, sent, votes_since_boot, ended: false };
            self.acks.retain(|member, acked| acked.round.until > now || record.eligible.contains(member));
            self.acks.insert(heartbeat.from.clone(), acked);
        }
    }

    pub fn is_caught_up(&self, now: Time, member: &Member, timing: Timing) -> bool {
        self.acks
            .get(member)
            .is_some_and(|acked| acked.caught_up && now <= acked.round.started + timing.heartbeat_interval() * 2)
    }

    /// The replicas that should become eligible, or stay so. A replica's silence counts only from `listening_since`, the
    /// end of the primary's own last stall.
    pub fn in_sync(&self, now: Time, listening_since: Time, record: &LeaseRecord) -> Vec<Member> {
        let timing = self.timing(record);
        let stays = |member, acked: &LastAck| {
            record.eligible.contains(member)
                && now < acked.round.started.max(listening_since) + timing.replica_timeout()
        };
        let earned =
            self.acks.iter().filter(|(member, acked)| stays(member, acked) || self.is_caught_up(now, member, timing));
        earned.map(|(member, _)| member.clone()).collect()
    }
}
