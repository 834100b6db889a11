//! Stores each watch event, and tells the listener which resource it concerns. Events that only repeat the operator's
//! own writes are filtered out.

use std::{collections::BTreeSet, sync::Arc};

use larder_telemetry::event;

use super::{
    cause::{EventType, WatchEvent},
    kind::{Key, Kind},
    object::Object,
    store::Store,
};
use crate::observability::Metrics;

pub enum Notification<'a> {
    /// A Larder resource changed, or an object that carries its labels.
    Related { root: (Kind, Key), event: WatchEvent, old: Option<&'a Object>, new: &'a Object },
    /// Some Secret changed or, with `listed`, may have. Only its metadata is watched, and nothing is kept.
    AnySecret { secret: Key, event: WatchEvent, listed: bool },
}

#[derive(Clone)]
pub struct Dispatcher {
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub listener: Arc<dyn Fn(Notification) + Send + Sync>,
}

impl Dispatcher {
    pub(super) fn apply(&self, kind: Kind, new: Object, listed: bool) {
        let new = Arc::new(new);
        match self.store.record_event(kind, &new, listed) {
            None if listed => {}
            None => self.filter(kind, &new),
            Some(Some(old)) if old.uid == new.uid => {
                let event = WatchEvent::new(EventType::Modified, kind, Some(&old), &new);
                if event.status_only && old.has_pending_status_of(&new) {
                    self.filter(kind, &new);
                } else {
                    self.notify(event, Some(&old), &new);
                }
            }
            Some(replaced) => {
                replaced.inspect(|old| self.delete(kind, old));
                self.notify(WatchEvent::new(EventType::Added, kind, None, &new), None, &new);
            }
        }
    }

    pub(super) fn delete(&self, kind: Kind, object: &Object) {
        self.notify(WatchEvent::new(EventType::Deleted, kind, None, object), None, object);
    }

    fn notify(&self, event: WatchEvent, old: Option<&Object>, new: &Object) {
        self.metrics.watched(event.kind, "queued");
        for root in old.into_iter().chain([new]).filter_map(Object::root_key).collect::<BTreeSet<_>>() {
            (self.listener)(Notification::Related { root, event: event.clone(), old, new });
        }
    }

    /// For a version that a reconcile has written or read already.
    fn filter(&self, kind: Kind, object: &Object) {
        self.metrics.watched(kind, "filtered");
        tracing::debug!(
            event = event::FILTERED,
            %kind,
            namespace = object.key.namespace,
            name = object.key.name,
            resource_version = object.resource_version,
            "the operator knows this version already"
        );
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use serde_json::{Value, json};

    use super::*;
    use crate::runtime::AnyObject;

    /// Whether the listener hears of a version that has the operator's pending status, and this change besides.
    fn notifies(change: Option<(&str, &str, Value)>) -> bool {
        let passed = Arc::new(AtomicBool::new(false));
        let flag = passed.clone();
        let listener = Arc::new(move |_: Notification| flag.store(true, Ordering::Relaxed));
        let dispatcher = Dispatcher { store: Arc::default(), metrics: Arc::default(), listener };
        let mut root = json!({"metadata": {"name": "a", "uid": "u", "resourceVersion": "1"}, "spec": {"replicas": 1}});
        dispatcher
            .store
            .record_response(Kind::Memcached, AnyObject::of(&root))
            .set_pending_status(Some(json!({"phase": "Ready"})));
        (root["metadata"]["resourceVersion"], root["status"]) = (json!("2"), json!({"phase": "Ready"}));
        if let Some((part, field, value)) = change {
            root[part][field] = value;
        }
        dispatcher.apply(Kind::Memcached, Object::new(Kind::Memcached, AnyObject::of(&root)), false);
        passed.load(Ordering::Relaxed)
    }

    #[test]
    fn only_the_operators_own_status_is_filtered() {
        assert!(!notifies(None));
        for change in [
            ("spec", "replicas", json!(2)),
            ("metadata", "deletionTimestamp", json!("2026-01-01T00:00:00Z")),
            ("metadata", "finalizers", json!(["a"])),
            ("metadata", "uid", json!("another")),
            ("status", "phase", json!("Failed")),
        ] {
            assert!(notifies(Some(change.clone())), "{change:?}");
        }
    }
}
