//! Packages from Debian, unpacked into a folder instead of being installed.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Packages;
use crate::cache::{cache_dir, lock, write};
use crate::command::Run;

/// An older index may name revisions that a security update has replaced.
const INDEX_LIFETIME: Duration = Duration::from_secs(3600);

/// Unpacks the packages, and those of their dependencies that this machine lacks.
pub(super) fn install(packages: &Packages, root: &Path) -> Result<()> {
    let specs: Vec<_> = packages.iter().map(|(name, version)| format!("{name}={version}*")).collect();
    eprintln!("Unpacking from Debian: {}", specs.join(" "));

    let _lock = lock("apt")?;
    let index = fresh_index()?;
    let downloads = root.join("downloads");
    fs::create_dir_all(downloads.join("partial"))?;
    apt_get(&index, &downloads)
        .args(["install", "--download-only", "--reinstall", "--no-install-recommends", "--allow-downgrades", "--yes"])
        .args(specs)
        .read()
        .context("cannot download the pinned packages: apt needs the sources of Debian 12")?;
    for entry in fs::read_dir(&downloads)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "deb") {
            Command::new("dpkg-deb").arg("--extract").arg(path).arg(root).read()?;
        }
    }
    fs::remove_dir_all(downloads)?;
    choose_iptables_backend(&root.join("usr/sbin"))
}

/// A package index of our own, so that the machine's is neither needed nor changed.
fn fresh_index() -> Result<PathBuf> {
    let index = cache_dir()?.join("apt");
    let stamp = index.join("updated");
    let age = fs::metadata(&stamp).and_then(|stamp| stamp.modified()).ok().and_then(|time| time.elapsed().ok());
    if age.is_none_or(|age| age > INDEX_LIFETIME) {
        fs::create_dir_all(index.join("lists/partial"))?;
        apt_get(&index, &index.join("lists")).args(["update", "--error-on=any"]).read()?;
        write(&stamp, "")?;
    }
    Ok(index)
}

fn apt_get(index: &Path, downloads: &Path) -> Command {
    let mut command = Command::new("apt-get");
    command.args(["--quiet", "-oDebug::NoLocking=true"]);
    command.arg(format!("-oDir::State::Lists={}", index.join("lists").display()));
    command.arg(format!("-oDir::Cache={}", index.display()));
    command.arg(format!("-oDir::Cache::Archives={}", downloads.display()));
    command
}

/// Makes the links that the package leaves to update-alternatives.
fn choose_iptables_backend(sbin: &Path) -> Result<()> {
    let backend = "xtables-nft-multi";
    if sbin.join(backend).exists() {
        for family in ["iptables", "ip6tables"] {
            for suffix in ["", "-save", "-restore"] {
                symlink(backend, sbin.join(format!("{family}{suffix}")))?;
            }
        }
    }
    Ok(())
}
