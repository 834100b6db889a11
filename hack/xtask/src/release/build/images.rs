//! The OCI artifacts of a version: the images of the operator and the plugin, the chart and the bundle.

use std::path::Path;

use anyhow::Result;
use larder_api::distribution::PLUGIN_IMAGE;
use larder_lab::{Image, ImageConfig, Rootfs};
use serde_json::{Value, json};

use super::Inputs;
use crate::generate::bundle::Bundle;
use crate::operator_image;
use crate::programs::{PLUGIN, Programs};
use crate::release::site::chart_file;

/// An annotation that lists the engines' digests, so that a rerun uses the same ones. It is on the operator's image,
/// which is pushed first.
pub const PINNED_ENGINES: &str = "dev.larder.engines";

pub fn operator(inputs: &Inputs, layout: &Path) -> Result<Image> {
    let engines = json!({PINNED_ENGINES: json!(inputs.engines).to_string()});
    with_programs(inputs, "larder", operator_image::contents, engines, layout)
}

/// A hub runs it in each cluster, to check the upgrade.
pub fn plugin(inputs: &Inputs, layout: &Path) -> Result<Image> {
    let contents = |programs: &Programs| {
        let rootfs = Rootfs::new()?;
        rootfs.copy(&programs.path(PLUGIN), "/kubectl-larder")?;
        Ok((rootfs, ImageConfig { entrypoint: &["/kubectl-larder"], user: "65532:65532", ..ImageConfig::default() }))
    };
    with_programs(inputs, PLUGIN_IMAGE, contents, json!({}), layout)
}

/// An index with an image for each architecture. Only the index gets `annotations`.
fn with_programs(
    inputs: &Inputs,
    title: &str,
    contents: fn(&Programs) -> Result<(Rootfs, ImageConfig)>,
    mut annotations: Value,
    layout: &Path,
) -> Result<Image> {
    let mut labels = json!({});
    let version = inputs.version.to_string();
    for (name, value) in
        [("title", title), ("version", &version), ("revision", &inputs.source.commit), ("licenses", "Apache-2.0")]
    {
        let name = format!("org.opencontainers.image.{name}");
        (labels[&name], annotations[&name]) = (value.into(), value.into());
    }
    let (image, mut manifests) = (Image::open(layout), Vec::new());
    for (architecture, programs) in inputs.programs {
        let (rootfs, settings) = contents(programs)?;
        let mut config = json!({"architecture": architecture.name(), "os": "linux", "config": settings});
        config["config"]["Labels"] = labels.clone();
        manifests.push(image.add_manifest(config, Vec::new(), &image.add_layer(&rootfs, true)?)?);
    }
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
