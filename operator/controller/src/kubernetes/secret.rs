//! The entries of a Secret.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::Secret};

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, Default)]
pub struct SecretData {
    entries: BTreeMap<String, ByteString>,
    pub resource_version: Option<String>,
}

impl From<Secret> for SecretData {
    fn from(secret: Secret) -> Self {
        Self { entries: secret.data.unwrap_or_default(), resource_version: secret.metadata.resource_version }
    }
}

impl<'a> FromIterator<(&'a str, &'a [u8])> for SecretData {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a [u8])>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|(key, bytes)| (key.into(), ByteString(bytes.into())));
        Self { entries: entries.collect(), resource_version: None }
    }
}

impl SecretData {
    /// An empty entry counts as missing.
    pub fn bytes(&self, key: &str) -> Option<Vec<u8>> {
        self.entries.get(key).map(|bytes| bytes.0.clone()).filter(|bytes| !bytes.is_empty())
    }

    pub fn text(&self, key: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.bytes(key)?).into_owned())
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.entries.keys()
    }

    pub fn into_secret(self, secret_type: &str) -> Secret {
        Secret { type_: Some(secret_type.into()), data: Some(self.entries), ..Secret::default() }
    }
}
