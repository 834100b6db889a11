//! A Larder resource as the owner of its children: the labels and the owner reference that tie them to it.

use std::collections::BTreeMap;

use k8s_openapi::{
    Metadata, Resource,
    api::coordination::v1::Lease,
    apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference},
};
use kube::api::ObjectMeta;
use larder_api::{
    metadata::CommonMetadata,
    names::{HOLD_PREFIX, KIND_LABEL, NAME_LABEL, Names, SHARD_LABEL},
};

use super::child::Child;
use crate::runtime::{Key, Kind, KnownKind, Object, controller_uid};

type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Owner {
    pub kind: Kind,
    pub key: Key,
    pub uid: String,
    /// The UID of the Lease that is the children's second owner, if there is one. See `rediscluster::snapshot::holds`.
    pub hold: Option<String>,
    /// From the spec that is applied. Only the owner in a snapshot has it.
    pub common: CommonMetadata,
}

impl Owner {
    pub fn new(kind: Kind, key: Key, uid: String) -> Self {
        Self { kind, key, uid, hold: None, common: CommonMetadata::default() }
    }

    /// Adds the common labels and annotations that `metadata` does not set itself.
    pub fn with_common(&self, mut metadata: ObjectMeta) -> ObjectMeta {
        let CommonMetadata { labels, annotations } = &self.common;
        for (own, common) in [(&mut metadata.labels, labels), (&mut metadata.annotations, annotations)] {
            for (key, value) in common {
                own.get_or_insert_default().entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
        metadata
    }

    pub fn references(&self) -> Vec<OwnerReference> {
        let owner = OwnerReference { controller: Some(true), block_owner_deletion: Some(true), ..self.reference() };
        let hold = self.hold.clone().map(|uid| OwnerReference {
            api_version: Lease::API_VERSION.into(),
            kind: Kind::Lease.to_string(),
            name: self.hold_name(),
            uid,
            ..OwnerReference::default()
        });
        [owner].into_iter().chain(hold).collect()
    }

    pub fn owns(&self, metadata: &ObjectMeta) -> bool {
        controller_uid(metadata) == Some(&self.uid)
    }

    pub(super) fn owns_object(&self, object: &Object) -> bool {
        object.owner.as_ref() == Some(&self.uid)
    }

    /// The object carries the labels of this resource, or of an earlier one with the same name.
    pub(super) fn has_labelled(&self, object: &Object) -> bool {
        object.root_key() == Some((self.kind, self.key.clone()))
    }

    /// Enough of the UID to tell this resource from an earlier one with the same name.
    pub fn short_uid(&self) -> &str {
        self.uid.split('-').next().unwrap_or_default()
    }

    /// The labels that select all of the resource's pods.
    pub fn selector(&self) -> Labels {
        [(NAME_LABEL.into(), self.key.name.clone()), (KIND_LABEL.into(), self.kind.to_string())].into()
    }

    pub fn selector_text(&self) -> String {
        format!("{KIND_LABEL}={},{NAME_LABEL}={}", self.kind, self.key.name)
    }

    /// Selects the pods of the StatefulSet with these names, which may be one shard's.
    pub fn selector_of(&self, names: &Names) -> LabelSelector {
        let mut labels = self.selector();
        labels.extend(names.shard().map(|shard| (SHARD_LABEL.into(), shard.to_string())));
        LabelSelector { match_labels: Some(labels), match_expressions: None }
    }

    /// The labels for volume claims. They lack `instance`, by which Argo CD would prune a claim.
    pub fn claim_labels(&self) -> Labels {
        let mut labels = self.selector();
        labels.insert("app.kubernetes.io/name".into(), self.kind.to_string().to_lowercase());
        labels.insert("app.kubernetes.io/component".into(), "cache".into());
        labels.insert("app.kubernetes.io/managed-by".into(), "larder".into());
        labels
    }

    pub fn labels(&self) -> Labels {
        let mut labels = self.claim_labels();
        labels.insert("app.kubernetes.io/instance".into(), self.key.name.clone());
        labels
    }

    pub fn reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.kind.resource().api_version,
            kind: self.kind.to_string(),
            name: self.key.name.clone(),
            uid: self.uid.clone(),
            ..OwnerReference::default()
        }
    }

    /// Gives the object its name, its namespace, Larder's labels and this owner.
    pub fn child<K: KnownKind + Metadata<Ty = ObjectMeta>>(&self, name: &str, mut object: K) -> Child {
        let metadata = object.metadata_mut();
        (metadata.name, metadata.namespace) = (Some(name.into()), Some(self.key.namespace.clone()));
        metadata.labels.get_or_insert_default().extend(self.labels());
        metadata.owner_references = Some(self.references());
        *metadata = self.with_common(std::mem::take(metadata));
        Child::new(object.metadata(), &object)
    }

    pub fn hold_name(&self) -> String {
        format!("{HOLD_PREFIX}{}", self.uid)
    }

    /// The Lease that is to be the children's second owner. It has no owner itself.
    pub fn hold_lease(&self) -> Child {
        let (name, namespace) = (Some(self.hold_name()), Some(self.key.namespace.clone()));
        // With the labels of a claim, so that Argo CD does not prune it.
        let metadata = ObjectMeta { name, namespace, labels: Some(self.claim_labels()), ..ObjectMeta::default() };
        let metadata = self.with_common(metadata);
        Child::new(&metadata.clone(), &Lease { metadata, spec: None })
    }
}
