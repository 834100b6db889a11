//! The credentials that are generated once for each cluster, and then never change.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use larder_link::SERVER_NAME;
use larder_protocol::launch::secret;

use crate::{
    kubernetes::{Owner, SecretData},
    runtime::{Error, Key, Result, random_hex},
};

const GENERATED_PASSWORD: &str = "generated-password";

pub struct Identity {
    /// The certificate that the operator and the agents all present to each other, and its key.
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    /// The same two, parsed.
    pub link: larder_link::LinkCredentials,
    pub operator_password: Vec<u8>,
    pub replication_password: Vec<u8>,
    /// The password of the user `default`, for as long as the spec names no Secret for it.
    pub generated_password: Vec<u8>,
}

impl Identity {
    /// `password` is the one that applications already use, if the system Secret was lost.
    pub fn generate(password: Option<Vec<u8>>) -> Result<Self> {
        let failed =
            |error: &dyn std::error::Error| Error::Internal(format!("cannot make the agents' certificate: {error}"));
        // It never expires. Only this cluster trusts it, and the cluster's availability must not depend on a renewal.
        let made = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()]).map_err(|error| failed(&error))?;
        let (certificate, key) = (made.cert.pem().into_bytes(), made.signing_key.serialize_pem().into_bytes());
        Ok(Self {
            link: larder_link::LinkCredentials::from_pem(&certificate, &key).map_err(|error| failed(&error))?,
            certificate,
            key,
            operator_password: random_hex::<24>()?.into(),
            replication_password: random_hex::<24>()?.into(),
            generated_password: password.unwrap_or(random_hex::<16>()?.into()),
        })
    }

    pub fn in_system_secret(stored: &SecretData) -> Option<Self> {
        let (certificate, key) = (stored.bytes(secret::CERTIFICATE)?, stored.bytes(secret::KEY)?);
        Some(Self {
            link: larder_link::LinkCredentials::from_pem(&certificate, &key).ok()?,
            certificate,
            key,
            operator_password: stored.bytes(secret::OPERATOR_PASSWORD)?,
            replication_password: stored.bytes(secret::REPLICATION_PASSWORD)?,
            generated_password: stored.bytes(GENERATED_PASSWORD)?,
        })
    }

    pub(super) fn entries(&self) -> [(&str, &[u8]); 5] {
        [
            (secret::CERTIFICATE, &self.certificate),
            (secret::KEY, &self.key),
            (secret::OPERATOR_PASSWORD, &self.operator_password),
            (secret::REPLICATION_PASSWORD, &self.replication_password),
            (GENERATED_PASSWORD, &self.generated_password),
        ]
    }
}

/// Remembers each cluster's identity, so that it can be put back into a system Secret that is edited or deleted. If the
/// operator restarts while the Secret is gone, a new identity is generated, and the agents read it from their mounted
/// files.
#[derive(Default)]
pub struct Identities(Mutex<HashMap<Key, (String, Arc<Identity>)>>);

impl Identities {
    /// Each identity comes with the UID of its cluster.
    fn lock(&self) -> MutexGuard<'_, HashMap<Key, (String, Arc<Identity>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, owner: &Owner) -> Option<Arc<Identity>> {
        self.lock().get(&owner.key).filter(|(uid, _)| *uid == owner.uid).map(|(_, identity)| identity.clone())
    }

    /// Only for an identity that is in the system Secret, or has been.
    pub fn remember(&self, owner: &Owner, identity: &Arc<Identity>) {
        // The open links hold on to the first copy, so a new one would double the memory.
        if self.get(owner).is_none_or(|known| known.entries() != identity.entries()) {
            self.lock().insert(owner.key.clone(), (owner.uid.clone(), identity.clone()));
        }
    }

    pub fn forget(&self, key: &Key) {
        self.lock().remove(key);
    }
}
