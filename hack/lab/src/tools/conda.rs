//! Packages from conda-forge.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Packages, find_on_path};
use crate::command::Run;

pub(super) fn install(packages: &Packages, prefix: &Path) -> Result<()> {
    let client = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(find_on_path)
        .context("no conda client found: install micromamba, mamba or conda, and put it on PATH")?;
    let specs: Vec<_> = packages.iter().map(|(name, version)| format!("{name}=={version}")).collect();
    eprintln!("Installing from conda-forge: {}", specs.join(" "));
    Command::new(client)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(specs)
        .read()?;
    Ok(())
}
