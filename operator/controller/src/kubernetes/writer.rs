//! The handle through which the execute stage writes. Its further methods are in `adopt`, `apply`, `events`, `finalizers` and
//! `status`.

use std::sync::Arc;

use kube::api::ObjectMeta;
use serde::Serialize;

use super::{context::ReconcileContext, owner::Owner};
use crate::runtime::{Api, Key, Kind, Object, Propagation, RawObject, Result};

pub struct Writer<'a> {
    pub(super) context: &'a ReconcileContext<'a>,
    /// The resource, with the changes that this writer has made to it. The next write must carry its version.
    pub(super) object: Arc<Object>,
}

impl<'a> Writer<'a> {
    pub fn new(context: &'a ReconcileContext) -> Self {
        Self { context, object: context.object.clone() }
    }

    pub fn owner(&self) -> &'a Owner {
        &self.context.resource.owner
    }

    /// The key of an object in the resource's namespace.
    pub fn key(&self, name: &str) -> Key {
        self.owner().key.sibling(name)
    }

    /// An API client whose writes log this reason. The store learns of them from [`record`](Self::record), or else from the watch.
    pub fn api(&self, why: impl Into<String>) -> Api {
        self.context.shared.api.because(why)
    }

    /// Stores the response to a write, so that the next reconcile sees it.
    pub fn record(&self, kind: Kind, response: &RawObject) -> Arc<Object> {
        self.context.shared.store.record_response(kind, response.parse())
    }

    /// The stored child of this name, if this resource owns it.
    pub fn child(&self, kind: Kind, name: &str) -> Option<Arc<Object>> {
        self.context.child(kind, name)
    }

    /// Fails if the resource has been edited or deleted since the reconcile began.
    pub async fn confirm_unchanged(&self) -> Result<()> {
        self.context.confirm_unchanged().await
    }

    pub async fn patch(&self, kind: Kind, name: &str, patch: &impl Serialize, why: &str) -> Result<()> {
        self.record(kind, &self.api(why).patch(kind, &self.key(name), patch).await?);
        Ok(())
    }

    pub async fn patch_metadata(&self, kind: Kind, name: &str, metadata: ObjectMeta, why: &str) -> Result<()> {
        self.record(kind, &self.api(why).patch_metadata(kind, &self.key(name), metadata).await?);
        Ok(())
    }

    /// Patches the resource itself. Fails with a conflict if it has changed since it was read.
    pub async fn patch_own_metadata(&mut self, metadata: ObjectMeta, why: &str) -> Result<()> {
        let Owner { kind, key, .. } = self.owner();
        let metadata = ObjectMeta { resource_version: Some(self.object.resource_version.clone()), ..metadata };
        self.object = self.record(*kind, &self.api(why).patch_metadata(*kind, key, metadata).await?);
        Ok(())
    }

    /// Deletes a child, if it exists.
    pub async fn remove(&self, kind: Kind, name: &str) -> Result<()> {
        if let Some(child) = self.child(kind, name).filter(|child| !child.deleting) {
            self.api("it is no longer wanted").delete(kind, &child.key, &child.uid, Propagation::Cascade).await?;
        }
        Ok(())
    }
}
