//! The plugin's archives, and the manifest that krew installs them from.

use std::fs;
use std::path::Path;

use anyhow::Result;
use larder_lab::{Rootfs, sha256};
use serde_json::json;

use super::Inputs;
use crate::programs::PLUGIN;
use crate::{cargo, yaml};

/// krew wants it named after the plugin.
pub const KREW: &str = "larder.yaml";

/// Returns the archives' names, in the order of the architectures.
pub fn package(inputs: &Inputs, files: &Path) -> Result<Vec<String>> {
    let (version, url, mut names, mut platforms) = (inputs.version, inputs.release_info.url, Vec::new(), Vec::new());
    for (architecture, programs) in inputs.programs {
        let (name, contents) = (format!("{PLUGIN}-{version}-linux-{}.tar.gz", architecture.name()), Rootfs::new()?);
        contents.copy(&programs.path(PLUGIN), &format!("/{PLUGIN}"))?;
        contents.write("/LICENSE", &fs::read_to_string(cargo::root().join("LICENSE"))?)?;
        contents.archive(&files.join(&name), true)?;
        platforms.push(json!({
            "selector": {"matchLabels": {"os": "linux", "arch": architecture.name()}},
            "uri": format!("{url}/releases/{version}/{name}"),
            "sha256": sha256(&files.join(&name))?,
            "bin": PLUGIN,
        }));
        names.push(name);
    }
    let spec = json!({
        "version": format!("v{version}"),
        "homepage": url,
        "shortDescription": "Operate Larder's caches",
        "description": "Lints manifests, makes requests of Valkey and Redis clusters, and rolls Larder out over a fleet.",
        "platforms": platforms,
    });
    let plugin = json!({"apiVersion": "krew.googlecontainertools.github.com/v1alpha2", "kind": "Plugin", "metadata": {"name": "larder"}, "spec": spec});
    fs::write(files.join(KREW), yaml::write(&plugin)?)?;
    Ok(names)
}
