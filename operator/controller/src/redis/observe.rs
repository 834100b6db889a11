//! What a reconcile of a RedisCluster goes by.

use std::collections::BTreeMap;

use larder_api::names::{DATA_VOLUME, Names};
use larder_protocol::{
    failover::State,
    record::{ANNOTATION, Member, Reason, Record},
    transfer::SourceLink,
    wire::{Report, Taken},
};

use super::{claims::Claim, dialler::Contact, keyring::Keyring, ports::Ports};
use crate::{
    reconcile::Pass,
    runtime::{Error, Kind, Object, Result},
    workload::{Pod, Workload},
};

pub struct Observed {
    /// With shards, it has the pods of all.
    pub workload: Workload,
    pub is_sharded: bool,
    pub shards: BTreeMap<u32, Workload>,
    /// The spec's shards, and the pods of each.
    pub wanted: Option<(u32, u32)>,
    /// The shards have had all slots.
    pub formed: bool,
    pub record: Record,
    pub claims: Vec<Claim>,
    /// By pod UID.
    pub contacts: BTreeMap<String, Contact>,
    /// Of the settings and users that the engines should have. This and the next four are the system Secret's.
    pub live_revision: Option<String>,
    pub keyring: Option<Keyring>,
    pub ports: Option<Ports>,
    pub following: Option<bool>,
    pub shards_in_settings: Option<u32>,
}

pub fn record_in(lease: &Object) -> Record {
    Record::parse(lease.value()["metadata"]["annotations"][ANNOTATION].as_str())
}

impl Observed {
    /// With nothing else known yet.
    pub fn of(workload: Workload) -> Self {
        Self {
            workload,
            is_sharded: false,
            shards: BTreeMap::new(),
            wanted: None,
            formed: false,
            record: Record::default(),
            claims: Vec::new(),
            contacts: BTreeMap::new(),
            live_revision: None,
            keyring: None,
            ports: None,
            following: None,
            shards_in_settings: None,
        }
    }

    pub fn from_cache(pass: &Pass) -> Self {
        let names = Names::redis(&pass.owner.key.name);
        let claims = pass.labelled(Kind::PersistentVolumeClaim, &format!("{DATA_VOLUME}-{}", names.base()));
        let is_sharded = pass.stored_spec()["shards"].is_number();
        let claims = claims.into_iter().filter_map(|claim| Claim::new(claim, &names));
        let mut seen = Self {
            is_sharded,
            record: pass.child(Kind::Lease, names.base()).map(|lease| record_in(&lease)).unwrap_or_default(),
            claims: claims.filter(|claim| claim.shard.is_some() == is_sharded).collect(),
            ..Self::of(Workload::observe(pass, names))
        };
        if is_sharded {
            seen.find_shards(pass);
        }
        seen
    }

    /// Fails while a new cluster finds the pods of an earlier one of its name. Their agents would write to its Lease,
    /// and it would then pass for a cluster that has run: a restore, for one, would be skipped.
    pub fn check_for_predecessor(&mut self, pass: &Pass) -> Result<()> {
        let base = self.workload.names.base();
        let has_workload = self.workload.exists() || self.shards.values().any(Workload::exists);
        if has_workload || pass.status.runtime.is_some() || pass.child(Kind::Lease, base).is_some() {
            return Ok(());
        }
        let mut found = [Kind::Pod, Kind::StatefulSet]
            .into_iter()
            .flat_map(|kind| pass.labelled(kind, base).into_iter().map(move |object| (kind, object)));
        let is_leaving = |it: &Object| (it.deleting || it.owner.is_some()) && !pass.owner.owns(it);
        let Some((kind, left)) = found.find(|(_, object)| is_leaving(object)) else { return Ok(()) };
        self.shards.values_mut().chain([&mut self.workload]).for_each(|workload| workload.pods.clear());
        Err(Error::Deleting { kind, name: left.key.name.clone() })
    }

    /// Reads the pods and the Lease from the API server itself, before a step that cannot be taken back.
    pub async fn reread(&mut self, pass: &Pass) -> Result<()> {
        if self.is_sharded {
            Workload::reread_all(pass, self.shards.values_mut()).await?;
            self.join_shards(pass);
        } else {
            self.workload.reread(pass).await?;
        }
        self.reread_lease(pass).await
    }

    /// The agents' reports can overtake the watch. Beside an older Lease, a new primary would look like none at all.
    pub async fn catch_up(&mut self, pass: &Pass) -> Result<()> {
        let mut reports = self.workload.pods.iter().filter_map(|pod| self.report(pod));
        if !self.is_sharded && reports.any(|report| report.status.epoch > self.record.epoch) {
            self.reread_lease(pass).await?;
        }
        Ok(())
    }

    async fn reread_lease(&mut self, pass: &Pass) -> Result<()> {
        let lease = pass.reread(Kind::Lease, self.workload.names.base()).await?;
        self.record = lease.filter(|lease| pass.owner.owns(lease)).map(|lease| record_in(&lease)).unwrap_or_default();
        Ok(())
    }

    pub fn report(&self, pod: &Pod) -> Option<&Report> {
        match self.contacts.get(&pod.uid)? {
            Contact::Up(report) => Some(report),
            Contact::Dialling | Contact::Down => None,
        }
    }

    pub fn state(&self, pod: &Pod) -> Option<&State> {
        self.report(pod).map(|report| &report.status.state)
    }

    /// What its engine made of the current settings and users, once it has been given them.
    pub fn taken(&self, pod: &Pod) -> Option<&Taken> {
        let is_current = |taken: &&Taken| self.live_revision.as_ref().is_none_or(|it| *it == taken.live_revision);
        self.report(pod).map(|report| &report.taken).filter(is_current)
    }

    /// A pod of this revision that runs without a setting, with the setting's name and the engine's words.
    pub fn refusal_at_start(&self, revision: &str) -> Option<(&Pod, (&String, &String))> {
        let mut current = self.workload.pods.iter().filter(|pod| pod.revision == revision);
        current.find_map(|pod| Some((pod, self.report(pod)?.taken.refused_at_start.first_key_value()?)))
    }

    pub fn awaits_first_contact(&self) -> bool {
        // With no credentials, no agent is dialled at all, and there is nothing to wait for.
        let is_new = |pod: &Pod| matches!(self.contacts.get(&pod.uid), Some(Contact::Dialling));
        self.workload.pods.iter().any(|pod| pod.ready && is_new(pod))
    }

    fn pod_of(&self, member: &Member) -> Option<&Pod> {
        self.workload.pods.iter().find(|pod| pod.uid == member.uid)
    }

    pub fn holder(&self) -> Option<&Pod> {
        self.pod_of(self.record.holder.as_ref()?)
    }

    /// The holder is in sync with the source that the cluster follows.
    pub fn has_source_data(&self) -> bool {
        self.holder().and_then(|pod| self.report(pod)?.following.as_ref()).is_some_and(|it| it.link == SourceLink::Up)
    }

    /// The pod that takes writes. Where its agent cannot be asked, the kubelet's word is taken.
    pub fn primary(&self) -> Option<&Pod> {
        let pod = self.holder()?;
        let serves = self.report(pod).map_or(pod.ready, |report| report.status.state == State::Primary);
        serves.then_some(pod)
    }

    /// A new primary is collecting its replicas, which is over within a second. A pod that is not in sync is about to be.
    pub fn is_regrouping(&self) -> bool {
        self.record.takeover.is_some() && self.primary().is_some_and(|primary| self.report(primary).is_some())
    }

    /// A change of primary is in its last second, and what is seen now would pass for an outage.
    pub fn is_settling(&self) -> bool {
        let Some(holder) = self.holder().and_then(|pod| self.report(pod)).map(|it| &it.status) else { return false };
        // An agent that does not reach the API server may never learn of the epoch.
        let is_overtaken = holder.epoch < self.record.epoch && holder.reaches_api;
        let takes_over = holder.state == State::Promoting && self.record.reason == Some(Reason::Handover);
        is_overtaken || takes_over || self.is_regrouping()
    }

    pub fn is_eligible(&self, pod: &Pod) -> bool {
        self.record.eligible.iter().any(|member| member.uid == pod.uid)
    }

    /// The Lease counts on this pod's data, and its agent does not say otherwise.
    pub fn is_in_sync(&self, pod: &Pod) -> bool {
        self.record.members().any(|member| member.uid == pod.uid)
            && self.report(pod).is_none_or(|report| report.status.ready)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use larder_protocol::failover::{Status, Waiting};

    use super::*;

    const PODS: [&str; 2] = ["old", "new"];
    pub const ELECTING: State = State::Electing(Waiting::Election);

    fn member(pod: &str) -> Member {
        Member { pod: pod.into(), uid: pod.into(), run: "run".into() }
    }

    pub fn record(epoch: u64, holder: &str, eligible: &[&str]) -> Record {
        let eligible = eligible.iter().map(|pod| member(pod)).collect();
        Record { epoch, holder: Some(member(holder)), eligible, ..Record::default() }
    }

    pub fn seen(record: Record, reports: [(State, u64); 2]) -> Observed {
        let pods = PODS.map(|name| Pod { name: name.into(), uid: name.into(), ..Pod::default() });
        let contacts = PODS.into_iter().zip(reports).map(|(uid, (state, epoch))| {
            let ready = matches!(state, State::Primary | State::Replica);
            let status = Status { state, epoch, ready, reaches_api: true, ..Status::default() };
            (uid.into(), Contact::Up(Report { status, ..Report::default() }.into()))
        });
        let workload = Workload::of_pods(Names::redis("shop"), pods.into());
        Observed { record, contacts: contacts.collect(), ..Observed::of(workload) }
    }

    #[test]
    fn only_the_end_of_a_change_of_primary_is_waited_for() {
        let is_settling = |reason, successor| {
            seen(Record { reason: Some(reason), ..record(2, "new", &[]) }, [(ELECTING, 1), successor]).is_settling()
        };
        assert!(is_settling(Reason::Handover, (State::Replica, 1)), "the Lease has overtaken the report");
        assert!(is_settling(Reason::Handover, (State::Promoting, 2)));
        assert!(!is_settling(Reason::Silence, (State::Promoting, 2)), "writes have stopped for seconds");
        assert!(!is_settling(Reason::Handover, (ELECTING, 2)), "the new primary has failed");
        assert!(!is_settling(Reason::Handover, (State::Primary, 2)));
    }
}
