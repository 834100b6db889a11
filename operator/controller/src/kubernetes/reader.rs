//! The reads that the observe stage may make. None of them changes anything in the cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::{Node, Secret};
use kube::api::{ListParams, ObjectMeta};
use larder_api::{
    names::ZONE_LABEL,
    status::Condition,
    validate::{self, Finding, ValidateSpec, VersionContext},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    conditions::Reason,
    context::{OperatorConfig, ReconcileContext},
    resource::{Resource, ValidatedSpec},
    secret::SecretData,
};
use crate::runtime::{Error, Key, Kind, KnownKind, Object, Result};

/// Where a snapshot gets its pods, StatefulSets and Lease.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadFrom {
    Store,
    /// For a plan with a step that cannot be undone, since the store may lag.
    ApiServer,
}

#[derive(Deserialize)]
struct Replicas {
    replicas: u32,
}

#[derive(Clone, Copy)]
pub struct Reader<'a>(&'a ReconcileContext<'a>);

/// Reads from the store.
impl<'a> Reader<'a> {
    pub fn new(context: &'a ReconcileContext) -> Self {
        Self(context)
    }

    pub fn config(&self) -> Arc<OperatorConfig> {
        self.0.shared.config.clone()
    }

    pub fn resource(&self) -> &'a Resource {
        &self.0.resource
    }

    pub fn metadata(&self) -> &'a ObjectMeta {
        &self.0.manifest.metadata
    }

    /// The spec as it stands, or a part of it, whether or not it is valid.
    pub fn unchecked_spec<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.0.manifest.spec).map_err(|error| Error::undecodable(self.0.resource.name(), &error))
    }

    /// The resource's last status. One that cannot be read counts as empty, and is written anew.
    pub fn status<S: DeserializeOwned + Default>(&self) -> S {
        S::deserialize(&self.0.manifest.status).unwrap_or_default()
    }

    /// Validates the spec, since the webhook may be off or down. `applied` is the last spec that was applied, as JSON.
    pub fn spec<S: ValidateSpec>(&self, applied: Option<&str>) -> ValidatedSpec<S> {
        let (manifest, applied) =
            (&json!(self.0.manifest), applied.and_then(|text| serde_json::from_str::<S>(text).ok()));
        let history = VersionContext::of(manifest, Some(self.0.shared.config.images.default_version_for(manifest)));
        let requested_replicas = self.unchecked_spec().map_or(0, |Replicas { replicas }| replicas);
        let errors = match validate::read_spec::<S>(manifest) {
            Ok(spec) => {
                let mut findings = validate::check(&spec, applied.as_ref(), history);
                findings.retain(Finding::is_error);
                if findings.is_empty() {
                    return ValidatedSpec { valid: Some(spec), error: None, requested_replicas };
                }
                findings
            }
            Err(unreadable) => vec![unreadable],
        };
        let errors: Vec<String> = errors.iter().map(Finding::to_string).collect();
        ValidatedSpec {
            valid: applied,
            error: Some(Reason::new(Condition::INVALID_SPEC, errors.join(" | "))),
            requested_replicas,
        }
    }

    /// The child of this name, if this resource owns it.
    pub fn child<K: KnownKind>(&self, name: &str) -> Result<Option<K>> {
        self.0.child(K::KIND, name).map(|child| child.decode()).transpose()
    }

    /// The names of this resource's children that start with `prefix`.
    pub fn child_names(&self, kind: Kind, prefix: &str) -> Vec<String> {
        let owned = self.with_prefix(kind, prefix).into_iter().filter(|it| self.0.resource.owner.owns_object(it));
        owned.map(|child| child.key.name.clone()).collect()
    }

    pub fn has_child(&self, kind: Kind, name: &str) -> bool {
        self.0.child(kind, name).is_some()
    }

    /// The objects of this namespace whose names start with `prefix`, whoever owns them.
    pub fn with_prefix(&self, kind: Kind, prefix: &str) -> Vec<Arc<Object>> {
        self.0.shared.store.with_prefix(kind, &self.0.resource.owner.key.sibling(prefix))
    }

    /// The objects that carry this resource's labels, and whose names start with `prefix`.
    pub fn labelled(&self, kind: Kind, prefix: &str) -> Vec<Arc<Object>> {
        let mut objects = self.with_prefix(kind, prefix);
        objects.retain(|object| self.is_labelled(object));
        objects
    }

    pub fn is_labelled(&self, object: &Object) -> bool {
        self.0.resource.owner.has_labelled(object)
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.0.shared.cordoned_nodes.borrow().contains(node)
    }

    /// Has this resource reconciled after each reconcile of the named RedisCluster.
    pub fn follow_cluster(&self, name: Option<String>) {
        let owner = &self.0.resource.owner;
        self.0.shared.cluster_references.set(owner.kind, &owner.key, name);
    }
}

/// Reads from the API server.
impl Reader<'_> {
    /// Fails if the resource has been edited or deleted since the reconcile began.
    pub async fn confirm_unchanged(&self) -> Result<()> {
        self.0.confirm_unchanged().await
    }

    /// Fails if anything about the resource has changed since the reconcile began, even its status.
    pub async fn confirm_latest(&self) -> Result<()> {
        let owner = &self.0.resource.owner;
        let live = self.0.shared.api.get_raw(owner.kind, &owner.key).await?.map(|raw| raw.parse().metadata);
        let is_latest = live.and_then(|it| it.resource_version).as_ref() == Some(&self.0.object.resource_version);
        if is_latest { Ok(()) } else { Err(self.0.has_changed()) }
    }

    /// An object of this namespace, whoever owns it.
    pub async fn fetch(&self, kind: Kind, name: &str) -> Result<Option<Arc<Object>>> {
        self.0.refresh(kind, name).await
    }

    /// The child of this name, if this resource owns it.
    pub async fn fetch_child<K: KnownKind>(&self, name: &str) -> Result<Option<K>> {
        let child = self.fetch(K::KIND, name).await?.filter(|child| self.0.resource.owner.owns_object(child));
        child.map(|child| child.decode()).transpose()
    }

    pub async fn list<K: KnownKind>(&self, params: &ListParams) -> Result<Vec<K>> {
        self.0.shared.api.list(&self.0.resource.owner.key, params).await
    }

    /// The zone of each of these nodes that has one. It is only a hint, so a node that cannot be read is left out.
    pub async fn zones(&self, nodes: BTreeSet<String>) -> BTreeMap<String, String> {
        let mut zones = BTreeMap::new();
        for name in nodes {
            let params = ListParams::default().fields(&format!("metadata.name={name}"));
            let found =
                self.0.shared.api.list::<Node>(&Key::global(""), &params).await.ok().and_then(|mut it| it.pop());
            zones.extend(found.and_then(|node| Some((name, node.metadata.labels?.remove(ZONE_LABEL)?))));
        }
        zones
    }

    /// The user's Secrets of these names, less those that do not exist. From now on, a change to one of them
    /// reconciles this resource.
    pub async fn user_secrets(&self, names: BTreeSet<String>) -> Result<BTreeMap<String, SecretData>> {
        let (shared, owner) = (self.0.shared, &self.0.resource.owner);
        shared.secret_references.set(owner.kind, &owner.key, names.clone());
        let mut secrets = BTreeMap::new();
        for name in names {
            if let Some(secret) = shared.api.get::<Secret>(&owner.key.sibling(&name)).await? {
                secrets.insert(name, secret.into());
            }
        }
        Ok(secrets)
    }
}
