//! The application's password, from the user's Secret.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use larder_api::redis::SecretKey;

use crate::{
    reconcile::{Pass, Problem, secret_entry},
    runtime::{Key, Kind, Result},
};

/// The engines take no longer argument from a client that has yet to authenticate.
const MAX_PASSWORD: usize = 16 * 1024;

/// Which Secret each cluster reads. Users' Secrets are not cached, so memory does not grow with them.
#[derive(Default)]
pub struct Passwords(Mutex<BTreeMap<Key, String>>);

impl Passwords {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Key, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn readers_of(&self, secret: &Key) -> Vec<Key> {
        let readers = self.lock();
        let in_namespace = readers.range(secret.sibling("")..).take_while(|(key, _)| key.namespace == secret.namespace);
        in_namespace.filter(|(_, name)| **name == secret.name).map(|(key, _)| key.clone()).collect()
    }

    pub async fn read(
        &self,
        pass: &Pass,
        SecretKey { name, key }: &SecretKey,
    ) -> Result<std::result::Result<Vec<u8>, Problem>> {
        self.lock().insert(pass.owner.key.clone(), name.clone());
        let secret = pass.context.api.get(Kind::Secret, &pass.owner.key.sibling(name)).await?;
        let fault = match secret.map(|secret| secret_entry(&secret, key)) {
            None => "does not exist".into(),
            Some(None) => format!("has no key {key}, or it is empty"),
            Some(Some(password)) if password.len() > MAX_PASSWORD => {
                format!("has more than {MAX_PASSWORD} bytes in its key {key}")
            }
            Some(Some(password)) => return Ok(Ok(password)),
        };
        Ok(Err(Problem::new(
            "PasswordUnavailable",
            format!("Secret {name}, named in spec.auth.passwordSecretRef, {fault}"),
        )))
    }

    pub fn forget(&self, key: &Key) {
        self.lock().remove(key);
    }
}
