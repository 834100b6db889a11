//! The operator's copy of the watched objects. The results of its own writes are stored too, so a reconcile sees what
//! the one before it wrote even if the watch lags.

use std::{
    borrow::Borrow,
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use super::{
    any_object::AnyObject,
    kind::{Key, Kind},
    object::Object,
};

/// A write can return after the watch has reported the object's deletion. This many deletions are remembered.
const RECENT_DELETIONS: usize = 1024;

#[derive(Default)]
pub struct Store(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    objects: BTreeMap<Kind, BTreeSet<ByKey>>,
    deleted: VecDeque<(String, Option<u128>)>,
}

impl Inner {
    #[expect(clippy::mutable_key_type, reason = "the order depends only on the key, which never changes")]
    fn of(&mut self, kind: Kind) -> &mut BTreeSet<ByKey> {
        self.objects.entry(kind).or_default()
    }
}

/// An object that is ordered by its key. A set of these needs no second copy of each key, as a map would.
struct ByKey(Arc<Object>);

impl Deref for ByKey {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

impl Borrow<Key> for ByKey {
    fn borrow(&self) -> &Key {
        &self.key
    }
}

impl Ord for ByKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

impl PartialOrd for ByKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for ByKey {}

impl Store {
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, kind: Kind, key: &Key) -> Option<Arc<Object>> {
        self.lock().of(kind).get(key).map(|object| object.0.clone())
    }

    pub fn all(&self, kind: Kind) -> Vec<Arc<Object>> {
        self.lock().of(kind).iter().map(|object| object.0.clone()).collect()
    }

    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        self.lock().of(kind).iter().map(|object| object.key.clone()).collect()
    }

    /// The objects whose names start with the key's name.
    pub fn with_prefix(&self, kind: Kind, prefix: &Key) -> Vec<Arc<Object>> {
        let matches = |it: &&ByKey| it.key.namespace == prefix.namespace && it.key.name.starts_with(&prefix.name);
        self.lock().of(kind).range::<Key, _>(prefix..).take_while(matches).map(|object| object.0.clone()).collect()
    }

    /// Stores the response to a call, unless the watch has delivered something newer. An object without Larder's
    /// labels is not watched, and so not stored.
    pub fn record_response(&self, kind: Kind, response: AnyObject) -> Arc<Object> {
        let object = Arc::new(Object::new(kind, response));
        let (mut inner, version) = (self.lock(), object.resource_version.parse().ok());
        let deleted = inner.deleted.iter().any(|(uid, at)| *uid == object.uid && *at >= version);
        if object.root.is_some()
            && !deleted
            && inner.of(kind).get(&object.key).is_none_or(|known| !object.is_older_than(known))
        {
            inner.of(kind).replace(ByKey(object.clone()));
        }
        object
    }

    /// Stores what a watch delivered, and returns the version that it replaces, if any. Returns `None` if the store
    /// has this version or a later one.
    pub(super) fn record_event(&self, kind: Kind, object: &Arc<Object>, listed: bool) -> Option<Option<Arc<Object>>> {
        let mut inner = self.lock();
        // A list is accepted even if its versions are older, as they are after a restore of etcd.
        if inner.of(kind).get(&object.key).is_some_and(|known| {
            known.resource_version == object.resource_version || (!listed && object.is_older_than(known))
        }) {
            return None;
        }
        Some(inner.of(kind).replace(ByKey(object.clone())).map(|replaced| replaced.0))
    }

    pub(super) fn record_deletion(&self, kind: Kind, object: &Object) {
        let mut inner = self.lock();
        // An object that loses its labels is reported as deleted too, and its repaired version may be stored already.
        if inner.of(kind).get(&object.key).is_some_and(|it| it.uid == object.uid && !object.is_older_than(it)) {
            inner.of(kind).remove(&object.key);
        }
        if inner.deleted.len() == RECENT_DELETIONS {
            inner.deleted.pop_front();
        }
        inner.deleted.push_back((object.uid.clone(), object.resource_version.parse().ok()));
    }

    /// Removes the objects that a full list did not have, since a relist reports no deletions.
    pub(super) fn remove_unlisted(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        listed: &BTreeSet<Key>,
    ) -> Vec<Arc<Object>> {
        let is_gone =
            |it: &ByKey| namespace.is_none_or(|namespace| namespace == it.key.namespace) && !listed.contains(&it.key);
        self.lock().of(kind).extract_if(.., is_gone).map(|object| object.0).collect()
    }
}

#[cfg(test)]
mod tests {
    use larder_api::names::{KIND_LABEL, NAME_LABEL};
    use serde_json::json;

    use super::*;

    fn service(uid: &str, version: u32) -> AnyObject {
        let labels = json!({NAME_LABEL: "shop", KIND_LABEL: "RedisCluster"});
        AnyObject::of(
            &json!({"metadata": {"namespace": "a", "name": "s", "uid": uid, "resourceVersion": version.to_string(), "labels": labels}}),
        )
    }

    fn version(store: &Store) -> Option<String> {
        store.get(Kind::Service, &Key { namespace: "a".into(), name: "s".into() }).map(|it| it.resource_version.clone())
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        let store = Store::default();
        store.record_response(Kind::Service, service("new", 10));
        assert!(
            store.record_event(Kind::Service, &Object::new(Kind::Service, service("old", 8)).into(), false).is_none()
        );
        store.record_deletion(Kind::Service, &Object::new(Kind::Service, service("old", 9)));
        assert_eq!(version(&store).as_deref(), Some("10"));
    }

    #[test]
    fn a_late_answer_does_not_bring_back_a_deleted_object() {
        let store = Store::default();
        store.record_deletion(Kind::Service, &Object::new(Kind::Service, service("u", 11)));
        store.record_response(Kind::Service, service("u", 10));
        assert_eq!(version(&store), None);
    }

    #[test]
    fn a_relist_finds_what_was_deleted_meanwhile() {
        let store = Store::default();
        store.record_response(Kind::Service, service("u", 10));
        assert!(store.remove_unlisted(Kind::Service, Some("other"), &BTreeSet::new()).is_empty());
        assert_eq!(store.remove_unlisted(Kind::Service, None, &BTreeSet::new()).len(), 1);
        assert_eq!(version(&store), None);
    }
}
