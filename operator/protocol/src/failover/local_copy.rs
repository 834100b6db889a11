//! Protects a group without volumes from a command that kills every engine it reaches.
//!
//! A client retries such a command on each new primary, until no copy is left. So after a crash, one survivor keeps a
//! *local copy*: an append-only file on its pod's own disk, which outlives both the engine and its container. Clients
//! are kept from it until that file is complete. A primary with no replica cannot wait for another pod's crash as a
//! warning, so it keeps a local copy all the time, unless the user has chosen `Async`.

use std::time::Duration;

use super::{FailoverAction, FailoverEvent, FailoverMachine, Heartbeat, LocalCopy, Role, Time};
use crate::record::{LeaseRecord, Member, PromotionReason};

/// A local copy is kept for at least this long after the last crash.
const KEPT_FOR: Duration = Duration::from_secs(120);
/// How long a primary waits for a replica to return before it makes a local copy. A restart of a pod takes less, and its
/// sync would have to wait for the copy.
const REPLICA_WAIT: Duration = Duration::from_secs(30);

impl FailoverMachine {
    /// Call this before the heartbeat is stored.
    pub(super) fn detect_peer_crash(&mut self, now: Time, heartbeat: &Heartbeat) {
        let before = self.peers.get(&heartbeat.from.uid).filter(|before| before.has_keys);
        if before.is_some_and(|before| before.from != heartbeat.from) {
            self.last_crash = Some(now);
        }
        self.crashed_peers.retain(|uid| *uid != heartbeat.from.uid && self.peers.get(uid).is_some());
    }

    /// Under cgroup v2, an engine that runs out of memory takes its agent with it, so no heartbeat reports the crash.
    pub(super) fn detect_container_crash(&mut self, now: Time, uid: String) {
        if self.peers.get(&uid).is_some_and(|peer| peer.has_keys && !peer.terminating) {
            self.last_crash = Some(now);
            self.crashed_peers.push(uid);
        }
    }

    pub(super) fn has_crashed(&self, member: &Member) -> bool {
        self.crashed_peers.contains(&member.uid) || self.peers.get(&member.uid).is_some_and(|it| it.from != *member)
    }

    pub(super) fn is_after_crash(&self, now: Time) -> bool {
        self.last_crash.is_some_and(|at| now < at + KEPT_FOR)
    }

    /// Whether this node, which has won the Lease, would be the only one with the data after a failure.
    fn is_last_survivor(&self, now: Time, record: &LeaseRecord) -> bool {
        // A peer that has missed an epoch needs a full sync, which begins by flushing its data.
        let own_epoch = self.engine.as_ref().and_then(|engine| engine.data().position()).map_or(0, |it| it.epoch);
        let is_survivor = |peer: &Heartbeat| {
            peer.data.live().is_some_and(|it| it.epoch >= own_epoch)
                && record.members().any(|it| *it == peer.from && !self.has_crashed(it))
        };
        let follows_itself = self.own_stop_notice.as_ref().is_some_and(|it| it.run_id == self.member().run_id)
            && record.previous_holder.as_ref() == Some(&self.me.pod);
        record.reason != Some(PromotionReason::Handover)
            && record.previous_holder.is_some()
            && !follows_itself
            && !self.peers.recent(now, self.timing()).any(is_survivor)
    }

    /// Whether the promotion must wait for the local copy.
    pub(super) fn must_save_first(&self, now: Time, record: &LeaseRecord) -> bool {
        let is_unsaved = self.engine.as_ref().is_some_and(|engine| {
            engine.sample.has_keys
                && !engine.frozen
                && matches!(engine.sample.local_copy, LocalCopy::Off | LocalCopy::Saving)
        });
        is_unsaved && !self.me.has_volume && !self.is_only_pod() && self.is_last_survivor(now, record)
    }

    pub(super) fn update_local_copy(&mut self, now: Time, out: &mut Vec<FailoverAction>) {
        let Some((engine, record)) = self.engine.as_ref().zip(self.lease.record()) else { return };
        let after_crash = self.is_after_crash(now);
        let is_established = record.takeover.is_none();
        let last_replica = record.eligible.iter().rfind(|member| !self.has_crashed(member));
        let is_needed = match self.role {
            Role::Preparing => self.must_save_first(now, record),
            Role::Primary(_) => after_crash && is_established && last_replica.is_none() && !record.solo,
            // The read Service leads clients to the replicas too.
            Role::Replica => after_crash && is_established && last_replica == Some(&self.member()),
            Role::Electing(_) | Role::Fencing { .. } => false,
        };
        let is_urgent = is_needed && engine.sample.has_keys;
        let is_alone = matches!(&self.role, Role::Primary(primary)
            if record.eligible.is_empty() && (record.solo || now >= primary.had_replica_at + REPLICA_WAIT));
        let is_safe =
            !after_crash && is_established && self.is_member() && (record.solo || !record.eligible.is_empty());
        let wanted = is_urgent || (is_alone && self.me.gated) || (engine.keeps_local_copy && !is_safe);
        if wanted != engine.keeps_local_copy && !self.me.has_volume {
            self.engine.iter_mut().for_each(|engine| engine.keeps_local_copy = wanted);
            // A silent primary may have crashed with its container.
            self.last_crash = is_urgent.then_some(now);
            out.extend([FailoverAction::SetLocalCopy(wanted), FailoverAction::Log(FailoverEvent::LocalCopy(wanted))]);
        }
    }
}
