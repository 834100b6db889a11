//! The chart with this release's images in its values, its provenance file, and install.yaml.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use larder_lab::{Run, Toolset, sha256};
use serde_json::{Value, json};

use super::Inputs;
use crate::generate::{render, values};
use crate::release::registry::ImageReference;
use crate::release::site::chart_file;
use crate::{cargo, install, yaml};

pub const INSTALL: &str = "install.yaml";

/// Writes the chart's files to `files`, leaves the unpacked chart in `staged`, and returns its Chart.yaml.
pub fn package(inputs: &Inputs, operator: &str, staged: &Path, files: &Path) -> Result<Value> {
    Command::new("cp")
        .args(["--recursive", "--no-preserve=all"])
        .arg(cargo::root().join(install::CHART))
        .arg(staged)
        .read()?;
    let mut metadata = yaml::read(&fs::read_to_string(staged.join("Chart.yaml"))?)?;
    (metadata["version"], metadata["appVersion"]) = (json!(inputs.version), json!(inputs.version));
    metadata["home"] = json!(inputs.release_info.url);
    metadata["annotations"]["cache.larder.dev/image-digest"] = json!(ImageReference::parse(operator).digest);
    let defaults = defaults(operator, &inputs.engines);
    fs::write(staged.join("Chart.yaml"), yaml::write(&metadata)?)?;
    fs::write(staged.join("values.yaml"), values::yaml(&defaults))?;
    fs::write(staged.join("README.md"), values::readme(&defaults))?;

    // Helm puts each file's time into the archive.
    let time = format!("--date=@{}", inputs.source.seconds);
    Command::new("find").arg(staged).args(["-exec", "touch", &time, "{}", "+"]).read()?;
    Toolset::Client.command("helm")?.arg("package").arg(staged).arg("--destination").arg(files).read()?;
    let archive = chart_file(inputs.version);
    let checksum = sha256(&files.join(&archive))?;
    let provenance = inputs.pgp.provenance(&yaml::write(&metadata)?, &archive, &checksum, inputs.source.seconds)?;
    fs::write(files.join(archive + ".prov"), provenance)?;

    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": install::NAMESPACE}});
    let objects: Vec<_> = [namespace].into_iter().chain(render::without_helm(staged, &[])?).collect();
    fs::write(files.join(INSTALL), yaml::write_all(&objects)?)?;
    Ok(metadata)
}

fn defaults(operator: &str, engines: &BTreeMap<String, String>) -> values::Defaults {
    let mut defaults = values::Defaults::new();
    defaults.insert("image.repository".into(), json!(ImageReference::parse(operator).repository));
    for (name, image) in engines {
        let (engine, image) = (name.split(':').next().unwrap_or_default(), ImageReference::parse(image));
        defaults.insert(format!("engines.{engine}.repository"), json!(image.repository));
        defaults.entry(format!("engines.{engine}.digests")).or_default()[image.tag] = json!(image.digest);
    }
    defaults
}
