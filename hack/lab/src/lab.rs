//! The handle on a lab, and the layout of its state folder.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

use crate::addresses::IpFamily;
use crate::cache::{cache_dir, ignore_missing};
use crate::host::Host;
use crate::process::Process;
use crate::tools::Toolset;

pub const DEFAULT_NAME: &str = "larder";
/// The environment variable that names the lab to use.
pub const NAME_VARIABLE: &str = "LARDER_LAB";
/// The address of the image registry, inside any lab. It speaks plain HTTP.
pub const REGISTRY: &str = "registry.lab:5000";

/// A lab, running or not.
#[derive(Clone, Debug)]
pub struct Lab {
    name: String,
    dir: PathBuf,
}

impl Lab {
    pub fn named(name: &str) -> Result<Self> {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        ensure!(
            (1..=40).contains(&name.len()) && name.chars().all(allowed),
            "{name:?} cannot name a lab: use 1 to 40 lower-case letters, digits and hyphens"
        );
        Ok(Self { name: name.to_owned(), dir: cache_dir()?.join("labs").join(name) })
    }

    /// The running lab that this process was started in by `cargo xtask lab exec`.
    pub fn from_env() -> Result<Self> {
        let name = env::var(NAME_VARIABLE).context("not in a lab: run this under `cargo xtask lab exec`")?;
        let lab = Self::named(&name)?;
        lab.require_running()?;
        Ok(lab)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the lab came up completely, and all its hosts are still there.
    pub fn is_running(&self) -> bool {
        self.ready_marker().exists() && Host::all().all(|host| self.init(host).is_ok())
    }

    pub fn require_running(&self) -> Result<()> {
        ensure!(self.is_running(), self.not_running());
        Ok(())
    }

    pub fn family(&self) -> Result<IpFamily> {
        read_json(&self.family_file()).with_context(|| self.not_running())
    }

    pub(crate) fn kubernetes(&self) -> Toolset {
        if self.oldest_marker().exists() { Toolset::OldestKubernetes } else { Toolset::Kubernetes }
    }

    /// Such as 30 for Kubernetes 1.30.3.
    pub(crate) fn kubernetes_minor(&self) -> Result<u32> {
        let version = self.kubernetes().version("kubernetes-server")?;
        let minor = version.split('.').nth(1).and_then(|minor| minor.parse().ok());
        minor.with_context(|| format!("{version} is not a version of Kubernetes"))
    }

    /// The folder of the lab's state. Each host has a folder in it, with a log for each program.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The administrator's kubeconfig. Its server can be reached only from the lab's network.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("super-admin.conf")
    }

    /// Every write to the API server, as one `audit.k8s.io/v1` Event of level Metadata on each line.
    pub fn audit_log(&self) -> PathBuf {
        self.dir.join("audit.log")
    }

    /// Puts a program on the PATH of the commands that run in this lab.
    pub fn add_to_path(&self, program: &Path) -> Result<()> {
        let link = self.bin_dir().join(program.file_name().context("a program needs a name")?);
        fs::create_dir_all(self.bin_dir())?;
        ignore_missing(fs::remove_file(&link))?;
        Ok(symlink(program, link)?)
    }

    /// The host's PID 1, if it is running.
    pub(crate) fn init(&self, host: Host) -> Result<Process> {
        read_json(&self.init_file(host)).ok().filter(Process::is_running).with_context(|| self.not_running())
    }

    pub(crate) fn host_dir(&self, host: Host) -> PathBuf {
        self.dir.join(host.to_string())
    }

    pub(crate) fn init_file(&self, host: Host) -> PathBuf {
        self.host_dir(host).join("init.json")
    }

    pub(crate) fn family_file(&self) -> PathBuf {
        self.dir.join("family.json")
    }

    pub(crate) fn oldest_marker(&self) -> PathBuf {
        self.dir.join("oldest-kubernetes")
    }

    pub(crate) fn ready_marker(&self) -> PathBuf {
        self.dir.join("ready")
    }

    pub(crate) fn bin_dir(&self) -> PathBuf {
        self.dir.join("bin")
    }

    fn not_running(&self) -> String {
        let option = if self.name == DEFAULT_NAME { String::new() } else { format!(" --name {}", self.name) };
        format!("the lab {} is not running: start it with `cargo xtask lab up{option}`", self.name)
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_lead_out_of_the_cache() {
        for name in ["", "..", "a/b", "/etc", "a b"] {
            assert!(Lab::named(name).is_err(), "{name:?}");
        }
        assert!(Lab::named("test-2").unwrap().dir().ends_with("labs/test-2"));
    }
}
