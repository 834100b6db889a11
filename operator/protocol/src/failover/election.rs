//! A node's part in an election: it votes, and writes itself into the Lease if it is the best candidate.

use std::time::Duration;

use super::{
    AnnouncedRole, Dataset, ElectionWait, EngineMode, FailoverAction, FailoverEvent, FailoverMachine, Role, SavedVote,
    Time,
    candidates::{Candidates, ElectionDecision},
    timing::Timing,
};
use crate::record::{LeaseRecord, PromotionReason, Takeover};

#[derive(Clone, Debug)]
pub(super) struct Election {
    pub since: Time,
    /// Since when this node has been allowed to claim the Lease.
    may_claim_since: Option<Time>,
    pub waiting: ElectionWait,
}

impl Election {
    pub fn new(now: Time) -> Self {
        Self { since: now, may_claim_since: None, waiting: ElectionWait::Election }
    }
}

impl FailoverMachine {
    pub(super) fn step_election(
        &mut self,
        now: Time,
        mut election: Election,
        record: &LeaseRecord,
        out: &mut Vec<FailoverAction>,
    ) {
        self.set_mode(EngineMode::Detached, out);
        if now >= self.replica.promised_until {
            self.vote(record, out);
        }
        self.role = Role::Electing(election.clone());

        let (decision, claim) = self.decide_claim(now, record);
        let waiting = match decision {
            ElectionDecision::Claim { reason, after } => {
                // Count the delay only while the API server is reachable, since a better peer needs it to claim.
                let allowed = *election.may_claim_since.get_or_insert(now);
                let listening = self.listening_time(reason, record);
                let due = self.lease.reachable_since.map(|working| (working + listening).max(allowed) + after);
                let timing = self.timing();
                // After a vote, writes need the API server to go on. So an early one is cast only if that answers.
                let may_vote = now >= self.replica.promised_until
                    || !self.holds_up_writes(record)
                    || self.lease.reached_within(now, timing.replica_timeout());
                if due.is_some_and(|due| now >= due)
                    && may_vote
                    && !self.must_exit(now)
                    && self.lease.may_swap(now, timing.heartbeat_interval())
                {
                    // Or the holder could go on without this node, once its engine has ended.
                    if self.holds_up_writes(record) {
                        self.vote(record, out);
                    }
                    out.push(FailoverAction::Log(FailoverEvent::Claiming { epoch: claim.epoch, reason }));
                    let data = self.heartbeat().data.position().unwrap_or_default();
                    let claim = claim.for_reason(reason, &self.assume_served(now, record), data.epoch, data.offset);
                    let claim = self.with_standby(claim, record);
                    self.lease.swap(now, claim, timing.fence, out);
                }
                ElectionWait::Election
            }
            ElectionDecision::Wait(waiting) => {
                election.may_claim_since = None;
                waiting
            }
        };
        election.waiting = if self.lease.reachable_since.is_some() { waiting } else { ElectionWait::ApiServer };
        self.role = Role::Electing(election);
    }

    /// A node whose network has just returned may reach the API server before it hears a peer. It must give them time
    /// if it claims because no other node seems to have the data, unless it knows that the holder has stopped.
    fn listening_time(&self, reason: PromotionReason, record: &LeaseRecord) -> Duration {
        let is_by_default = matches!(reason, PromotionReason::Start | PromotionReason::Recovery);
        let is_sure = !self.lease.is_lost() && (record.fresh || self.stop_notice(record).is_some());
        if is_by_default && !is_sure { self.timing().replica_timeout() } else { Duration::ZERO }
    }

    /// The record by which a claim's loss is judged. A lost Lease may have held later records, in which the holder had
    /// finished its takeover, or had gone on without its replicas. Only the holder's data can show that it never did.
    fn assume_served(&self, now: Time, record: &LeaseRecord) -> LeaseRecord {
        let (me, mut assumed) = (self.heartbeat(), record.clone());
        let heard = || self.peers.recent(now, self.timing()).chain([&me]);
        if !self.lease.is_lost() || heard().any(|node| Some(&node.from) == record.holder.as_ref()) {
            return assumed;
        }
        assumed.takeover = None;
        let mut holders_data = heard().filter(|node| Some(&*node.from.pod) == record.holder_pod());
        if !holders_data.any(|node| node.data.position().is_some_and(|it| it.epoch >= record.epoch)) {
            assumed.eligible.clear();
        }
        assumed
    }

    fn vote(&mut self, record: &LeaseRecord, out: &mut Vec<FailoverAction>) {
        if self.replica.vote < Some(record.counter) && record.eligible.contains(&self.member()) {
            self.replica.vote = Some(record.counter);
            out.push(FailoverAction::SaveVote(SavedVote { counter: self.replica.vote, ..self.me.saved_vote }));
        }
    }

    /// Whether this node may claim the Lease, and the record that it would write.
    fn decide_claim(&self, now: Time, record: &LeaseRecord) -> (ElectionDecision, LeaseRecord) {
        let (me, timing, notice) = (self.heartbeat(), self.timing(), self.stop_notice(record));
        let vacant = self.vacant.as_ref().filter(|(counter, _)| *counter == record.counter);
        let candidates = Candidates {
            me: &me,
            all: self.peers.recent(now, timing).chain([&me]).collect(),
            record,
            lease_lost: self.lease.is_lost(),
            stop_notice: notice.as_ref(),
            pods: &self.config.pods,
            vacant: vacant.map_or(&[], |(_, pods)| pods),
            timing,
        };
        let decision = if me.role != AnnouncedRole::Electing || me.data == Dataset::Loading || self.awaits_slots(record)
        {
            ElectionDecision::Wait(ElectionWait::Election)
        } else if let Some(reason) = self.shard.adoption {
            ElectionDecision::Claim { reason, after: Duration::ZERO }
        } else if self.forced_epoch == Some(record.epoch) {
            ElectionDecision::Claim { reason: PromotionReason::Forced, after: Duration::ZERO }
        } else {
            candidates.decide()
        };

        // If the holder was never promoted, the primary before it may still be running, so its wait applies to us too.
        let inherited = record.takeover.as_ref().map_or(0, |takeover| takeover.wait_ms);
        let stopped = !candidates.lease_lost && (record.fresh || notice.is_some() || candidates.is_holder_fenced());
        let longest = Timing::from_millis(record.fence_ms.max(self.fence_ms()));
        let own =
            if stopped || self.shard.adoption.is_some() { 0 } else { longest.election_timeout().as_millis() as u64 };
        let mut previous_members = Vec::from_iter(record.members().filter(|it| it.pod != me.from.pod).cloned());
        // They may have fallen behind since. Without a run ID, they are waited for as if they had restarted.
        if candidates.is_record_in_doubt() {
            previous_members.iter_mut().for_each(|member| member.run_id.clear());
        }
        let data_epochs = candidates.all.iter().filter_map(|node| node.data.position()).map(|position| position.epoch);
        let claim = LeaseRecord {
            counter: self.lease.next_counter(),
            epoch: data_epochs.fold(record.epoch, u64::max) + 1,
            holder: Some(me.from.clone()),
            takeover: Some(Takeover { wait_ms: own.max(inherited), previous_members }),
            gated: self.me.gated,
            fence_ms: self.fence_ms(),
            claimed_at: Some((self.me.clock_origin + now).as_secs()),
            previous_holder: record.holder_pod().map(String::from),
            ownership: self.shard.ownership.clone(),
            ..LeaseRecord::default()
        };
        (decision, claim)
    }
}
