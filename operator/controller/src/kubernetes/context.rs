//! What all reconciles share, and what belongs to one.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use larder_api::status::{CommonStatus, Phase};
use larder_telemetry::LogOrigin;
use serde::Deserialize;
use tokio::sync::watch;

use super::{references::ReferenceIndex, resource::Resource};
use crate::{
    images::Images,
    observability::{Metrics, ResourceId},
    runtime::{AnyObject, Api, Error, Key, Kind, Object, ResourceState, Result, Store},
};

/// The operator's own settings that go into the children.
pub struct OperatorConfig {
    pub images: Images,
    /// The platform gives pods their UID, as OpenShift does.
    pub assigns_uids: bool,
    /// The admission policy exists that limits what a cache pod may do with its write Service.
    pub has_routing_policy: bool,
    /// What the agents' log lines say about where they come from.
    pub log_origin: LogOrigin,
}

pub struct Context {
    pub api: Api,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub config: Arc<OperatorConfig>,
    /// The resources that name a user's Secret. Those Secrets are not stored, so memory does not grow with them.
    pub secret_references: ReferenceIndex,
    /// The RedisBackups that are waiting on a RedisCluster.
    pub cluster_references: ReferenceIndex,
    /// Their names. Empty if the operator may not read nodes.
    pub cordoned_nodes: watch::Sender<BTreeSet<String>>,
    /// The name of this operator pod.
    pub instance: String,
}

/// A status that cannot be read is written anew.
fn common_status(resource: &AnyObject) -> CommonStatus {
    CommonStatus::deserialize(&resource.status).unwrap_or_default()
}

impl Context {
    /// Goes by the resource's last status.
    pub fn resource_state(&self, kind: Kind, key: &Key) -> ResourceState {
        let Some(object) = self.store.get(kind, key) else { return ResourceState::Deleted };
        let status = common_status(&object.parse());
        let is_ready = status.observed_generation == object.generation && status.phase == Some(Phase::Ready);
        let has_ended = kind == Kind::RedisBackup && status.phase.is_some_and(Phase::ends_a_backup);
        if is_ready || has_ended { ResourceState::Settled } else { ResourceState::Changing }
    }

    pub fn in_namespace(&self, kind: Kind, namespace: &str) -> Vec<Arc<Object>> {
        self.store.with_prefix(kind, &Key { namespace: namespace.into(), name: String::new() })
    }

    /// Drops what is kept in memory about a deleted resource. Kubernetes deletes its children, by their owner references.
    pub fn forget(&self, kind: Kind, key: &Key) {
        self.metrics.resources.forget(&resource_id(kind, key));
        self.secret_references.set(kind, key, []);
        self.cluster_references.set(kind, key, []);
    }
}

pub(super) fn resource_id(kind: Kind, key: &Key) -> ResourceId {
    ResourceId { kind: kind.to_string(), namespace: key.namespace.clone(), name: key.name.clone() }
}

/// One reconcile of one resource.
pub struct ReconcileContext<'a> {
    pub(super) shared: &'a Context,
    /// The resource as it was when the reconcile began.
    pub(super) object: Arc<Object>,
    /// The same, parsed. Its spec stays untyped until validation has checked it.
    pub(super) manifest: AnyObject,
    pub(super) resource: Resource,
    /// The part of its status that all kinds have.
    pub(super) status: CommonStatus,
    confirmed: AtomicBool,
}

impl<'a> ReconcileContext<'a> {
    /// Returns `None` if the resource does not exist.
    pub fn begin(shared: &'a Context, kind: Kind, key: &Key) -> Result<Option<Self>> {
        let Some(object) = shared.store.get(kind, key) else { return Ok(None) };
        let manifest: AnyObject = object.decode()?;
        let (mut resource, status) = (Resource::new(kind, manifest.metadata.clone()), common_status(&manifest));
        let hold = shared.store.get(Kind::Lease, &key.sibling(resource.owner.hold_name()));
        resource.owner.hold = hold.filter(|hold| !hold.deleting).map(|hold| hold.uid.clone());
        Ok(Some(Self { shared, object, manifest, resource, status, confirmed: false.into() }))
    }

    /// Reads an object of this namespace from the API server, and updates the store with it.
    pub(super) async fn refresh(&self, kind: Kind, name: &str) -> Result<Option<Arc<Object>>> {
        let raw = self.shared.api.get_raw(kind, &self.resource.owner.key.sibling(name)).await?;
        Ok(raw.map(|raw| self.shared.store.record_response(kind, raw.parse())))
    }

    /// The stored child of this name, if this resource owns it.
    pub(super) fn child(&self, kind: Kind, name: &str) -> Option<Arc<Object>> {
        let owner = &self.resource.owner;
        self.shared.store.get(kind, &owner.key.sibling(name)).filter(|child| owner.owns_object(child))
    }

    /// Fails if the resource has been edited or deleted since the store last heard of it. The deletion of its children
    /// can be reported before its own.
    pub(super) async fn confirm_unchanged(&self) -> Result<()> {
        if self.status.phase.is_none() || self.confirmed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let owner = &self.resource.owner;
        let live =
            self.shared.api.get_raw(owner.kind, &owner.key).await?.map(|raw| raw.parse().metadata).unwrap_or_default();
        if live.uid.as_ref() != Some(&owner.uid) || live.generation != self.resource.generation {
            return Err(self.has_changed());
        }
        self.confirmed.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub(super) fn has_changed(&self) -> Error {
        let (kind, name) = (self.resource.owner.kind, self.resource.name().into());
        Error::Refused { verb: "reconcile", kind, name, code: 409, message: "it has changed".into() }
    }
}
