//! Packages from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use larder_preflight::{CHANNEL_SERVER, CONDA_CLIENTS, find_program};

use super::Packages;
use crate::cache::{cache_dir, cached_dir};
use crate::command::Run;
use crate::image::sha256;

const MICROMAMBA: &str = "micromamba-2.9.0-0.tar.bz2";
/// This machine's folder of a channel, and the SHA-256 of that file in it.
const PLATFORM: (&str, &str) = if cfg!(target_arch = "aarch64") {
    ("linux-aarch64", "e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f")
} else {
    ("linux-64", "8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd")
};

pub(super) fn install(packages: &Packages, prefix: &Path) -> Result<()> {
    let specs: Vec<_> = packages.iter().map(|(name, version)| format!("{name}=={version}")).collect();
    let mut client = client()?;
    eprintln!("Installing from conda-forge: {}", specs.join(" "));
    client
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(specs)
        .read()?;
    Ok(())
}

fn client() -> Result<Command> {
    if let Some(client) = CONDA_CLIENTS.into_iter().find_map(find_program) {
        return Ok(Command::new(client));
    }
    let server = env::var(CHANNEL_SERVER)
        .with_context(|| format!("install micromamba, mamba or conda, or set {CHANNEL_SERVER}"))?;
    let folder = own_micromamba(&cache_dir()?.join("tools"), &server)?;
    let mut client = Command::new(folder.join("bin/micromamba"));
    client.env("MAMBA_ROOT_PREFIX", folder).env("MAMBA_CHANNEL_ALIAS", server);
    Ok(client)
}

fn own_micromamba(parent: &Path, server: &str) -> Result<PathBuf> {
    let (platform, digest) = PLATFORM;
    cached_dir(parent, "micromamba", digest, |folder| {
        eprintln!("Downloading {MICROMAMBA}");
        let url = format!("{}/conda-forge/{platform}/{MICROMAMBA}", server.trim_end_matches('/'));
        let archive = tempfile::NamedTempFile::new()?;
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--location", "--silent", "--show-error", "--url", &url, "--output"]);
        curl.arg(archive.path()).read()?;
        ensure!(sha256(archive.path())? == digest, "{url} is not the pinned file: check {CHANNEL_SERVER}");
        fs::create_dir_all(folder)?;
        let mut tar = Command::new("tar");
        tar.args(["--extract", "--bzip2", "--file"]).arg(archive.path()).arg("bin/micromamba");
        tar.current_dir(folder).read().map(drop)
    })
}
