//! The *holds* that have outlived their clusters.
//!
//! A foreground deletion removes a resource's children first, whatever finalizers it has, and so leaves nothing to take
//! the last backup from. The garbage collector spares a child that has another owner. So a cluster with
//! `spec.backup.beforeDeletion` gives its children a second one, its hold: an empty Lease, which itself has no owner.

use k8s_openapi::api::core::v1::Service;
use larder_api::names::{HOLD_PREFIX, Names};

use crate::{
    kubernetes::Context,
    runtime::{Key, Kind, Result, Store},
};

/// The hold of a deleted cluster.
#[derive(Clone, Debug)]
pub struct AbandonedHold {
    pub key: Key,
    pub uid: String,
    /// How many owners the cluster's read Service has, if it still exists. It is a child that is never held.
    pub read_service_owners: Option<usize>,
}

/// The clusters that have a hold, including those that were deleted while no operator ran.
pub fn held_clusters(store: &Store) -> Vec<Key> {
    let holds = store.all(Kind::Lease).into_iter().filter(|lease| lease.key.name.starts_with(HOLD_PREFIX));
    holds.filter_map(|hold| Some(hold.root_key()?.1)).collect()
}

/// The holds of earlier clusters with this name.
pub async fn abandoned_holds(shared: &Context, cluster: &Key) -> Result<Vec<AbandonedHold>> {
    let stored = shared.store.get(Kind::RedisCluster, cluster).map(|it| it.uid.clone());
    let mut holds = shared.store.with_prefix(Kind::Lease, &cluster.sibling(HOLD_PREFIX));
    holds.retain(|hold| {
        hold.root_key().is_some_and(|(_, root)| root == *cluster) && hold.owner != stored && !hold.deleting
    });
    if holds.is_empty() {
        return Ok(Vec::new());
    }
    // The store may not have heard of a new cluster yet.
    let live = shared.api.get_raw(Kind::RedisCluster, cluster).await?.map(|it| it.parse().metadata.uid);
    let service = shared.api.get::<Service>(&cluster.sibling(Names::redis(&cluster.name).read_service())).await?;
    let read_service_owners = service.map(|it| it.metadata.owner_references.unwrap_or_default().len());
    let abandoned = holds.iter().filter(|hold| live.as_ref() != Some(&hold.owner));
    Ok(abandoned
        .map(|hold| AbandonedHold { key: hold.key.clone(), uid: hold.uid.clone(), read_service_owners })
        .collect())
}
