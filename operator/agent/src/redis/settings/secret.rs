//! The cluster's system Secret, as the kubelet mounts it.

use std::path::{Path, PathBuf};

use anyhow::Context;
use larder_link::LinkCredentials;
use larder_protocol::{
    launch::{SECRET_DIR, secret},
    wire::Settings,
};

#[derive(Clone, PartialEq, Eq)]
pub struct MountedSecret {
    folder: Option<PathBuf>,
    certificate: String,
    key: String,
    pub operator_password: String,
    pub replication_password: String,
    pub settings: Settings,
}

/// The kubelet writes each version into a new folder, and then points this symlink at it.
fn current_folder() -> Option<PathBuf> {
    Path::new(SECRET_DIR).join("..data").read_link().ok()
}

impl MountedSecret {
    pub fn read() -> anyhow::Result<Self> {
        // Read the symlink first, so that files which change during this call are read again later.
        let folder = current_folder();
        let file = |name| {
            let path = Path::new(SECRET_DIR).join(name);
            std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let settings: Settings = serde_json::from_str(&file(secret::SETTINGS)?).context("cannot parse the settings")?;
        anyhow::ensure!(settings.is_valid(), "the settings in the system Secret are incomplete");
        Ok(Self {
            folder,
            certificate: file(secret::CERTIFICATE)?,
            key: file(secret::KEY)?,
            operator_password: file(secret::OPERATOR_PASSWORD)?,
            replication_password: file(secret::REPLICATION_PASSWORD)?,
            settings,
        })
    }

    /// The mounted Secret, if it has changed and can be read.
    pub fn read_if_changed(&self) -> Option<Self> {
        if self.folder.is_some() && self.folder == current_folder() {
            return None;
        }
        Self::read().ok().filter(|new| new != self)
    }

    pub fn credentials(&self) -> anyhow::Result<LinkCredentials> {
        Ok(LinkCredentials::from_pem(self.certificate.as_bytes(), self.key.as_bytes())?)
    }
}
