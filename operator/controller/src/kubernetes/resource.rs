//! The parts of a Larder resource that all kinds have.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use larder_api::requests;

use super::{conditions::Reason, owner::Owner, problems::Problems};
use crate::runtime::{Key, Kind};

#[derive(Clone, Debug)]
pub struct Resource {
    pub owner: Owner,
    pub generation: Option<i64>,
    pub deleting: bool,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
}

/// The spec that a reconcile goes by.
#[derive(Clone, Debug)]
pub struct ValidatedSpec<S> {
    /// The resource's spec or, if that is invalid or held back, the last one that was applied.
    pub valid: Option<S>,
    /// What is wrong with the resource's spec.
    pub error: Option<Reason>,
    /// `spec.replicas` as the user wrote it, even in an invalid spec.
    pub requested_replicas: u32,
}

impl<S> ValidatedSpec<S> {
    pub fn problems(&self) -> Problems {
        let mut problems = Problems::default();
        problems.failures.extend(self.error.clone());
        problems
    }
}

impl Resource {
    pub fn new(kind: Kind, metadata: ObjectMeta) -> Self {
        Self {
            owner: Owner::new(kind, Key::of(&metadata), metadata.uid.unwrap_or_default()),
            generation: metadata.generation,
            deleting: metadata.deletion_timestamp.is_some(),
            annotations: metadata.annotations.unwrap_or_default(),
            finalizers: metadata.finalizers.unwrap_or_default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.owner.key.name
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|other| other == name)
    }

    pub fn is_paused(&self) -> bool {
        self.annotation(requests::PAUSED).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}
