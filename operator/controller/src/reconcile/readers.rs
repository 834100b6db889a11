//! Which resources read each of the users' Secrets. Those are not cached, so memory does not grow with them.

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
    pub fn set(&self, kind: Kind, key: &Key, secrets: impl IntoIterator<Item = String>) {
        let (reader, secrets) = ((key.clone(), kind), Names::from_iter(secrets));
        let _ = if secrets.is_empty() { self.lock().remove(&reader) } else { self.lock().insert(reader, secrets) };
    }

    pub fn of(&self, secret: &Key) -> Vec<(Key, Kind)> {
        let readers = self.lock();
        let from = readers.range((secret.sibling(""), Kind::RedisCluster)..);
        let in_namespace = from.take_while(|((key, _), _)| key.namespace == secret.namespace);
        in_namespace.filter(|(_, names)| names.contains(&secret.name)).map(|(reader, _)| reader.clone()).collect()
    }
}
