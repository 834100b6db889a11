//! The operator's view of a replication group: which pod is the primary and which are in sync, according to the
//! Lease and the agents' reports, and the commands that follow from that.

use crate::{
    failover::{AgentState, AgentStatus},
    record::{LeaseRecord, PromotionReason},
    rollout::{Group, Primary},
    wire::AgentCommand,
};

#[derive(Clone, Copy)]
pub struct PodReport<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    pub ordinal: u32,
    /// According to the kubelet.
    pub ready: bool,
    pub terminating: bool,
    /// What its agent last reported. Absent while the operator has no connection to it.
    pub status: Option<&'a AgentStatus>,
}

pub struct Roles<'a> {
    pub record: &'a LeaseRecord,
    /// By ordinal.
    pub pods: Vec<PodReport<'a>>,
}

impl<'a> Roles<'a> {
    /// The pod that the Lease names, whether or not it takes writes.
    pub fn holder(&self) -> Option<PodReport<'a>> {
        let holder = self.record.holder.as_ref()?;
        self.pods.iter().find(|pod| pod.uid == holder.uid).copied()
    }

    /// The pod that takes writes. If its agent cannot be asked, its readiness decides.
    pub fn primary(&self) -> Option<PodReport<'a>> {
        self.holder().filter(|pod| pod.status.map_or(pod.ready, |status| status.state == AgentState::Primary))
    }

    /// The primary, if its agent says so. The pods of a dead node stay ready for most of a minute.
    pub fn confirmed_primary(&self) -> Option<PodReport<'a>> {
        self.primary().filter(|primary| primary.status.is_some())
    }

    /// A new primary is attaching its replicas, which takes under a second.
    pub fn is_regrouping(&self) -> bool {
        self.record.takeover.is_some() && self.confirmed_primary().is_some()
    }

    /// A change of primary is in its last second, and would be mistaken for an outage if it were reported now.
    pub fn is_settling(&self) -> bool {
        let Some(holder) = self.holder().and_then(|pod| pod.status) else { return false };
        // An agent that cannot reach the API server may never learn of the new epoch.
        let report_is_behind = holder.epoch < self.record.epoch && holder.reaches_api;
        let is_taking_over =
            holder.state == AgentState::Promoting && self.record.reason == Some(PromotionReason::Handover);
        report_is_behind || is_taking_over || self.is_regrouping()
    }

    /// The Lease lists this pod as a replica that may take over.
    pub fn is_eligible(&self, uid: &str) -> bool {
        self.record.eligible.iter().any(|member| member.uid == uid)
    }

    /// The Lease counts on this pod's data, and its agent does not say otherwise.
    pub fn is_in_sync(&self, uid: &str) -> bool {
        let status = self.pods.iter().find(|pod| pod.uid == uid).and_then(|pod| pod.status);
        self.record.members().any(|member| member.uid == uid) && status.is_none_or(|status| status.ready)
    }

    /// Adds the roles to a group whose `in_sync` says only which pods are ready. `ordinal_of` reads a pod's name.
    pub fn describe(&self, mut group: Group, ordinal_of: impl Fn(&str) -> Option<u32>) -> Group {
        let primary = self.confirmed_primary();
        for (pod, PodReport { uid, .. }) in group.pods.iter_mut().zip(&self.pods) {
            // A member of the previous epoch is not yet known to follow the new primary.
            let follows = primary.is_none_or(|primary| primary.uid == *uid) || self.is_eligible(uid);
            pod.in_sync &= self.is_in_sync(uid) && follows;
        }
        // The Lease may have been restored from a backup that is older than the first primary.
        let has_started = !self.record.fresh || self.pods.iter().any(|pod| pod.status.is_some_and(|it| it.epoch > 0));
        let primary = match (primary, self.record.holder_pod().and_then(ordinal_of)) {
            (Some(primary), _) => Primary::Serving(primary.ordinal),
            // A lost Lease does not say which pods have data, so all are assumed to.
            (None, None) if has_started => Primary::Absent { last: self.pods.last().map(|pod| pod.ordinal) },
            (None, last) => Primary::Absent { last },
        };
        Group { primary, regrouping: self.is_regrouping(), ..group }
    }

    /// The command that makes the primary hand over, and the pod to send it to.
    pub fn handover(&self, to: &str) -> Option<(String, AgentCommand)> {
        Some((self.primary()?.name.into(), AgentCommand::Handover { epoch: self.record.epoch, to: to.into() }))
    }

    /// The handover that a user has asked for, or why it is refused.
    pub fn switchover(&self, to: &str) -> Result<(String, AgentCommand), String> {
        let (primary, command) = self.primary().zip(self.handover(to)).ok_or("there is no primary to hand over")?;
        let successor = self.pods.iter().find(|pod| pod.name == to && self.is_in_sync(pod.uid) && !pod.terminating);
        let successor = successor.ok_or(format!("{to} is not in sync"))?;
        match [&primary, successor].into_iter().find(|pod| pod.status.is_none_or(|status| !status.reaches_api)) {
            Some(pod) => Err(format!("the agent of {} cannot be reached, or cannot reach the API server", pod.name)),
            None => Ok(command),
        }
    }

    /// While there is no primary: tells every agent that these pods hold no data, so that an election need not wait
    /// for them. Even an empty list tells the agents which version of the Lease is current.
    pub fn vacancy_notices(&self, vacant: Vec<String>) -> Vec<(String, AgentCommand)> {
        let is_electing = self.primary().is_none() && !self.record.fresh;
        if !is_electing || self.pods.iter().all(|pod| pod.status.is_none()) {
            return Vec::new();
        }
        let notice = AgentCommand::Vacant { counter: self.record.counter, pods: vacant };
        self.pods.iter().map(|pod| (pod.name.into(), notice.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{failover::ElectionWait, record::Member};

    #[test]
    fn only_the_last_second_of_a_change_of_primary_counts_as_settling() {
        let is_settling = |reason, state, epoch| {
            let holder = Some(Member { pod: "new".into(), uid: "new".into(), run_id: "run".into() });
            let record = LeaseRecord { epoch: 2, holder, reason: Some(reason), ..LeaseRecord::default() };
            let status = AgentStatus { state, epoch, reaches_api: true, ..AgentStatus::default() };
            let pod = PodReport {
                name: "new",
                uid: "new",
                ordinal: 0,
                ready: true,
                terminating: false,
                status: Some(&status),
            };
            Roles { record: &record, pods: vec![pod] }.is_settling()
        };
        assert!(is_settling(PromotionReason::Handover, AgentState::Replica, 1), "the Lease is ahead of the report");
        assert!(is_settling(PromotionReason::Handover, AgentState::Promoting, 2));
        assert!(!is_settling(PromotionReason::Silence, AgentState::Promoting, 2), "writes have stopped for seconds");
        assert!(
            !is_settling(PromotionReason::Handover, AgentState::Electing(ElectionWait::Election), 2),
            "the new primary has failed"
        );
        assert!(!is_settling(PromotionReason::Handover, AgentState::Primary, 2));
    }
}
