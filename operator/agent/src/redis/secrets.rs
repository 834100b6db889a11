//! The cluster's system Secret, as the kubelet mounts it.

use std::path::Path;

use anyhow::Context;
use larder_link::Credentials;
use larder_protocol::{
    launch::{SECRET_DIR, secret},
    wire::Settings,
};

#[derive(Clone, PartialEq, Eq)]
pub struct Secrets {
    certificate: String,
    key: String,
    pub operator_password: String,
    pub replication_password: String,
    pub settings: Settings,
}

impl Secrets {
    pub fn read() -> anyhow::Result<Self> {
        let file = |name| {
            let path = Path::new(SECRET_DIR).join(name);
            std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let settings: Settings = serde_json::from_str(&file(secret::SETTINGS)?).context("cannot parse the settings")?;
        anyhow::ensure!(settings.is_sound(), "the settings in the system Secret are incomplete");
        Ok(Self {
            certificate: file(secret::CERTIFICATE)?,
            key: file(secret::KEY)?,
            operator_password: file(secret::OPERATOR_PASSWORD)?,
            replication_password: file(secret::REPLICATION_PASSWORD)?,
            settings,
        })
    }

    pub fn credentials(&self) -> anyhow::Result<Credentials> {
        Ok(Credentials::from_pem(self.certificate.as_bytes(), self.key.as_bytes())?)
    }
}
