//! The three OCI artifacts of a version: the operator's image, the chart and the bundle.

use std::path::Path;

use anyhow::Result;
use larder_lab::{Image, Rootfs};
use serde_json::{Value, json};

use super::Inputs;
use crate::generate::bundle::Bundle;
use crate::operator_image;
use crate::release::site::chart_file;

/// An annotation that lists the engines' digests, so that a rerun uses the same ones. It is on the operator's image,
/// which is pushed first.
pub const PINNED_ENGINES: &str = "dev.larder.engines";

pub fn operator(inputs: &Inputs, layout: &Path) -> Result<Image> {
    let mut annotations = json!({
        "org.opencontainers.image.title": "larder",
        "org.opencontainers.image.version": inputs.version,
        "org.opencontainers.image.revision": inputs.source.commit,
        "org.opencontainers.image.licenses": "Apache-2.0",
    });
    let (image, mut manifests) = (Image::open(layout), Vec::new());
    for (architecture, programs) in inputs.programs {
        let (rootfs, settings) = operator_image::contents(programs)?;
        let mut config = json!({"architecture": architecture.name(), "os": "linux", "config": settings});
        config["config"]["Labels"] = annotations.clone();
        manifests.push(image.add_manifest(config, Vec::new(), &image.add_layer(&rootfs, true)?)?);
    }
    annotations[PINNED_ENGINES] = json!(json!(inputs.engines).to_string());
    image.finish_as_index(&manifests, &annotations)?;
    Ok(image)
}

/// As `helm push` lays it out.
pub fn chart(inputs: &Inputs, metadata: &Value, files: &Path, layout: &Path) -> Result<Image> {
    let (image, archive) = (Image::open(layout), chart_file(inputs.version));
    let layers = [
        image.add_file("application/vnd.cncf.helm.chart.content.v1.tar+gzip", &files.join(&archive))?,
        image.add_file("application/vnd.cncf.helm.chart.provenance.v1.prov", &files.join(archive + ".prov"))?,
    ];
    let config = image.add_json("application/vnd.cncf.helm.config.v1+json", metadata)?;
    image.finish(&image.add_artifact(&config, &layers)?)?;
    Ok(image)
}

pub fn bundle(bundle: &Bundle, layout: &Path) -> Result<Image> {
    let (image, rootfs) = (Image::open(layout), Rootfs::new()?);
    for (name, text) in bundle.files()? {
        rootfs.write(&format!("/{name}"), &text)?;
    }
    // Nothing in it runs, so any node may pull it.
    let config = json!({"architecture": "amd64", "os": "linux", "config": {"Labels": Bundle::annotations()}});
    image.finish(&image.add_manifest(config, Vec::new(), &image.add_layer(&rootfs, true)?)?)?;
    Ok(image)
}
