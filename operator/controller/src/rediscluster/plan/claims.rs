//! The changes to volume claims. The StatefulSet creates them. The operator grows them, and decides whether they are
//! deleted with the cluster.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec};
use kube::api::ObjectMeta;
use larder_api::redis::{DeletionPolicy, Storage};

use super::rollout::Rollout;
use crate::{
    kubernetes::Owner,
    rediscluster::{
        resources::statefulset::volume_size,
        snapshot::{ClaimState, Snapshot},
    },
    workload::common_metadata,
};

/// Each has the name of a claim, and a merge patch for it.
#[derive(Debug)]
pub enum ClaimChange {
    /// Makes the claim go when the cluster is deleted.
    Own(String, Box<ObjectMeta>),
    Disown(String, Box<ObjectMeta>),
    Grow(String, Box<PersistentVolumeClaim>),
    SetCommonMetadata(String, serde_json::Value),
}

/// For `whenDeleted: Retain`. That takes effect whatever else is paused, invalid or refused.
pub fn to_keep(snapshot: &Snapshot) -> Vec<ClaimChange> {
    if snapshot.deletes_volumes { Vec::new() } else { owner_changes(snapshot, false) }
}

fn owner_changes(snapshot: &Snapshot, should_own: bool) -> Vec<ClaimChange> {
    let all = snapshot.claims().filter(|claim| !claim.deleting);
    all.filter_map(|claim| set_owners(claim, &snapshot.resource.owner, should_own)).collect()
}

pub fn plan(snapshot: &Snapshot, storage: Option<&Storage>, rollout: &Rollout) -> Vec<ClaimChange> {
    let should_own = snapshot.deletes_volumes && storage.is_some_and(|it| it.when_deleted == DeletionPolicy::Delete);
    let mut changes = if should_own { owner_changes(snapshot, true) } else { Vec::new() };
    let in_use =
        rollout.groups.iter().flat_map(|it| it.group.claims.iter().filter(|claim| claim.ordinal < it.plan.size));
    changes.extend(in_use.filter(|claim| !claim.deleting).filter_map(|claim| grow(claim, storage?)));
    changes.extend(snapshot.claims().filter(|claim| !claim.deleting).filter_map(|claim| {
        let patch = common_metadata::patch(&claim.uid, &claim.common_metadata, &snapshot.resource.owner.common)?;
        Some(ClaimChange::SetCommonMetadata(claim.name.clone(), patch))
    }));
    changes
}

/// The RedisCluster is the owner, and not the StatefulSet, so that deleting a StatefulSet by hand loses no data.
fn set_owners(claim: &ClaimState, owner: &Owner, should_own: bool) -> Option<ClaimChange> {
    let (own, mut owners): (Vec<_>, Vec<_>) = claim.owners.iter().cloned().partition(|it| it.uid == owner.uid);
    owners.extend(should_own.then(|| owner.reference()));
    // The patch replaces the whole list, so it carries the version that the list was read at.
    let resource_version = Some(claim.resource_version.clone());
    let patch = ObjectMeta { resource_version, owner_references: Some(owners), ..ObjectMeta::default() };
    let change = if should_own { ClaimChange::Own } else { ClaimChange::Disown };
    (own.is_empty() == should_own).then(|| change(claim.name.clone(), patch.into()))
}

fn grow(claim: &ClaimState, storage: &Storage) -> Option<ClaimChange> {
    let patch = || PersistentVolumeClaim {
        metadata: ObjectMeta { uid: Some(claim.uid.clone()), ..ObjectMeta::default() },
        spec: Some(PersistentVolumeClaimSpec { resources: Some(volume_size(storage)), ..Default::default() }),
        status: None,
    };
    (claim.bound && storage.size.units() > claim.bytes).then(|| ClaimChange::Grow(claim.name.clone(), patch().into()))
}
