//! The contents of the system Secret. Pods mount it, so they can start while the operator is down.

use std::{collections::BTreeMap, sync::Arc};

use larder_protocol::{launch::secret::SETTINGS, wire::Settings};
use serde_json::json;

use super::{identity::Identity, password_rotation::Keyring, ports::Ports};
use crate::{kubernetes::SecretData, tls::Certificate};

/// The password of the user `default`, in the system Secret and in the connection Secret.
pub const PASSWORD: &str = "password";
const KEYRING: &str = "keyring.json";

/// The credentials that a cluster should have.
pub struct Credentials {
    pub identity: Arc<Identity>,
    /// The password of the user `default`.
    pub password: Vec<u8>,
    /// Those of the further users, as far as they can be read.
    pub user_passwords: BTreeMap<String, Vec<u8>>,
    pub keyring: Keyring,
    pub ports: Ports,
    /// Present while the TLS port is open.
    pub certificate: Option<Certificate>,
}

impl Credentials {
    pub fn to_system_secret(&self, settings: &Settings) -> SecretData {
        let (settings, keyring) = (json!(settings).to_string(), json!(self.keyring).to_string());
        let entries = [(SETTINGS, settings.as_bytes()), (PASSWORD, &self.password), (KEYRING, keyring.as_bytes())];
        let of_tls = self.certificate.iter().flat_map(Certificate::for_pods);
        entries.into_iter().chain(self.identity.entries()).chain(of_tls).collect()
    }
}

/// The system Secret as it is stored. A part is absent if someone has removed or damaged it.
#[derive(Clone)]
pub struct SystemSecret {
    pub settings: Option<Settings>,
    pub password: Option<Vec<u8>>,
    pub keyring: Option<Keyring>,
    pub certificate: Option<Certificate>,
}

impl SystemSecret {
    pub fn new(data: &SecretData) -> Self {
        Self {
            settings: data.bytes(SETTINGS).and_then(|bytes| serde_json::from_slice(&bytes).ok()),
            password: data.bytes(PASSWORD),
            keyring: data.bytes(KEYRING).and_then(|bytes| serde_json::from_slice(&bytes).ok()),
            certificate: Certificate::in_system_secret(data),
        }
    }
}
