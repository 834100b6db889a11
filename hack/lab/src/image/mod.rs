//! Container images, built without a daemon: one layer from a folder, kept as an OCI layout.

mod layout;
mod preloaded;
mod rootfs;

use std::env;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

pub use self::layout::{Image, sha256};
pub(crate) use self::preloaded::{PAUSE, preloaded};
pub use self::rootfs::{Rootfs, shared_libraries};

/// How a container of the image starts.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ImageConfig {
    pub entrypoint: &'static [&'static str],
    pub cmd: &'static [&'static str],
    pub env: &'static [&'static str],
    pub user: &'static str,
    pub working_dir: &'static str,
}

impl Image {
    /// An image of one layer for this machine. It is not compressed, which here would cost more time than it saves.
    pub fn pack(rootfs: &Rootfs, settings: &ImageConfig, layout: &Path) -> Result<Self> {
        let (image, config) =
            (Self::open(layout), json!({"architecture": architecture(), "os": "linux", "config": settings}));
        image.finish(&image.add_manifest(config, Vec::new(), &image.add_layer(rootfs, false)?)?)?;
        Ok(image)
    }
}

fn architecture() -> &'static str {
    match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tag(contents: &str, user: &'static str) -> String {
        let (rootfs, layout) = (Rootfs::new().unwrap(), tempfile::tempdir().unwrap());
        rootfs.write("/etc/motd", contents).unwrap();
        Image::pack(&rootfs, &ImageConfig { user, ..ImageConfig::default() }, layout.path())
            .unwrap()
            .content_tag()
            .unwrap()
    }

    #[test]
    fn the_tag_follows_files_and_settings_and_nothing_else() {
        assert_eq!(tag("jam", "1"), tag("jam", "1"));
        assert_ne!(tag("jam", "1"), tag("ham", "1"));
        assert_ne!(tag("jam", "1"), tag("jam", "2"));
    }
}
