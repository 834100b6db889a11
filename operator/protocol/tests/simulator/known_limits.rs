//! The cases that the invariants do not cover. docs/failover.md lists each, and there are no other exceptions.

use larder_protocol::record::{LeaseRecord, Member, PromotionReason};

use crate::{
    history::KeySet,
    pod::{PodPhase, pod_name},
    world::World,
};

#[derive(Default)]
pub struct KnownLimits {
    /// Primaries that may go on taking writes beside their successors.
    pub unfenced: Vec<Member>,
    /// A claimant whose promotion may lose any number of writes.
    pub unbounded: Option<Member>,
    pub was_forced: bool,
    /// A node has claimed a Lease whose latest records it never saw.
    pub lost_history: bool,
}

impl World {
    /// Checks whether the record that is about to be written starts one of these cases.
    pub fn record_known_limits(&mut self, next: &LeaseRecord) {
        let last = &self.api.last_written;
        let Some(claimant) = next.holder.as_ref().filter(|_| next.holder != last.holder) else { return };
        let forced = next.reason == Some(PromotionReason::Forced);
        let by_restart = matches!(next.reason, Some(PromotionReason::Recovery | PromotionReason::Start));
        let misleading = self.has_old_copy(claimant) || last.members().any(|member| self.had_a_duplicate(member));
        let unexposed = by_restart && misleading && !self.hears_a_survivor(claimant);
        let misses_history =
            last.holder.is_some() && (next.previous_holder.as_deref() != last.holder_pod() || next.epoch <= last.epoch);
        let is_uninformed = by_restart && misses_history && self.has_outdated_pod_list(claimant);
        // Its replacement was taken for it, and has begun another history.
        let returns_late = by_restart && self.limits.lost_history && self.had_a_duplicate(claimant);
        let is_users_choice = by_restart && self.are_all_members_rolled_back();

        let unfenced = last.holder.clone().filter(|holder| {
            let running = || last.eligible.iter().filter(|member| self.pod_running(member).is_some());
            let all_duplicated = running().chain([holder]).all(|member| self.had_a_duplicate(member));
            let needs_no_lease = last.solo || running().next().is_some();
            needs_no_lease && (forced || is_uninformed || (by_restart && all_duplicated))
        });
        self.limits.was_forced |= forced;
        self.limits.lost_history |= misses_history;
        self.limits.unfenced.extend(unfenced);
        if forced || unexposed || is_uninformed || returns_late || is_users_choice {
            self.limits.unbounded = Some(claimant.clone());
        }
    }

    /// Whether the loss bound leaves out this promotion. A deposed holder's late one does not use up its successor's exception.
    pub fn take_unbounded(&mut self, pod: usize) -> bool {
        let name = pod_name(self.pods[pod].ordinal);
        let is_unbounded = self.limits.unbounded.as_ref().is_some_and(|member| member.pod == name);
        if is_unbounded || self.api.last_written.holder_pod() == Some(&name) {
            self.limits.unbounded = None;
        }
        is_unbounded
    }

    fn pod_running(&self, member: &Member) -> Option<usize> {
        self.running().find(|pod| self.pods[*pod].runs(member))
    }

    /// Whether two pods with the member's name ran at once, so that one may be taken for the other.
    fn had_a_duplicate(&self, member: &Member) -> bool {
        let mut forgotten = self.pods.iter().filter(|pod| pod.was_force_deleted && pod_name(pod.ordinal) == member.pod);
        forgotten.any(|pod| pod.uid == member.uid || pod.phase != PodPhase::Gone)
    }

    fn has_old_copy(&self, member: &Member) -> bool {
        self.pods.iter().any(|pod| pod.uid == member.uid && pod.has_volume && self.volumes[pod.ordinal].is_old_copy)
    }

    /// Whether a user has replaced every current copy of the data by a snapshot.
    fn are_all_members_rolled_back(&self) -> bool {
        let is_member = |ordinal: &usize| self.api.last_written.members().any(|it| it.pod == pod_name(*ordinal));
        let is_empty = |ordinal: usize| {
            let engine = self.pod_at(ordinal).and_then(|pod| self.pods[pod].engine.as_ref());
            self.volumes[ordinal].position.is_none() || engine.is_some_and(|it| it.keys == KeySet::default())
        };
        let members = || (0..self.operator.size).filter(is_member);
        members().any(|ordinal| self.volumes[ordinal].is_rolled_back)
            && members().all(|ordinal| self.volumes[ordinal].is_rolled_back || is_empty(ordinal))
    }

    /// Whether the claimant heard a member that has not restarted, and that could show that there is newer data.
    fn hears_a_survivor(&self, claimant: &Member) -> bool {
        let Some(agent) = self.pod_running(claimant).and_then(|pod| self.pods[pod].agent.as_ref()) else {
            return false;
        };
        let mut survivors = self.api.last_written.members().filter_map(|member| self.pod_running(member));
        survivors.any(|pod| agent.heard_at_claim.contains(&pod) || self.pods[pod].runs(claimant))
    }

    /// Whether the claimant's list of pods is from before a scale-up, and lacks a member.
    fn has_outdated_pod_list(&self, claimant: &Member) -> bool {
        let Some(known) = self.pod_running(claimant).map(|pod| &self.pods[pod].options.pods) else { return false };
        self.api.last_written.members().any(|member| !known.contains(&member.pod))
    }
}
