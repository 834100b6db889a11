//! The watched objects, kept as compressed JSON. Writes go through it too, so a reconcile sees those of the last one.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use larder_api::{
    memcached::convert::V1ALPHA1,
    names::{KIND_LABEL, NAME_LABEL},
};
use serde_json::Value;

use super::{Key, Kind, packed::Packed};

/// A write's answer can arrive after the watch has reported the object's deletion. So many deletions are remembered.
const RECENT_DELETIONS: usize = 1024;

#[derive(Debug)]
pub struct Object {
    pub key: Key,
    pub uid: String,
    pub resource_version: String,
    /// The resource that the labels name; for a resource, itself.
    pub root: Option<(Kind, Key)>,
    /// The UID of its controller.
    pub owner: Option<String>,
    pub deleting: bool,
    /// By its phase. With this, a search for a backup under way need not unpack them all.
    pub running: bool,
    /// The hash of a wanted state that this version is known to satisfy.
    pub satisfies: OnceLock<String>,
    /// The status that is being written over this version. The watch may report it before the write's answer does.
    next_status: Mutex<Option<Value>>,
    json: Packed,
}

impl Object {
    pub fn new(kind: Kind, mut value: Value) -> Self {
        prune(kind, &mut value);
        let meta = &value["metadata"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let key = Key { namespace: text(&meta["namespace"]), name: text(&meta["name"]) };
        let root = if Kind::ROOTS.contains(&kind) {
            Some((kind, key.clone()))
        } else {
            let kind = Kind::ROOTS.into_iter().find(|root| meta["labels"][KIND_LABEL] == root.to_string());
            kind.zip(meta["labels"][NAME_LABEL].as_str().map(|name| key.sibling(name)))
        };
        let mut owners = meta["ownerReferences"].as_array().into_iter().flatten();
        Self {
            uid: text(&meta["uid"]),
            resource_version: text(&meta["resourceVersion"]),
            owner: owners.find(|owner| owner["controller"] == true).map(|owner| text(&owner["uid"])),
            deleting: meta["deletionTimestamp"].is_string(),
            running: value["status"]["phase"] == "Running",
            satisfies: OnceLock::new(),
            next_status: Mutex::default(),
            json: Packed::new(kind, &value),
            key,
            root,
        }
    }

    pub fn value(&self) -> Value {
        self.json.value()
    }

    pub fn expect_status(&self, status: Option<Value>) {
        *self.next_status.lock().unwrap_or_else(PoisonError::into_inner) = status;
    }

    pub(super) fn expects_status_of(&self, next: &Self) -> bool {
        let expected = self.next_status.lock().unwrap_or_else(PoisonError::into_inner);
        expected.as_ref().is_some_and(|status| *status == next.value()["status"])
    }

    /// Where versions are not numbers, nothing is known to be older.
    fn is_older_than(&self, other: &Self) -> bool {
        let number = |object: &Self| object.resource_version.parse::<u128>().ok();
        number(self).zip(number(other)).is_some_and(|(this, other)| this < other)
    }
}

/// Drops what no reconcile reads.
fn prune(kind: Kind, value: &mut Value) {
    let mut managers = value["metadata"]["managedFields"].as_array().into_iter().flatten();
    let must_restate = kind == Kind::Memcached && managers.any(|manager| manager["apiVersion"] == V1ALPHA1);
    if let Some(meta) = value["metadata"].as_object_mut().filter(|_| !must_restate) {
        meta.remove("managedFields");
    }
    if kind == Kind::Pod
        && let Some(spec) = value["spec"].as_object_mut()
    {
        spec.retain(|field, _| field == "nodeName" || field == "volumes");
        let volumes = spec.get_mut("volumes").and_then(Value::as_array_mut);
        volumes.into_iter().for_each(|volumes| volumes.retain(|volume| volume["persistentVolumeClaim"].is_object()));
    }
}

#[derive(Default)]
pub struct Cache(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    objects: BTreeMap<(Kind, Key), Arc<Object>>,
    deleted: VecDeque<(String, Option<u128>)>,
}

impl Cache {
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Option<Arc<Object>> {
        self.lock().objects.get(&(kind, key.clone())).cloned()
    }

    pub fn all(&self, kind: Kind) -> Vec<Arc<Object>> {
        let inner = self.lock();
        let range = inner.objects.range((kind, Key::global(""))..).take_while(|((of, _), _)| *of == kind);
        range.map(|(_, object)| object.clone()).collect()
    }

    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        self.all(kind).iter().map(|object| object.key.clone()).collect()
    }

    /// The objects whose names start with the key's name.
    pub fn with_prefix(&self, kind: Kind, prefix: &Key) -> Vec<Arc<Object>> {
        let matches = |key: &Key| key.namespace == prefix.namespace && key.name.starts_with(&prefix.name);
        let inner = self.lock();
        let range =
            inner.objects.range((kind, prefix.clone())..).take_while(|((of, key), _)| *of == kind && matches(key));
        range.map(|(_, object)| object.clone()).collect()
    }

    /// Keeps the answer to a call, unless the watch already knows better. An object without our labels is not
    /// watched, and so not kept.
    pub fn remember(&self, kind: Kind, value: Value) -> Arc<Object> {
        let object = Arc::new(Object::new(kind, value));
        let (mut inner, place) = (self.lock(), (kind, object.key.clone()));
        let version = object.resource_version.parse().ok();
        let deleted = inner.deleted.iter().any(|(uid, at)| *uid == object.uid && *at >= version);
        if object.root.is_some()
            && !deleted
            && inner.objects.get(&place).is_none_or(|known| !object.is_older_than(known))
        {
            inner.objects.insert(place, object.clone());
        }
        object
    }

    /// Keeps what a watch reported. Gives the version that it replaces, if any; `None` if it is no news.
    pub(super) fn observe(&self, kind: Kind, object: &Arc<Object>, listed: bool) -> Option<Option<Arc<Object>>> {
        let (mut inner, place) = (self.lock(), (kind, object.key.clone()));
        // A list is believed even if it goes back, as it does after a restore of etcd.
        let known = inner.objects.get(&place);
        if known.is_some_and(|known| {
            known.resource_version == object.resource_version || (!listed && object.is_older_than(known))
        }) {
            return None;
        }
        Some(inner.objects.insert(place, object.clone()))
    }

    pub(super) fn forget(&self, kind: Kind, object: &Object) {
        let (mut inner, place) = (self.lock(), (kind, object.key.clone()));
        // Losing its labels looks like a deletion too, and the repair may already be here.
        if inner.objects.get(&place).is_some_and(|known| known.uid == object.uid && !object.is_older_than(known)) {
            inner.objects.remove(&place);
        }
        if inner.deleted.len() == RECENT_DELETIONS {
            inner.deleted.pop_front();
        }
        inner.deleted.push_back((object.uid.clone(), object.resource_version.parse().ok()));
    }

    /// Removes what a full list did not have: a relist reports no deletions.
    pub(super) fn sweep(&self, kind: Kind, namespace: Option<&str>, listed: &BTreeSet<Key>) -> Vec<Arc<Object>> {
        let is_gone = |(of, key): &(Kind, Key), _: &mut _| {
            *of == kind && namespace.is_none_or(|namespace| namespace == key.namespace) && !listed.contains(key)
        };
        self.lock().objects.extract_if(.., is_gone).map(|(_, object)| object).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn service(uid: &str, version: u32) -> Value {
        let labels = json!({NAME_LABEL: "shop", KIND_LABEL: "RedisCluster"});
        json!({"metadata": {"namespace": "a", "name": "s", "uid": uid, "resourceVersion": version.to_string(), "labels": labels}})
    }

    fn version(cache: &Cache) -> Option<String> {
        cache.get(Kind::Service, &Key { namespace: "a".into(), name: "s".into() }).map(|it| it.resource_version.clone())
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        let cache = Cache::default();
        cache.remember(Kind::Service, service("new", 10));
        assert!(cache.observe(Kind::Service, &Object::new(Kind::Service, service("old", 8)).into(), false).is_none());
        cache.forget(Kind::Service, &Object::new(Kind::Service, service("old", 9)));
        assert_eq!(version(&cache).as_deref(), Some("10"));
    }

    #[test]
    fn a_late_answer_does_not_bring_back_a_deleted_object() {
        let cache = Cache::default();
        cache.forget(Kind::Service, &Object::new(Kind::Service, service("u", 11)));
        cache.remember(Kind::Service, service("u", 10));
        assert_eq!(version(&cache), None);
    }

    #[test]
    fn a_relist_finds_what_was_deleted_meanwhile() {
        let cache = Cache::default();
        cache.remember(Kind::Service, service("u", 10));
        assert!(cache.sweep(Kind::Service, Some("other"), &BTreeSet::new()).is_empty());
        assert_eq!(cache.sweep(Kind::Service, None, &BTreeSet::new()).len(), 1);
        assert_eq!(version(&cache), None);
    }
}
