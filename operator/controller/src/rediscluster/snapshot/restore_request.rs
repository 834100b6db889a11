//! What is observed for a restore into an existing cluster. `plan::restore_request` describes its stages.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use larder_api::{
    backup::RestoreConfig,
    names::{DATA_VOLUME, Names},
    redis::RedisClusterStatus,
    requests::{self, RestoreRequestStatus, RestoreStage},
};

use super::cluster::Snapshot;
use crate::{
    kubernetes::{Owner, Reader, hash},
    runtime::Kind,
};

/// An object that has the old data, or a record of it.
#[derive(Clone, Debug)]
pub struct Remnant {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    /// It need not be deleted again.
    pub is_going: bool,
}

/// The seconds that a pod gets to stop. It has nothing to hand over.
pub const CLEARING_GRACE: u32 = 1;

pub fn safety_backup_name(owner: &Owner, token: &str) -> String {
    format!("{}-before-{}", owner.key.name, &hash(&token)[..8])
}

/// A status that was copied from another resource does not count.
fn under_way<'a>(status: &'a RedisClusterStatus, owner: &Owner) -> Option<&'a RestoreRequestStatus> {
    status.requests.restore.as_ref().filter(|it| !it.stage.is_over() && requests::confirms(&it.token, &owner.uid))
}

pub(super) fn to_clear(reader: Reader, status: &RedisClusterStatus, pods: &[Pod]) -> Vec<Remnant> {
    let owner = &reader.resource().owner;
    if under_way(status, owner).is_none_or(|request| request.stage != RestoreStage::Clearing) {
        return Vec::new();
    }
    let base = Names::redis(&owner.key.name).base().to_owned();
    let stored = [
        (Kind::StatefulSet, &base),
        (Kind::PersistentVolumeClaim, &format!("{DATA_VOLUME}-{base}")),
        (Kind::Lease, &base),
    ];
    let stored = stored.into_iter().flat_map(|(kind, prefix)| {
        let objects = reader.labelled(kind, prefix).into_iter();
        objects.map(move |it| Remnant { kind, name: it.key.name.clone(), uid: it.uid.clone(), is_going: it.deleting })
    });
    let pods = pods.iter().filter(|pod| pod.name_any().starts_with(&base)).map(|pod| Remnant {
        kind: Kind::Pod,
        name: pod.name_any(),
        uid: pod.uid().unwrap_or_default(),
        is_going: pod.metadata.deletion_grace_period_seconds.is_some_and(|it| it <= CLEARING_GRACE.into()),
    });
    stored.chain(pods).collect()
}

impl Snapshot {
    /// The requested restore that is under way, according to the last status.
    pub fn restore_request(&self) -> Option<&RestoreRequestStatus> {
        under_way(&self.previous, &self.resource.owner)
    }

    pub fn restore_stage(&self) -> Option<RestoreStage> {
        self.restore_request().map(|request| request.stage)
    }

    /// What the pods have yet to load: a requested backup, or else `spec.restore`.
    pub fn pending_restore(&self) -> Option<RestoreConfig> {
        let store = self.restore_request().and_then(|request| request.store.clone());
        let requested = store.map(|store| RestoreConfig { backup_name: None, store: Some(store) });
        requested.or_else(|| self.spec.valid.as_ref()?.restore.clone()).filter(|_| self.previous.origin.is_none())
    }
}
