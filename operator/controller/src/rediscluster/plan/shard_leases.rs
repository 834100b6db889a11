//! The records that the operator writes into a new shard's Lease: that no pod has run, and then its slots and its first primary.
//! From then on, the agents own the record.

use std::collections::BTreeMap;

use larder_protocol::{
    record::LeaseRecord,
    shards::{Location, Ownership, Slots, assign, first_primaries},
};

use super::bootstrap::BootstrapState;
use crate::{
    rediscluster::snapshot::{ReplicationGroup, Snapshot},
    workload::PodState,
};

/// It is written only if the Lease still has the record `before`.
#[derive(Clone, Debug)]
pub struct FirstRecord {
    pub shard: u32,
    pub before: LeaseRecord,
    pub record: LeaseRecord,
}

/// Whether the shard is about to get its first pods, and has no data to wait for.
pub fn is_fresh(snapshot: &Snapshot, group: &ReplicationGroup) -> bool {
    // The volumes of a shard that was removed have nothing that counts.
    let has_no_data = if snapshot.formed {
        !snapshot.had_slots(group.index())
    } else if snapshot.mirrors_source() {
        group.claims.is_empty()
    } else {
        snapshot.claims().next().is_none()
    };
    snapshot.has_closed_bus() && !group.workload.exists() && group.workload.pods.is_empty() && has_no_data
}

pub fn plan(snapshot: &Snapshot, bootstrap: &BootstrapState) -> Vec<FirstRecord> {
    let first = |group: &ReplicationGroup, slots: Option<&Slots>, preferred: Option<String>| {
        let (before, ownership) =
            (snapshot.record_of(group).clone(), Ownership::new(slots.cloned().unwrap_or_default()));
        // After a restore, the election must wait for the pod that has loaded the file.
        let (counter, fresh) = (before.counter + 1, !bootstrap.restoring);
        let record = LeaseRecord { counter, fresh, ownership: Some(ownership), preferred, ..LeaseRecord::default() };
        FirstRecord { shard: group.index(), before, record }
    };
    if bootstrap.restoring {
        let Some(restored) = bootstrap.restored_slots.as_ref().filter(|_| snapshot.has_closed_bus()) else {
            return Vec::new();
        };
        let waiting = snapshot.groups.iter().filter(|group| snapshot.record_of(group).ownership.is_none());
        return waiting.map(|group| first(group, restored.get(&group.names().pod(0)), None)).collect();
    }
    let starting = snapshot.shards_to_start();
    if starting.is_empty() {
        return Vec::new();
    }
    let recorded = snapshot.shard_records.iter().filter_map(|(index, it)| Some((*index, it.ownership.clone()?.slots)));
    let owned = BTreeMap::from_iter(recorded);
    // A shard that is added later gets its slots by moves, and one that follows a source gets them from there.
    let unowned = if snapshot.formed || snapshot.mirrors_source() {
        Slots::default()
    } else {
        Slots::all().without(&Slots::union(owned.values()))
    };
    let (shares, mut primaries) = (assign(&owned, &unowned, snapshot.wanted_groups()), choose_primaries(snapshot));
    starting
        .into_iter()
        .map(|group| first(group, shares.get(&group.index()), primaries.remove(&group.index())))
        .collect()
}

/// By shard: the pod that is its primary, or that should be.
fn choose_primaries(snapshot: &Snapshot) -> BTreeMap<u32, String> {
    let candidates = Vec::from_iter(snapshot.groups.iter().map(|group| {
        let record = snapshot.record_of(group);
        let chosen = record.holder_pod().or(record.preferred.as_deref());
        let may_be_it = |pod: &&PodState| chosen.map_or(snapshot.report(pod).is_some(), |name| pod.name == name);
        Vec::from_iter(group.workload.pods.iter().filter(may_be_it))
    }));
    let locations =
        Vec::from_iter(candidates.iter().map(|pods| pods.iter().map(|pod| location(snapshot, pod)).collect()));
    let picks = snapshot.groups.iter().zip(&candidates).zip(first_primaries(&locations));
    picks.filter_map(|((group, pods), pick)| Some((group.index(), pods.get(pick)?.name.clone()))).collect()
}

fn location<'a>(snapshot: &'a Snapshot, pod: &'a PodState) -> Location<'a> {
    let host = pod.node.as_deref().unwrap_or_default();
    Location { zone: snapshot.zones.get(host).map(String::as_str), host }
}
