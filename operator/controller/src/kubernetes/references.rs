//! Finds the resources whose spec refers to an object, so that they are reconciled when it changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::runtime::{Key, Kind};

type Names = BTreeSet<String>;

#[derive(Default)]
pub struct ReferenceIndex(Mutex<BTreeMap<(Key, Kind), Names>>);

impl ReferenceIndex {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<(Key, Kind), Names>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces the names that a resource refers to. Call it before reading those objects, so that no change is missed.
    pub fn set(&self, kind: Kind, key: &Key, names: impl IntoIterator<Item = String>) {
        let (referrer, names) = ((key.clone(), kind), Names::from_iter(names));
        let _ = if names.is_empty() { self.lock().remove(&referrer) } else { self.lock().insert(referrer, names) };
    }

    pub fn referrers(&self, object: &Key) -> Vec<(Key, Kind)> {
        let index = self.lock();
        let from = index.range((object.sibling(""), Kind::RedisCluster)..);
        let in_namespace = from.take_while(|((key, _), _)| key.namespace == object.namespace);
        in_namespace.filter(|(_, names)| names.contains(&object.name)).map(|(referrer, _)| referrer.clone()).collect()
    }
}
