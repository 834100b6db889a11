//! A child as it should be, and the labels that tie it to its resource.

use base64::{Engine, prelude::BASE64_STANDARD};
use larder_api::names::{KIND_LABEL, NAME_LABEL, Names, SHARD_LABEL};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::merge::merge;
use crate::runtime::{Key, Kind, Object};

#[derive(Clone, Debug)]
pub struct Owner {
    pub kind: Kind,
    pub key: Key,
    pub uid: String,
}

#[derive(Clone, Debug)]
pub struct Child {
    pub kind: Kind,
    pub key: Key,
    pub body: Value,
    /// Goes into the hash that is left on the child, so that a weak password cannot be guessed from it.
    pub salt: String,
}

impl Owner {
    pub fn owns(&self, object: &Object) -> bool {
        object.owner.as_ref() == Some(&self.uid)
    }

    /// Enough to tell it from a namesake.
    pub fn short_uid(&self) -> &str {
        self.uid.split('-').next().unwrap_or_default()
    }

    pub fn selector(&self) -> Value {
        json!({NAME_LABEL: self.key.name, KIND_LABEL: self.kind.to_string()})
    }

    /// Of the StatefulSet with these names, which may be one shard's.
    pub fn selector_of(&self, names: &Names) -> Value {
        let mut selector = self.selector();
        merge(&mut selector, &json!({SHARD_LABEL: names.shard().map(|shard| shard.to_string())}));
        selector
    }

    pub fn selector_text(&self) -> String {
        format!("{KIND_LABEL}={},{NAME_LABEL}={}", self.kind, self.key.name)
    }

    /// Without `instance`, by which Argo CD would prune a volume.
    pub fn volume_labels(&self) -> Value {
        let mut labels = self.selector();
        labels["app.kubernetes.io/name"] = json!(self.kind.to_string().to_lowercase());
        labels["app.kubernetes.io/component"] = json!("cache");
        labels["app.kubernetes.io/managed-by"] = json!("larder");
        labels
    }

    pub fn labels(&self) -> Value {
        let mut labels = self.volume_labels();
        labels["app.kubernetes.io/instance"] = json!(self.key.name);
        labels
    }

    pub fn reference(&self) -> Value {
        let api_version = self.kind.resource().api_version;
        json!({"apiVersion": api_version, "kind": self.kind.to_string(), "name": self.key.name, "uid": self.uid})
    }

    /// Completes `body` with its kind, name, labels and owner.
    pub fn child(&self, kind: Kind, name: &str, mut body: Value) -> Child {
        let mut owner = self.reference();
        merge(&mut owner, &json!({"controller": true, "blockOwnerDeletion": true}));
        let metadata =
            json!({"name": name, "namespace": self.key.namespace, "labels": self.labels(), "ownerReferences": [owner]});
        merge(
            &mut body,
            &json!({"apiVersion": kind.resource().api_version, "kind": kind.to_string(), "metadata": metadata}),
        );
        Child { kind, key: self.key.sibling(name), body, salt: String::new() }
    }
}

/// A service mesh goes by `protocol`.
pub fn service_port(name: &str, port: u16, protocol: &str) -> Value {
    json!({"name": name, "port": port, "targetPort": port, "protocol": "TCP", "appProtocol": protocol})
}

/// The body of a Secret.
pub fn secret(kind: &str, entries: &[(&str, &[u8])]) -> Value {
    let data: Map<_, _> =
        entries.iter().map(|(key, bytes)| (key.to_string(), json!(BASE64_STANDARD.encode(bytes)))).collect();
    json!({"type": kind, "data": data})
}

/// One entry of a Secret, unless it is missing or empty.
pub fn secret_entry(secret: &Value, key: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok().filter(|bytes| !bytes.is_empty())
}

pub fn secret_text(secret: &Value, key: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&secret_entry(secret, key)?).into_owned())
}

/// The same in every release: pods restart when their revision changes.
pub fn hash(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    hex::encode(&Sha256::digest(sorted.to_string())[..8])
}
