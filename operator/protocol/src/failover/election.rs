//! A node's part in an election: it votes, and swaps itself into the Lease when the ballot says so.

use std::time::Duration;

use super::{
    Action, Data, Mode, Node, Note, Role, Stance, Time, Waiting,
    ballot::{Ballot, Verdict},
    timing::Timing,
};
use crate::record::{Reason, Record, Takeover};

#[derive(Clone, Debug)]
pub(super) struct Election {
    pub since: Time,
    /// Since when this node has had the right to claim.
    entitled_since: Option<Time>,
    pub waiting: Waiting,
}

impl Election {
    pub fn new(now: Time) -> Self {
        Self { since: now, entitled_since: None, waiting: Waiting::Election }
    }
}

impl Node {
    pub(super) fn elect(&mut self, now: Time, mut election: Election, record: &Record, out: &mut Vec<Action>) {
        self.steer(Mode::Detached, out);
        let me = self.member();
        if now >= self.replica.promised_until && record.eligible.contains(&me) {
            self.replica.vote = self.replica.vote.max(Some(record.counter));
        }
        self.role = Role::Electing(election.clone());

        let (verdict, claim) = self.judge(now, record);
        let waiting = match verdict {
            Verdict::Claim { reason, after } => {
                // Deference counts only while the API server answers: a better peer could not claim without it.
                let entitled = *election.entitled_since.get_or_insert(now);
                let due = self.lease.working_since.map(|working| working.max(entitled) + after);
                let timing = self.timing();
                if due.is_some_and(|due| now >= due) && !self.must_exit(now) && self.lease.may_swap(now, timing.beat())
                {
                    out.push(Action::Note(Note::Claiming { epoch: claim.epoch, reason }));
                    self.lease.swap(now, Record { reason: Some(reason), ..claim }, timing.fence, out);
                }
                Waiting::Election
            }
            Verdict::Wait(waiting) => {
                election.entitled_since = None;
                waiting
            }
        };
        election.waiting = if self.lease.working_since.is_some() { waiting } else { Waiting::ApiServer };
        self.role = Role::Electing(election);
    }

    /// The verdict on this node, and the record that it would claim with.
    fn judge(&self, now: Time, record: &Record) -> (Verdict, Record) {
        let (me, timing, ending) = (self.beacon(), self.timing(), self.ending(record));
        let vacant = self.vacant.as_ref().filter(|(counter, _)| *counter == record.counter);
        let ballot = Ballot {
            me: &me,
            heard: self.peers.heard(now, timing).chain([&me]).collect(),
            record,
            lost: self.lease.is_lost(),
            ending: ending.as_ref(),
            pods: &self.options.pods,
            vacant: vacant.map_or(&[], |(_, pods)| pods),
            timing,
        };
        let verdict = if me.stance != Stance::Electing || me.data == Data::Loading {
            Verdict::Wait(Waiting::Election)
        } else if self.forced == Some(record.epoch) {
            Verdict::Claim { reason: Reason::Forced, after: Duration::ZERO }
        } else {
            ballot.verdict()
        };

        // A holder that was never promoted says nothing of the one before it, so its wait is passed on.
        let inherited = record.takeover.as_ref().map_or(0, |takeover| takeover.wait_ms);
        let stopped = !ballot.lost && (record.fresh || ending.is_some() || ballot.has_vote());
        let longest = Timing::from_millis(record.fence_ms.max(self.fence_ms()));
        let own = if stopped { 0 } else { longest.promise().as_millis() as u64 };
        let heirs = record.members().filter(|member| member.pod != me.from.pod).cloned().collect();
        let data_epochs = ballot.heard.iter().filter_map(|node| node.data.position()).map(|position| position.epoch);
        let claim = Record {
            counter: self.lease.next_counter(),
            epoch: data_epochs.fold(record.epoch, u64::max) + 1,
            holder: Some(me.from.clone()),
            takeover: Some(Takeover { wait_ms: own.max(inherited), heirs }),
            fence_ms: self.fence_ms(),
            ..Record::default()
        };
        (verdict, claim)
    }
}
