//! One version of a watched object, as the store keeps it.
//!
//! Controllers [`decode`](Object::decode) it into its Kubernetes type. The whole JSON is kept as well, because drift
//! repair and the trace name the paths that changed, whichever fields those are.

use std::sync::{Mutex, OnceLock, PoisonError};

use k8s_openapi::api::core::v1::PodSpec;
use kube::api::ObjectMeta;
use larder_api::{
    backup::RedisBackupStatus,
    memcached::convert::V1ALPHA1,
    names::{HOLD_PREFIX, KIND_LABEL, NAME_LABEL},
    status::Phase,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    any_object::AnyObject,
    compressed::CompressedJson,
    error::{Error, Result},
    kind::{Key, Kind},
};

#[derive(Debug)]
pub struct Object {
    pub key: Key,
    pub uid: String,
    pub resource_version: String,
    pub generation: Option<i64>,
    /// The kind and the name of the Larder resource that this object's labels name. A Larder resource is its own root.
    pub root: Option<(Kind, Box<str>)>,
    /// The UID of its controlling owner.
    pub owner: Option<String>,
    pub deleting: bool,
    /// It is a RedisBackup in the phase `Running`. This lets a search for one skip the others without decoding them.
    pub running: bool,
    /// The hash of a desired state that this version is known to match, so that it is compared only once.
    pub matches: OnceLock<String>,
    /// The status that is being written over this version. The watch may deliver it before the write returns.
    pending_status: Mutex<Option<Box<Value>>>,
    json: CompressedJson,
}

/// The UID of the object's controlling owner. A foreground deletion removes that reference from a child that has a hold
/// as its second owner. The hold's name then still gives the UID, as it does for the hold itself.
pub fn controller_uid(metadata: &ObjectMeta) -> Option<&str> {
    let owners = || metadata.owner_references.iter().flatten();
    let controller = owners().find(|owner| owner.controller == Some(true)).map(|owner| &*owner.uid);
    let mut names = owners().map(|owner| &owner.name).chain(&metadata.name);
    controller.or_else(|| names.find_map(|name| name.strip_prefix(HOLD_PREFIX)))
}

impl Object {
    pub fn new(kind: Kind, mut object: AnyObject) -> Self {
        prune(kind, &mut object);
        let json = CompressedJson::new(kind, &object);
        let AnyObject { metadata, status, .. } = object;
        let key = Key::of(&metadata);
        let root = if Kind::ROOTS.contains(&kind) {
            Some((kind, key.name.as_str().into()))
        } else {
            let label = |name| metadata.labels.as_ref()?.get(name);
            let kind = Kind::ROOTS.into_iter().find(|root| label(KIND_LABEL) == Some(&root.to_string()));
            kind.zip(label(NAME_LABEL).map(|name| name.as_str().into()))
        };
        Self {
            owner: controller_uid(&metadata).map(String::from),
            uid: metadata.uid.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            generation: metadata.generation,
            deleting: metadata.deletion_timestamp.is_some(),
            running: kind == Kind::RedisBackup
                && RedisBackupStatus::deserialize(status).is_ok_and(|status| status.phase == Some(Phase::Running)),
            matches: OnceLock::new(),
            pending_status: Mutex::default(),
            json,
            key,
            root,
        }
    }

    pub fn root_key(&self) -> Option<(Kind, Key)> {
        self.root.as_ref().map(|(kind, name)| (*kind, self.key.sibling(&**name)))
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.json.bytes()).map_err(|error| Error::undecodable(&self.key.name, &error))
    }

    pub fn parse(&self) -> AnyObject {
        self.decode().unwrap_or_default()
    }

    /// For code that treats all fields alike, such as a diff.
    pub fn json(&self) -> Value {
        self.decode().unwrap_or_default()
    }

    pub fn set_pending_status(&self, status: Option<Value>) {
        *self.pending_status.lock().unwrap_or_else(PoisonError::into_inner) = status.map(Box::new);
    }

    /// Whether `next` has the status that the operator is writing over this version.
    pub(super) fn has_pending_status_of(&self, next: &Self) -> bool {
        let pending = self.pending_status.lock().unwrap_or_else(PoisonError::into_inner);
        pending.as_ref().is_some_and(|status| **status == next.parse().status)
    }

    /// False if either resource version is not a number.
    pub(super) fn is_older_than(&self, other: &Self) -> bool {
        let number = |object: &Self| object.resource_version.parse::<u128>().ok();
        number(self).zip(number(other)).is_some_and(|(this, other)| this < other)
    }
}

/// Drops the large parts that no controller reads: `managedFields`, and most of a pod's spec.
fn prune(kind: Kind, object: &mut AnyObject) {
    object.metadata.managed_fields.take_if(|entries| {
        kind != Kind::Memcached || entries.iter().all(|entry| entry.api_version.as_deref() != Some(V1ALPHA1))
    });
    if kind == Kind::Pod
        && let Ok(PodSpec { node_name, mut volumes, .. }) = PodSpec::deserialize(&object.spec)
    {
        volumes.iter_mut().for_each(|volumes| volumes.retain(|volume| volume.persistent_volume_claim.is_some()));
        object.spec = json!(PodSpec { node_name, volumes, ..PodSpec::default() });
    }
}
