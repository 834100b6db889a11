//! The desired state of one child, ready to be applied.

use kube::api::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::runtime::{AnyObject, Key, Kind, KnownKind};

/// Made by [`Owner::child`](super::Owner::child) from a typed object. It no longer has that type, so that children of
/// all kinds are hashed and compared alike.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub kind: Kind,
    pub key: Key,
    pub(super) body: Box<AnyObject>,
    /// Goes into the hash that is stored on the child, so that a weak password cannot be guessed from that hash.
    pub(super) salt: String,
}

impl Child {
    pub(super) fn new<K: KnownKind>(metadata: &ObjectMeta, object: &K) -> Self {
        Self { kind: K::KIND, key: Key::of(metadata), body: AnyObject::of(object).into(), salt: String::new() }
    }

    pub fn salted(self, salt: String) -> Self {
        Self { salt, ..self }
    }

    /// For a StatefulSet, whose pod template has the user's patch in it and so cannot be typed.
    pub fn with_pod_template(mut self, template: &impl Serialize) -> Self {
        self.body.spec["template"] = json!(template);
        self
    }

    pub fn body(&self) -> Value {
        json!(self.body)
    }
}

/// A hash of the value's JSON. It must be the same in every release, since a pod restarts when its revision changes.
pub fn hash(value: &impl Serialize) -> String {
    let mut sorted = json!(value);
    sorted.sort_all_objects();
    hex::encode(&Sha256::digest(sorted.to_string())[..8])
}
