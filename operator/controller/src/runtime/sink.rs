//! Says which resource each watch event concerns, and leaves out the echoes of the operator's own writes.

use std::{collections::BTreeSet, sync::Arc};

use larder_telemetry::event;

use super::{Action, Cache, Key, Kind, Metrics, Object, Watched};

pub enum Change<'a> {
    /// A resource changed, or an object that carries its labels.
    Family { root: (Kind, Key), event: Watched, old: Option<&'a Object>, new: &'a Object },
    /// Some Secret changed or, with `listed`, may have. Only its metadata is watched, and nothing is kept.
    AnySecret { secret: Key, event: Watched, listed: bool },
}

/// Where watch events go.
#[derive(Clone)]
pub struct Sink {
    pub cache: Arc<Cache>,
    pub metrics: Arc<Metrics>,
    pub listener: Arc<dyn Fn(Change) + Send + Sync>,
}

impl Sink {
    pub(super) fn apply(&self, kind: Kind, new: Object, listed: bool) {
        let new = Arc::new(new);
        match self.cache.observe(kind, &new, listed) {
            None if listed => {}
            None => self.filter(kind, &new),
            Some(Some(old)) if old.uid == new.uid => {
                let event = Watched::new(Action::Modified, kind, Some(&old), &new);
                if event.status_only && old.expects_status_of(&new) {
                    self.filter(kind, &new);
                } else {
                    self.pass_on(event, Some(&old), &new);
                }
            }
            Some(replaced) => {
                replaced.inspect(|old| self.delete(kind, old));
                self.pass_on(Watched::new(Action::Added, kind, None, &new), None, &new);
            }
        }
    }

    pub(super) fn delete(&self, kind: Kind, object: &Object) {
        self.pass_on(Watched::new(Action::Deleted, kind, None, object), None, object);
    }

    fn pass_on(&self, event: Watched, old: Option<&Object>, new: &Object) {
        self.metrics.watched(event.kind, "queued");
        for root in old.into_iter().chain([new]).filter_map(|object| object.root.clone()).collect::<BTreeSet<_>>() {
            (self.listener)(Change::Family { root, event: event.clone(), old, new });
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
    use crate::reconcile::merge::merge;

    /// Whether the version after one whose status is being written, which also has this change, is passed on.
    fn is_passed_on(change: Value) -> bool {
        let passed = Arc::new(AtomicBool::new(false));
        let flag = passed.clone();
        let listener = Arc::new(move |_: Change| flag.store(true, Ordering::Relaxed));
        let sink = Sink { cache: Arc::default(), metrics: Arc::default(), listener };
        let mut root = json!({"metadata": {"name": "a", "uid": "u", "resourceVersion": "1"}, "spec": {"replicas": 1}});
        sink.cache.remember(Kind::Memcached, root.clone()).expect_status(Some(json!({"phase": "Ready"})));
        merge(&mut root, &json!({"metadata": {"resourceVersion": "2"}, "status": {"phase": "Ready"}}));
        merge(&mut root, &change);
        sink.apply(Kind::Memcached, Object::new(Kind::Memcached, root), false);
        passed.load(Ordering::Relaxed)
    }

    #[test]
    fn only_the_operators_own_status_is_filtered() {
        assert!(!is_passed_on(json!({})));
        for change in [
            json!({"spec": {"replicas": 2}}),
            json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
            json!({"metadata": {"finalizers": ["a"]}}),
            json!({"metadata": {"uid": "another"}}),
            json!({"status": {"phase": "Failed"}}),
        ] {
            assert!(is_passed_on(change.clone()), "{change}");
        }
    }
}
