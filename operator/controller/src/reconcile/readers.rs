//! Which resources read each object that their spec names.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::runtime::{Key, Kind};

type Names = BTreeSet<String>;

#[derive(Default)]
pub struct Readers(Mutex<BTreeMap<(Key, Kind), Names>>);

impl Readers {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<(Key, Kind), Names>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// To be called before they are read, so that no change is missed.
    pub fn set(&self, kind: Kind, key: &Key, names: impl IntoIterator<Item = String>) {
        let (reader, names) = ((key.clone(), kind), Names::from_iter(names));
        let _ = if names.is_empty() { self.lock().remove(&reader) } else { self.lock().insert(reader, names) };
    }

    pub fn of(&self, object: &Key) -> Vec<(Key, Kind)> {
        let readers = self.lock();
        let from = readers.range((object.sibling(""), Kind::RedisCluster)..);
        let in_namespace = from.take_while(|((key, _), _)| key.namespace == object.namespace);
        in_namespace.filter(|(_, names)| names.contains(&object.name)).map(|(reader, _)| reader.clone()).collect()
    }
}
