//! Adding `spec.shards` to a cluster that began without. This is the *conversion*.
//!
//! An ordinary rollout restarts the pods in cluster mode, and the cluster counts as one without shards until that is over.
//! Its StatefulSet, Lease and volumes are then shard 0.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use larder_api::{
    follow::DataOrigin,
    names::{Names, SHARD_LABEL},
    redis::{RedisClusterSpec, RedisClusterStatus},
};
use larder_protocol::record::LeaseRecord;

use super::{cluster::Snapshot, group::ClaimState};
use crate::{
    kubernetes::{Reader, Reason},
    runtime::Kind,
};

const BLOCKED: &str = "ConversionBlocked";

/// What exists of a cluster, whichever names it has.
pub(super) struct Children<'a> {
    pub reader: Reader<'a>,
    pub pods: &'a [Pod],
    /// Those that the pods would use.
    pub claims: &'a [ClaimState],
    /// From the Lease that has the cluster's base name.
    pub record: &'a LeaseRecord,
    pub previous: &'a RedisClusterStatus,
}

impl Children<'_> {
    /// The cluster's names, and whether it has shards.
    pub fn layout(&self, wants_shards: bool) -> (Names, bool) {
        let names = Names::redis(self.reader.resource().name());
        let shards = [Kind::StatefulSet, Kind::Lease].map(|kind| self.reader.labelled(kind, names.base()));
        let owned = shards.iter().flatten().filter(|it| it.owner.as_ref() == Some(&self.reader.resource().owner.uid));
        let mut shards = Vec::from_iter(owned.filter_map(|it| names.shard_named(&it.key.name)));
        let has_shards = !shards.is_empty() || !self.previous.shards.is_empty();

        let own_pods = || self.pods.iter().filter(|pod| names.ordinal(&pod.name_any()).is_some());
        let has_run = self.reader.has_child(Kind::StatefulSet, names.base())
            || self.record.holder.is_some()
            || own_pods().next().is_some();
        // A new cluster starts from the volumes of an earlier one with its name.
        if !has_run {
            shards.extend(self.claims.iter().filter_map(|claim| claim.shard));
        }
        let has_volumes = self.claims.iter().any(|claim| claim.shard.is_none());
        if !has_run && (shards.contains(&0) || !has_volumes) {
            return (names, has_shards || wants_shards);
        }
        let is_over = self.record.ownership.is_some()
            && own_pods().any(|pod| self.record.holder.iter().any(|holder| Some(&holder.uid) == pod.uid().as_ref()))
            && own_pods().all(|pod| pod.labels().contains_key(SHARD_LABEL));
        match has_shards || (wants_shards && (is_over || !shards.is_empty())) {
            true => (names.converted(), true),
            false => (names, false),
        }
    }
}

/// Why the change from `applied` to `wanted` must wait.
pub(super) fn check(snapshot: &Snapshot, applied: &RedisClusterSpec, wanted: &RedisClusterSpec) -> Option<Reason> {
    let held = |cause: String| Reason::new(BLOCKED, format!("the new spec is held back: {cause}"));
    match (applied.shards, wanted.shards) {
        (Some(_), None) if snapshot.sharded => Some(held("spec.shards cannot be removed; set it to 1 instead".into())),
        (None, Some(_)) if !snapshot.sharded => obstacle(snapshot, applied).map(held),
        _ => None,
    }
}

fn obstacle(snapshot: &Snapshot, applied: &RedisClusterSpec) -> Option<String> {
    let origin = snapshot.previous.origin;
    if snapshot.standby_role().is_some() {
        Some(
            "shards cannot be added while the cache has a peer; remove spec.shards, and then spec.standby first".into(),
        )
    } else if applied.follow.is_some() || origin == Some(DataOrigin::Following) {
        Some("shards cannot be added while the cache follows a source; remove spec.shards, and cut over first".into())
    } else if (applied.restore.is_some() && origin.is_none()) || snapshot.restore_request().is_some() {
        Some("shards can be added once the restore is over".into())
    } else if snapshot.reports().any(|(_, report)| report.version < 2) {
        let remedy = format!("remove spec.shards, and run `kubectl larder restart {}` first", snapshot.resource.name());
        Some(format!("the agents are too old to add shards; {remedy}"))
    } else if !snapshot.record.fresh && snapshot.groups.iter().any(|group| snapshot.holder_of(group).is_none()) {
        Some("shards can be added once the cache has a primary".into())
    } else {
        other_databases(snapshot).map(|reason| reason.message)
    }
}

/// Set if the primary has keys that no engine in cluster mode can copy.
pub fn other_databases(snapshot: &Snapshot) -> Option<Reason> {
    let mut holders = snapshot.groups.iter().filter_map(|group| snapshot.holder_of(group));
    let (pod, _) = holders.find(|(_, report)| report.health.other_databases)?;
    let cause = format!("{} has keys outside database 0, which is the only one with shards", pod.name);
    Some(Reason::new(BLOCKED, format!("{cause}; move or delete them, or remove spec.shards")))
}
