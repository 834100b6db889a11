//! What the Leases and the agents say about `spec.standby`.

use larder_api::standby::{CurrentRole, WantedRole};
use larder_protocol::{
    record::Member,
    shards::Ownership,
    standby::{CopyState, ShardRoute, StandbyRecord, StandbyReport, StandbyRole, StandbySettings},
};

use super::{cluster::Snapshot, group::ReplicationGroup};

impl Snapshot {
    /// As the agents were last told.
    pub fn standby_settings(&self) -> Option<&StandbySettings> {
        self.settings()?.standby.as_ref()
    }

    /// In the order of the groups. One that has had no holder yet is left out.
    pub fn standby_records(&self) -> impl Iterator<Item = &StandbyRecord> + Clone {
        self.groups.iter().filter_map(|group| self.record_of(group).standby.as_ref())
    }

    pub fn standby_report(&self, group: &ReplicationGroup) -> Option<&StandbyReport> {
        self.holder_of(group)?.1.standby.as_deref()
    }

    /// The role and the term for a group whose Lease has none. `None` if the cache has no peer.
    pub fn initial_standby_role(&self) -> Option<(StandbyRole, u64)> {
        let recorded = self.standby_records().next().map(|record| (record.role, record.term));
        let from_spec = || {
            let is_new = self.previous.common.runtime.is_none() && self.claims().next().is_none();
            Some(match self.spec.valid.as_ref()?.standby.as_ref()?.role {
                WantedRole::Source => (StandbyRole::Source, 1),
                WantedRole::Standby if is_new => (StandbyRole::Standby, 0),
                WantedRole::Standby => (StandbyRole::Diverged, 0),
            })
        };
        let (role, term) = recorded.or(self.standby_settings().map(|settings| settings.initial)).or_else(from_spec)?;
        Some((if role.is_copy() { StandbyRole::Standby } else { role }, term))
    }

    fn standby_roles(&self) -> Vec<StandbyRole> {
        let recorded = Vec::from_iter(self.standby_records().map(|record| record.role));
        if recorded.is_empty() { Vec::from_iter(self.initial_standby_role().map(|(role, _)| role)) } else { recorded }
    }

    pub fn standby_role(&self) -> Option<CurrentRole> {
        let roles = self.standby_roles();
        let all_are = |role| roles.iter().all(|it| *it == role);
        (!roles.is_empty()).then(|| match () {
            () if roles.contains(&StandbyRole::Diverged) => CurrentRole::Diverged,
            () if all_are(StandbyRole::Source) => CurrentRole::Source,
            () if all_are(StandbyRole::Standby) => CurrentRole::Standby,
            () => CurrentRole::Switching,
        })
    }

    /// Whether some group's engines are all replicas.
    pub fn is_standby_copy(&self) -> bool {
        self.standby_roles().into_iter().any(StandbyRole::is_copy)
    }

    /// Removing `spec.standby` asks for writes too.
    pub fn wants_to_be_source(&self) -> bool {
        self.spec.valid.iter().flat_map(|spec| &spec.standby).all(|standby| standby.role == WantedRole::Source)
    }

    /// Whether the data is this cache's own to change, and is to stay so.
    pub fn stays_source(&self) -> bool {
        self.standby_role().is_none_or(|role| role == CurrentRole::Source) && self.wants_to_be_source()
    }

    /// Whether a standby's shards may take the source's layout. Those of another cache would replace their data.
    pub fn follows_source_layout(&self) -> bool {
        let has_stopped = |report: &StandbyReport| {
            report.copy.iter().any(|it| matches!(it.state, CopyState::OtherData | CopyState::Incompatible(_)))
        };
        self.sharded
            && self.standby_role() == Some(CurrentRole::Standby)
            && self.groups.first().is_some_and(|first| self.standby_report(first).is_some())
            && !self.groups.iter().filter_map(|group| self.standby_report(group)).any(has_stopped)
    }

    /// Where the clients of a standby with shards find each slot.
    pub fn standby_routes(&self) -> Vec<ShardRoute> {
        let groups = self.groups.iter().filter(|_| self.is_standby_copy());
        let shards = groups.filter_map(|group| Some((group, self.record_of(group).ownership.as_ref()?)));
        let route = |(group, own): (&ReplicationGroup, &Ownership)| {
            let record = self.record_of(group);
            let address = |member: &Member| group.workload.pods.iter().find(|pod| pod.uid == member.uid)?.address;
            // Some clients refuse a layout with a gap, so a slot stays with its last shard until the next has it.
            let target = own.target().and_then(|index| self.shard_records.get(&index)?.ownership.as_ref());
            let slots = target.map_or_else(|| own.slots.clone(), |target| own.slots.without(&target.slots));
            ShardRoute { slots, pods: record.holder.iter().chain(&record.eligible).filter_map(address).collect() }
        };
        shards.map(route).collect()
    }

    /// Whether slots are on their way between two Leases.
    pub fn has_transfer(&self) -> bool {
        self.shard_records.values().flat_map(|record| &record.ownership).any(|it| it.transfer.is_some())
    }

    /// For a standby: how many shards the source has.
    pub fn source_shards(&self) -> Option<u32> {
        let peer = self.standby_report(self.groups.first()?)?.peer.as_ref().filter(|peer| peer.role.leads())?;
        peer.shards.iter().max().map(|last| last.saturating_add(1)).filter(|_| self.follows_source_layout())
    }

    /// Whether a standby has had all of the source's data at some time.
    pub fn has_standby_data(&self) -> bool {
        self.previous.standby.as_ref().is_some_and(|it| it.lag_seconds.is_some() || it.role != CurrentRole::Standby)
    }

    /// The term that a forced promotion would begin, and the annotation's value for it. The peer may be one term ahead.
    ///
    /// A promotion changes the data ID, so no value works twice.
    pub fn promotion_token(&self) -> Option<(u64, String)> {
        let term = self.standby_records().map(|record| record.term).max()? + 2;
        let data = self.standby_records().next()?.data_id.as_deref().unwrap_or("none");
        (self.standby_role() != Some(CurrentRole::Source) && self.has_standby_data())
            .then(|| (term, format!("{term}-{data}")))
    }
}
