//! Decides whether this node should become the primary, from the heartbeats of all nodes in the election.

use std::{cmp::Reverse, time::Duration};

use super::{AnnouncedRole, Dataset, ElectionWait, Heartbeat, Position, StopNotice, timing::Timing};
use crate::record::{LeaseRecord, Member, PromotionReason, pod_order};

pub(super) struct Candidates<'a> {
    pub me: &'a Heartbeat,
    /// The latest heartbeat of every node that was heard recently, including this one.
    pub all: Vec<&'a Heartbeat>,
    pub record: &'a LeaseRecord,
    pub lease_lost: bool,
    pub stop_notice: Option<&'a StopNotice>,
    /// The pods that the cluster should have.
    pub pods: &'a [String],
    /// The pods that are known to have no data.
    pub vacant: &'a [String],
    pub timing: Timing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ElectionDecision {
    /// Claim the Lease, but first give better candidates this long to do so.
    Claim {
        reason: PromotionReason,
        after: Duration,
    },
    Wait(ElectionWait),
}

impl<'a> Candidates<'a> {
    pub fn decide(&self) -> ElectionDecision {
        if self.record.fresh && !self.lease_lost && !self.all.iter().any(|node| node.has_keys) {
            let first = self.record.preferred.as_ref().or(self.pods.first()) == Some(&self.me.from.pod);
            return ElectionDecision::Claim {
                reason: PromotionReason::Start,
                after: if first { Duration::ZERO } else { self.timing.fence },
            };
        }
        if self.is_record_in_doubt() || self.record.holder.is_none() {
            return self.among_all_pods(|_| true);
        }
        match self.voters().filter(|node| self.is_trusted(node)).filter_map(|node| node.data.position()).max() {
            Some(_) => self.among_survivors(),
            None => self.among_restarted(),
        }
    }

    /// Whether the record's list of members cannot be trusted. Data from a later epoch shows that it is an old copy.
    pub fn is_record_in_doubt(&self) -> bool {
        self.lease_lost
            || self.all.iter().filter_map(|node| node.data.position()).any(|it| it.epoch > self.record.epoch)
    }

    /// Whether the holder can acknowledge no more writes, so that this node need not wait to succeed it. Behind a gate,
    /// the holder needs each eligible replica's engine. Otherwise its permit has ended once one of them has voted.
    pub fn is_holder_fenced(&self) -> bool {
        if self.record.is_synchronous() {
            return self.record.eligible.contains(&self.me.from);
        }
        let is_vote =
            |node: &&Heartbeat| node.vote >= Some(self.record.counter) && self.record.eligible.contains(&node.from);
        self.all.iter().any(is_vote)
    }

    /// The nodes that are electing on this same record, and are not loading data.
    fn voters(&self) -> impl Iterator<Item = &'a Heartbeat> {
        self.all.iter().copied().filter(|node| self.is_voter(node))
    }

    fn is_voter(&self, node: &Heartbeat) -> bool {
        node.role == AnnouncedRole::Electing
            && node.counter() == Some(self.record.counter)
            && node.data != Dataset::Loading
    }

    /// Whether the node is a member of the record that still has its data: it has not restarted since it was in sync.
    fn is_trusted(&self, node: &Heartbeat) -> bool {
        node.data.position().is_some() && self.record.members().any(|member| *member == node.from)
    }

    fn is_holder_pod(&self, node: &Heartbeat) -> bool {
        self.record.holder.as_ref().is_some_and(|holder| self.represents(node, holder))
    }

    /// Whether the node is in the very pod that the holder ran in. A new pod may have been given a snapshot of the volume.
    fn has_holders_volume(&self, node: &Heartbeat) -> bool {
        self.record.holder.as_ref().is_some_and(|holder| holder.uid == node.from.uid)
    }

    /// Whether the node is the member's pod, or a replacement that may have the member's volume. A replacement that has
    /// replicated in this epoch does not count: it may have run beside a force-deleted member, and has only what it was
    /// sent.
    fn represents(&self, node: &Heartbeat, member: &Member) -> bool {
        let replicated = node.data.live().is_some_and(|position| position.epoch == self.record.epoch);
        node.from.pod == member.pod && (node.from.uid == member.uid || !replicated)
    }

    /// The case in which some member still runs with its data. The newest data wins. Without a gate, it does so even on a
    /// replica that is not eligible, since `WAIT` counts those too.
    fn among_survivors(&self) -> ElectionDecision {
        let successor = self.stop_notice.and_then(|notice| notice.successor.as_ref());
        let rank = |node: &'a Heartbeat| {
            let tie = (
                !node.terminating,
                !node.disk_full,
                self.is_holder_pod(node),
                Reverse(node.version),
                Reverse(pod_order(&node.from.pod)),
            );
            (successor == Some(&node.from.uid), node.data.position(), self.is_trusted(node), tie)
        };
        let is_ahead_of_members = |node: &Heartbeat| {
            let mut members = self.voters().filter(|member| self.is_trusted(member));
            members.all(|member| node.data.live() > member.data.position())
        };
        let cleared = self.stop_notice.is_some() || self.record.eligible.is_empty() || self.is_holder_fenced();
        let is_open_to_all = !self.record.is_synchronous();
        if !cleared || !(self.is_trusted(self.me) || (is_open_to_all && is_ahead_of_members(self.me))) {
            return ElectionDecision::Wait(ElectionWait::Election);
        }
        if successor == Some(&self.me.from.uid) {
            return ElectionDecision::Claim { reason: PromotionReason::Handover, after: Duration::ZERO };
        }
        let competitors =
            self.all.iter().filter(|node| self.is_trusted(node) || (is_open_to_all && node.data.live().is_some()));
        let delay = competitors.filter(|node| node.from != self.me.from).map(|node| {
            if successor == Some(&node.from.uid) && self.is_holder_pod(self.me) {
                self.timing.replica_timeout()
            } else if successor == Some(&node.from.uid) || node.data.position() > self.me.data.position() {
                self.timing.yield_time()
            } else if !self.is_voter(node) {
                // That node is still replicating, so its offset may yet become higher than ours.
                self.timing.replica_timeout()
            } else if rank(node) > rank(self.me) && node.reaches_api {
                self.timing.read_interval()
            } else {
                Duration::ZERO
            }
        });
        let reason = if self.stop_notice.is_some() { PromotionReason::Stopped } else { PromotionReason::Silence };
        ElectionDecision::Claim { reason, after: delay.max().unwrap_or_default() }
    }

    /// The case in which every reachable member has restarted. An unreachable one may still be running, or have the
    /// newest files.
    fn among_restarted(&self) -> ElectionDecision {
        // Files from before the holder's promotion are an old copy, and not the data that the member had.
        let is_current = |node: &Heartbeat| {
            let recent =
                |epoch| epoch == self.record.epoch || (epoch < self.record.epoch && self.record.takeover.is_some());
            let is_whole =
                |it: Position| recent(it.epoch) && !self.record.shows_rollback(&node.from.pod, it.epoch, it.offset);
            node.data.position().is_some_and(is_whole)
                && self.record.members().any(|member| self.represents(node, member))
        };
        let missing =
            self.missing(self.record.members().map(|member| &member.pod).filter(|pod| self.pods.contains(pod)));
        if !missing.is_empty() {
            // The holder's files contain all that its replicas have, and it knows that its old engine has stopped.
            if self.stop_notice.is_some() && self.has_holders_volume(self.me) && is_current(self.me) {
                return ElectionDecision::Claim { reason: PromotionReason::Recovery, after: self.timing.yield_time() };
            }
            return ElectionDecision::Wait(ElectionWait::Pods(missing));
        }
        let has_kept_volume = |node: &Heartbeat| self.record.members().any(|member| member.uid == node.from.uid);
        let is_behind =
            |node: &Heartbeat| self.voters().any(|it| it.has_keys && it.data.position() > node.data.position());
        match self.newest(self.voters().filter(|node| is_current(node))) {
            Some(best) if has_kept_volume(best) || !is_behind(best) => self.claim_if(best, PromotionReason::Recovery),
            _ => self.among_all_pods(|node| self.is_holder_pod(node)),
        }
    }

    /// Waits for every pod. The newest data wins if every pod with keys is `acceptable`; otherwise a user must decide.
    fn among_all_pods(&self, acceptable: impl Fn(&Heartbeat) -> bool) -> ElectionDecision {
        // Our list may lack a pod that has the data: one that is new, or that a scale-down is removing.
        let heard_with_keys = self.all.iter().filter(|node| node.has_keys).map(|node| &node.from.pod);
        let missing = self.missing(self.pods.iter().chain(heard_with_keys));
        if !missing.is_empty() {
            return ElectionDecision::Wait(ElectionWait::Pods(missing));
        }
        let with_keys = || self.voters().filter(|node| node.has_keys);
        match self.newest(with_keys()) {
            Some(best) if with_keys().all(acceptable) => self.claim_if(best, PromotionReason::Recovery),
            Some(best) => ElectionDecision::Wait(ElectionWait::Force { newest: best.from.pod.clone() }),
            None => match self.newest(self.voters()) {
                Some(best) => self.claim_if(best, PromotionReason::Start),
                None => ElectionDecision::Wait(ElectionWait::Election),
            },
        }
    }

    /// The pods among `pods` that may have data and have not joined the election.
    fn missing(&self, pods: impl Iterator<Item = &'a String>) -> Vec<String> {
        // A scale-down never removes the holder, so wait for it even if our list of pods lacks it.
        let holder = self.record.holder.iter().filter(|_| !self.lease_lost).map(|holder| &holder.pod);
        let is_missing = |pod: &&String| {
            // A force-deleted pod may run beside its replacement. Both must be in the election.
            let mut same_name = self.all.iter().filter(|node| node.from.pod == **pod).peekable();
            if same_name.peek().is_some() {
                same_name.any(|node| !self.is_voter(node))
            } else {
                !self.vacant.contains(pod)
            }
        };
        let mut missing: Vec<String> = pods.chain(holder).filter(is_missing).cloned().collect();
        missing.sort_by(|one, other| pod_order(one).cmp(&pod_order(other)));
        missing.dedup();
        missing
    }

    /// Whether the node has the files of this epoch's primary. Saved positions lag behind the data, so those files beat
    /// any other saved position of the epoch. They lose to a running engine that is further ahead, since they may be an
    /// old copy. The primary's own engine never does, although its position lags too if it is frozen.
    fn has_whole_epoch(&self, node: &Heartbeat) -> bool {
        let (position, is_holder) = (node.data.position(), self.record.holder.as_ref() == Some(&node.from));
        self.has_holders_volume(node)
            && position.is_some_and(|position| position.epoch == self.record.epoch)
            && (is_holder || self.voters().all(|other| other.data.live() <= position))
    }

    fn newest(&self, nodes: impl Iterator<Item = &'a Heartbeat>) -> Option<&'a Heartbeat> {
        nodes.max_by_key(|node| {
            let position = node.data.position();
            let epoch = position.map(|position| position.epoch);
            (
                epoch,
                self.has_whole_epoch(node),
                position,
                self.is_holder_pod(node),
                !node.terminating,
                Reverse(pod_order(&node.from.pod)),
                &node.from.uid,
            )
        })
    }

    fn claim_if(&self, best: &Heartbeat, reason: PromotionReason) -> ElectionDecision {
        if best.from == self.me.from {
            ElectionDecision::Claim { reason, after: Duration::ZERO }
        } else {
            ElectionDecision::Wait(ElectionWait::Election)
        }
    }
}
