//! The credentials that are unique to a cluster, made once and kept in its system Secret.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use larder_link::{Credentials, SERVER_NAME};
use larder_protocol::{launch::secret, wire::Settings};
use serde_json::Value;

use crate::{
    reconcile::{Pass, secret_entry},
    runtime::{Error, Key, Result, random_hex},
};

/// The application's password, for as long as the spec names none.
pub const GENERATED_PASSWORD: &str = "generated-password";

pub struct Identity {
    owner: String,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    pub operator_password: Vec<u8>,
    pub replication_password: Vec<u8>,
    pub generated_password: Vec<u8>,
    pub credentials: Credentials,
}

impl Identity {
    /// `password` is the one that applications already have, if the system Secret was lost.
    pub fn generate(owner: &str, password: Option<Vec<u8>>) -> Result<Self> {
        let failed =
            |error: &dyn std::error::Error| Error::Internal(format!("cannot make the agents' certificate: {error}"));
        // It does not expire: it is trusted by this one cluster alone, whose availability must not depend on a renewal.
        let made = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()]).map_err(|error| failed(&error))?;
        let (certificate, key) = (made.cert.pem().into_bytes(), made.signing_key.serialize_pem().into_bytes());
        Ok(Self {
            owner: owner.into(),
            credentials: Credentials::from_pem(&certificate, &key).map_err(|error| failed(&error))?,
            certificate,
            key,
            operator_password: random_hex::<24>()?.into(),
            replication_password: random_hex::<24>()?.into(),
            generated_password: password.unwrap_or(random_hex::<16>()?.into()),
        })
    }

    fn read(owner: &str, stored: &Value) -> Option<Self> {
        let entry = |key| secret_entry(stored, key);
        let (certificate, key) = (entry(secret::CERTIFICATE)?, entry(secret::KEY)?);
        Some(Self {
            owner: owner.into(),
            credentials: Credentials::from_pem(&certificate, &key).ok()?,
            certificate,
            key,
            operator_password: entry(secret::OPERATOR_PASSWORD)?,
            replication_password: entry(secret::REPLICATION_PASSWORD)?,
            generated_password: entry(GENERATED_PASSWORD)?,
        })
    }
}

/// Each cluster's identity as it was first seen stored, so that a Secret which is edited or deleted gets it back.
/// If both are lost, a new one is made, and the agents take it from their mounted files.
#[derive(Default)]
pub struct Identities(Mutex<HashMap<Key, Arc<Identity>>>);

impl Identities {
    fn lock(&self) -> MutexGuard<'_, HashMap<Key, Arc<Identity>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn known(&self, pass: &Pass) -> Option<Arc<Identity>> {
        self.lock().get(&pass.owner.key).filter(|known| known.owner == pass.owner.uid).cloned()
    }

    /// The identity, and the settings in this system Secret.
    pub fn stored(&self, pass: &Pass, stored: &Value) -> Option<(Arc<Identity>, Settings)> {
        let identity = self.known(pass).or_else(|| Identity::read(&pass.owner.uid, stored).map(Arc::new))?;
        self.lock().insert(pass.owner.key.clone(), identity.clone());
        Some((identity, serde_json::from_slice(&secret_entry(stored, secret::SETTINGS)?).ok()?))
    }

    pub fn forget(&self, key: &Key) {
        self.lock().remove(key);
    }
}
