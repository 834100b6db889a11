//! What an operator does when it gains or loses a namespace, and the I/O on the shared record.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::coordination::v1::Lease;
use larder_api::canary::{self, CanaryRecord};

use crate::{
    event_handlers::Queues,
    kubernetes::Context,
    rediscluster,
    runtime::{Key, Kind, Namespaces, Result, Scope},
};

#[derive(Clone)]
pub struct Handover {
    pub context: Arc<Context>,
    pub queues: Queues,
    pub clusters: Arc<rediscluster::Controller>,
    pub scope: Scope,
    /// The operator's own namespace.
    pub namespace: String,
}

impl Handover {
    pub(super) fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: canary::NAME.into() }
    }

    /// A Lease that does not exist has no resource version, and an empty record.
    pub(super) async fn read(&self) -> Result<(Lease, CanaryRecord)> {
        let lease = self.context.api.get::<Lease>(&self.key()).await?.unwrap_or_default();
        Ok((lease.clone(), CanaryRecord::in_lease(&lease)))
    }

    /// Fails if the Lease has changed since it was read.
    pub(super) async fn write(&self, mut lease: Lease, record: &CanaryRecord) -> Result<()> {
        record.put_into(&mut lease);
        match lease.metadata.resource_version {
            Some(_) => self.context.api.replace(Kind::Lease, &self.key(), &lease).await.map(drop),
            None => self.context.api.create(Kind::Lease, &self.key(), &lease).await.map(drop),
        }
    }

    /// `affected` must have every namespace that the change adds to the scope.
    pub(super) fn set_scope(&self, scope: Namespaces, affected: &BTreeSet<String>) {
        let gained = Vec::from_iter(affected.iter().filter(|it| !self.scope.contains(it) && scope.contains(it)));
        self.scope.set(scope);
        for namespace in gained {
            tracing::info!(namespace, "serving the namespace");
            self.queues.on_handover(&self.context, namespace);
        }
    }

    /// Drops the agents' connections and the metrics of those of these namespaces that are out of scope.
    pub(super) fn forget(&self, namespaces: &BTreeSet<String>) {
        for namespace in namespaces.iter().filter(|namespace| !self.scope.contains(namespace)) {
            for kind in Kind::ROOTS {
                self.context.in_namespace(kind, namespace).iter().for_each(|it| self.forget_resource(kind, &it.key));
            }
        }
    }

    /// Another pod leads now. This one keeps only its store, so that it can take over again with no new list.
    pub fn forget_all(&self) {
        for (kind, key) in
            Kind::ROOTS.into_iter().flat_map(|kind| self.queues.close(kind).into_iter().map(move |key| (kind, key)))
        {
            self.forget_resource(kind, &key);
        }
    }

    fn forget_resource(&self, kind: Kind, key: &Key) {
        match kind {
            Kind::RedisCluster => self.clusters.forget(&self.context, key),
            _ => self.context.forget(kind, key),
        }
    }
}
