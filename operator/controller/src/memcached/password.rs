//! A Memcached's password, and how its system Secret stores it. No I/O.

use std::collections::BTreeMap;

use larder_api::{
    auth::{DEFAULT_USER, SecretKeyRef},
    memcached::MemcachedAuth,
};
use larder_protocol::launch::secret::AUTH_FILE;

use crate::kubernetes::{Reason, SecretData, hash};

const GENERATED: &str = "generated-password";
/// Memcached reads at most 256 bytes of a line.
const MAX_BYTES: usize = 200;

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone)]
pub struct Password {
    pub current: String,
    /// Used while the spec names no Secret. It also salts each hash of the current password.
    pub generated: String,
}

impl Password {
    pub fn generated(generated: String) -> Self {
        Self { current: generated.clone(), generated }
    }

    pub fn in_system_secret(secret: &SecretData) -> Option<Self> {
        let current = secret.text(AUTH_FILE)?.trim_end().split_once(':')?.1.into();
        Some(Self { current, generated: secret.text(GENERATED)? })
    }

    /// The password that `auth` asks for.
    pub fn following(&self, auth: &MemcachedAuth, secrets: &BTreeMap<String, SecretData>) -> Result<Self, Reason> {
        let Some(SecretKeyRef { name, key }) = &auth.password_secret_ref else {
            return Ok(Self::generated(self.generated.clone()));
        };
        // The text protocol cannot send a space or a newline in a password, so one at the end cannot be meant.
        let fault = match secrets.get(name).map(|secret| secret.text(key).unwrap_or_default().trim().to_owned()) {
            None => "does not exist".into(),
            Some(text) if text.is_empty() => format!("has no key {key}, or it is empty"),
            Some(text) if text.len() > MAX_BYTES || !text.bytes().all(|byte| byte.is_ascii_graphic()) => {
                format!("must have at most {MAX_BYTES} ASCII characters in its key {key}, and no space")
            }
            Some(current) => return Ok(Self { current, generated: self.generated.clone() }),
        };
        Err(Reason::new("PasswordUnavailable", format!("Secret {name}, named in spec.auth.passwordSecretRef, {fault}")))
    }

    pub fn entries(&self) -> [(&'static str, String); 2] {
        [(AUTH_FILE, format!("{DEFAULT_USER}:{}\n", self.current)), (GENERATED, self.generated.clone())]
    }

    pub fn revision(&self) -> String {
        hash(&(&self.generated, &self.current))
    }
}
