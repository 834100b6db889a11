//! An OCI layout: a folder of blobs, and an index.json that names the one that is the image.
//!
//! docs/development.md says why this does not use the oci-spec crate.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Rootfs;
use crate::cache::write;
use crate::command::Run;
use crate::lab::read_json;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";

/// An image in a folder. The `add_` methods return OCI descriptors. The same contents always give the same digests.
pub struct Image {
    layout: PathBuf,
}

pub struct Layer {
    descriptor: Value,
    /// The digest before compression.
    diff_id: String,
}

/// A file's SHA-256, in hex. It calls `sha256sum`, since unoptimised Rust would take many seconds to hash a layer.
pub fn sha256(file: &Path) -> Result<String> {
    let contents = fs::File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    let line = String::from_utf8(Command::new("sha256sum").stdin(contents).output()?.stdout)?;
    Ok(line.get(..64).context("sha256sum printed no digest")?.to_owned())
}

impl Image {
    pub fn open(layout: &Path) -> Self {
        Self { layout: layout.to_owned() }
    }

    pub fn add_layer(&self, rootfs: &Rootfs, compress: bool) -> Result<Layer> {
        let archive = tempfile::NamedTempFile::new()?;
        rootfs.archive(archive.path(), false)?;
        let diff_id = format!("sha256:{}", sha256(archive.path())?);
        if compress {
            rootfs.archive(archive.path(), true)?;
        }
        let media_type = if compress { format!("{LAYER}+gzip") } else { LAYER.into() };
        Ok(Layer { descriptor: self.add_file(&media_type, archive.path())?, diff_id })
    }

    /// Adds one platform's image: `layer` on top of the layers `below`, whose diff IDs `config` already lists.
    pub fn add_manifest(&self, mut config: Value, mut below: Vec<Value>, layer: &Layer) -> Result<Value> {
        let mut diff_ids = config["rootfs"]["diff_ids"].as_array().cloned().unwrap_or_default();
        diff_ids.push(json!(layer.diff_id));
        config["rootfs"] = json!({"type": "layers", "diff_ids": diff_ids});
        // A history must have an entry for each layer, so the base image's is dropped.
        config.as_object_mut().map(|fields| fields.remove("history"));
        below.push(layer.descriptor.clone());
        let mut manifest =
            self.add_artifact(&self.add_json("application/vnd.oci.image.config.v1+json", &config)?, &below)?;
        manifest["platform"] = json!({"architecture": config["architecture"], "os": config["os"]});
        Ok(manifest)
    }

    pub fn add_artifact(&self, config: &Value, layers: &[Value]) -> Result<Value> {
        self.add_json(MANIFEST, &json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers}))
    }

    pub fn add_json(&self, media_type: &str, document: &Value) -> Result<Value> {
        let (file, mut sorted) = (tempfile::NamedTempFile::new()?, document.clone());
        sorted.sort_all_objects();
        write(file.path(), sorted.to_string())?;
        self.add_file(media_type, file.path())
    }

    pub fn add_file(&self, media_type: &str, file: &Path) -> Result<Value> {
        let (digest, blobs) = (sha256(file)?, self.layout.join("blobs/sha256"));
        fs::create_dir_all(&blobs)?;
        let size = fs::copy(file, blobs.join(&digest))?;
        Ok(json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": size}))
    }

    pub fn finish(&self, top: &Value) -> Result<()> {
        write(&self.layout.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
        write(&self.layout.join("index.json"), json!({"schemaVersion": 2, "manifests": [top]}).to_string())
    }

    pub fn finish_as_index(&self, manifests: &[Value], annotations: &Value) -> Result<()> {
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests, "annotations": annotations});
        self.finish(&self.add_json(INDEX, &index)?)
    }

    /// The config and the layers of each Linux platform of an image that was pulled.
    pub fn platforms(&self) -> Result<Vec<(Value, Vec<Value>)>> {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let top = self.read(&self.top()?)?;
        let manifests: Result<Vec<_>> = list(&top["manifests"]).iter().map(|it| self.read(it)).collect();
        let mut platforms = Vec::new();
        for manifest in if top["layers"].is_array() { vec![top] } else { manifests? } {
            let (config, mut layers) = (self.read(&manifest["config"])?, list(&manifest["layers"]));
            for layer in
                layers.iter_mut().filter(|it| it["mediaType"] == "application/vnd.docker.image.rootfs.diff.tar.gzip")
            {
                layer["mediaType"] = json!(format!("{LAYER}+gzip"));
            }
            platforms.extend((config["os"] == "linux").then_some((config, layers)));
        }
        Ok(platforms)
    }

    fn top(&self) -> Result<Value> {
        Ok(read_json::<Value>(&self.layout.join("index.json"))?["manifests"][0].take())
    }

    fn read(&self, descriptor: &Value) -> Result<Value> {
        let digest = descriptor["digest"].as_str().context("a descriptor has no digest")?;
        read_json(&self.layout.join("blobs").join(digest.replace(':', "/")))
    }

    pub fn digest(&self) -> Result<String> {
        self.top()?["digest"].as_str().map(String::from).context("the image has no digest")
    }

    /// A tag that changes exactly when the image does. It has a prefix, so that YAML never reads it as a number.
    pub fn content_tag(&self) -> Result<String> {
        Ok(format!("sha-{}", self.digest()?.chars().skip("sha256:".len()).take(12).collect::<String>()))
    }

    /// Writes the image as an archive, which containerd imports under the name `reference`.
    pub fn save(&self, reference: &str, archive: &Path) -> Result<()> {
        let mut top = self.top()?;
        top["annotations"] = json!({"io.containerd.image.name": reference});
        self.finish(&top)?;
        let mut tar = Command::new("tar");
        tar.arg("--create").arg("--file").arg(archive).args(["oci-layout", "index.json", "blobs"]);
        tar.current_dir(&self.layout).read().map(drop)
    }

    /// Pushes the image with `crane`, a command that can reach the registry.
    pub fn push(&self, crane: &mut Command, reference: &str) -> Result<()> {
        crane.arg("push").arg(&self.layout).arg(reference).read().map(drop)
    }
}
