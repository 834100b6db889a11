//! Container images, built without a daemon: one layer from a folder, kept as an OCI layout.

mod rootfs;
mod stock;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::rootfs::{Rootfs, shared_libraries};
pub(crate) use self::stock::{PAUSE, stock};
use crate::cache::write;
use crate::command::Run;
use crate::lab::read_json;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// How a container of the image starts.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Settings {
    pub entrypoint: &'static [&'static str],
    pub cmd: &'static [&'static str],
    pub env: &'static [&'static str],
    pub user: &'static str,
    pub working_dir: &'static str,
}

/// An image in a folder.
pub struct Image {
    layout: PathBuf,
}

impl Image {
    /// Writes an image into the folder `layout`. The same files and settings always give the same digest.
    pub fn pack(rootfs: &Rootfs, settings: &Settings, layout: &Path) -> Result<Self> {
        let image = Self { layout: layout.to_owned() };
        write(&layout.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?;

        // Not compressed: on one machine that would cost more time than it saves.
        let archive = layout.join("layer");
        Command::new("tar")
            .args(["--create", "--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner", "--file"])
            .arg(&archive)
            .arg("--directory")
            .arg(rootfs.dir())
            .arg(".")
            .read()?;
        let layer = image.add_blob("application/vnd.oci.image.layer.v1.tar", &archive)?;
        let config = json!({
            "architecture": architecture(),
            "os": "linux",
            "config": settings,
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        });
        let config = image.add_json("application/vnd.oci.image.config.v1+json", &config)?;
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]});
        let index = json!({"schemaVersion": 2, "manifests": [image.add_json(MANIFEST, &manifest)?]});
        write(&layout.join("index.json"), index.to_string())?;
        Ok(image)
    }

    /// A tag that changes exactly when the image does.
    pub fn content_tag(&self) -> Result<String> {
        let index: Value = read_json(&self.layout.join("index.json"))?;
        let digest = index["manifests"][0]["digest"].as_str().and_then(|digest| digest.strip_prefix("sha256:"));
        // With a prefix, so that YAML never reads the tag as a number.
        Ok(format!("sha-{}", digest.and_then(|hex| hex.get(..12)).context("the image has no digest")?))
    }

    /// Pushes the image with `crane`, a command that can reach the registry.
    pub fn push(&self, crane: &mut Command, reference: &str) -> Result<()> {
        crane.arg("push").arg(&self.layout).arg(reference).read().map(drop)
    }

    fn add_json(&self, media_type: &str, document: &Value) -> Result<Value> {
        let file = self.layout.join("document");
        write(&file, document.to_string())?;
        self.add_blob(media_type, &file)
    }

    /// Moves a file among the blobs, and returns its descriptor.
    fn add_blob(&self, media_type: &str, file: &Path) -> Result<Value> {
        // The tasks are built without optimisation, and would take many seconds to hash a layer themselves.
        let line = Command::new("sha256sum").arg(file).read()?;
        let digest = line.get(..64).context("sha256sum printed no digest")?;
        let size = fs::metadata(file)?.len();
        let blobs = self.layout.join("blobs/sha256");
        fs::create_dir_all(&blobs)?;
        fs::rename(file, blobs.join(digest))?;
        Ok(json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": size}))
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
        Image::pack(&rootfs, &Settings { user, ..Settings::default() }, layout.path()).unwrap().content_tag().unwrap()
    }

    #[test]
    fn the_tag_follows_files_and_settings_and_nothing_else() {
        assert_eq!(tag("jam", "1"), tag("jam", "1"));
        assert_ne!(tag("jam", "1"), tag("ham", "1"));
        assert_ne!(tag("jam", "1"), tag("jam", "2"));
    }
}
