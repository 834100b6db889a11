//! Every artifact of one version, made in a scratch folder. Nothing here writes to a registry or to the site.

mod chart;
mod images;
mod plugin;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
pub use images::PINNED_ENGINES;
use larder_lab::{Image, sha256};
use semver::Version;
use serde_json::Value;
use tempfile::TempDir;

use super::attestations::{self, SourceCommit};
use super::pgp::Pgp;
use super::site::{self, Manifest};
use crate::generate::bundle::{Bundle, ReleaseInfo};
use crate::programs::{AGENT, Architecture, OPERATOR, PLUGIN, Programs};

pub struct Inputs<'a> {
    pub version: &'a Version,
    pub notes: &'a str,
    pub source: &'a SourceCommit,
    pub registry: &'a str,
    pub release_info: ReleaseInfo<'a>,
    pub programs: &'a [(Architecture, Programs)],
    /// Images by `ENGINE:VERSION`.
    pub engines: BTreeMap<String, String>,
    pub pgp: &'a Pgp,
}

pub struct Artifacts {
    pub manifest: Manifest,
    /// Each image with its reference and its SBOM components, in push order: an image comes after those that it refers
    /// to.
    pub images: Vec<(Image, String, Vec<Value>)>,
    /// The components of each file.
    pub components: BTreeMap<String, Vec<Value>>,
    scratch: TempDir,
}

impl Artifacts {
    /// The folder of the release's files.
    pub fn files(&self) -> PathBuf {
        self.scratch.path().join("files")
    }
}

pub fn build(inputs: &Inputs) -> Result<Artifacts> {
    let (scratch, version) = (tempfile::tempdir()?, inputs.version);
    let at = |name: &str| scratch.path().join(name);
    let named = |repository: &str, image: &Image| {
        anyhow::Ok(format!("{}/{repository}:{version}@{}", inputs.registry, image.digest()?))
    };
    let files = at("files");
    fs::create_dir(&files)?;
    fs::write(files.join(super::notes::FILE), inputs.notes)?;

    let operator = images::operator(inputs, &at("operator"))?;
    let operator_name = named("larder", &operator)?;
    let chart = chart::package(inputs, &operator_name, &at("larder"), &files)?;
    let chart_image = images::chart(inputs, &chart, &files, &at("chart"))?;
    let bundle = Bundle::from_chart(&at("larder"), version, &inputs.release_info)?;
    let bundle_image = images::bundle(&bundle, &at("bundle"))?;
    let (chart_name, bundle_name) = (named("charts/larder", &chart_image)?, named("larder-bundle", &bundle_image)?);
    let plugin_image = images::plugin(inputs, &at("plugin"))?;
    let plugin_name = named(larder_api::distribution::PLUGIN_IMAGE, &plugin_image)?;
    let archives = plugin::package(inputs, &files)?;

    let architectures: Vec<_> = inputs.programs.iter().map(|(architecture, _)| *architecture).collect();
    let named_images = attestations::images([&operator_name].into_iter().chain(inputs.engines.values()));
    let mut components = BTreeMap::new();
    for name in [site::chart_file(version), chart::INSTALL.into()] {
        components.insert(name, named_images.clone());
    }
    for (name, architecture) in archives.into_iter().zip(&architectures) {
        components.insert(name, attestations::libraries(&[PLUGIN], &[*architecture])?);
    }
    components.insert(plugin::KREW.into(), attestations::libraries(&[PLUGIN], &architectures)?);
    let images =
        [("operator", &operator_name), ("plugin", &plugin_name), ("chart", &chart_name), ("bundle", &bundle_name)];
    let manifest = Manifest {
        version: version.clone(),
        commit: inputs.source.commit.clone(),
        created: inputs.source.time.clone(),
        images: images.into_iter().map(|(role, name)| (role.into(), name.clone())).collect(),
        engines: inputs.engines.clone(),
        files: checksums(&files)?,
        olm_bundle: bundle.catalog_entry(&super::registry::ImageReference::parse(&bundle_name).by_digest()),
        chart,
    };
    fs::write(files.join(site::MANIFEST), site::pretty(&manifest))?;
    let images = vec![
        (operator, operator_name, attestations::libraries(&[OPERATOR, AGENT], &architectures)?),
        (plugin_image, plugin_name, attestations::libraries(&[PLUGIN], &architectures)?),
        (chart_image, chart_name, named_images.clone()),
        (bundle_image, bundle_name, named_images),
    ];
    Ok(Artifacts { manifest, images, components, scratch })
}

fn checksums(folder: &Path) -> Result<BTreeMap<String, String>> {
    let checksum = |file: fs::DirEntry| Ok((file.file_name().to_string_lossy().into_owned(), sha256(&file.path())?));
    fs::read_dir(folder)?.map(|file| checksum(file?)).collect()
}
