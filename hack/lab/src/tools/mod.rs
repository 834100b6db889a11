//! The pinned programs of hack/pins.toml, installed into the cache on first use.

mod conda;
mod debian;
pub(crate) mod go;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::cache::{cache_dir, cached_dir};

const PINS: &str = include_str!("../../../pins.toml");

/// Versions by package name.
type Packages = BTreeMap<String, String>;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Source {
    CondaForge(Packages),
    Debian(Packages),
    /// Module versions by the import path of a command.
    Go(Packages),
    /// The machine's own programs, where Debian's cannot be had.
    #[serde(skip)]
    Machine,
}

/// Packages that are installed together: one table of hack/pins.toml.
#[derive(Clone, Copy, Debug)]
pub enum Toolset {
    /// kubectl, helm and crane.
    Client,
    /// actionlint and shellcheck.
    Lint,
    /// conftest.
    Policy,
    /// kubeconform and kube-score.
    Manifests,
    /// The compiler of the sets that come from Go modules.
    Go,
    /// Java, Node.js and Python, for the applications that use real client libraries.
    Clients,
    /// The control plane, the kubelet, kube-proxy, CoreDNS, runc and the CNI plugins.
    Kubernetes,
    /// The same, for the oldest version that Larder supports.
    OldestKubernetes,
    Kwok,
    /// containerd, the registry, ip, iptables and busybox.
    System,
    /// Rust, GCC and the C library that release builds use, for both architectures.
    Compilers,
    /// cosign, oras and gpg.
    Signing,
    /// Trivy and cargo-deny.
    Scanners,
    /// QEMU, to run arm64 programs.
    Emulator,
    /// Helm 3.
    PreviousHelm,
    OperatorSdk,
    /// The server alone.
    Prometheus,
    Promtool,
    /// kube-router.
    Router,
    Ipset,
    /// vde_switch and wirefilter, which delay packets.
    Vde,
    /// SeaweedFS.
    S3,
    Valkey,
    PreviousValkey,
    Redis,
    PreviousRedis,
    Memcached,
    /// libmemcached's, such as memcp and memcat.
    MemcachedClients,
}

impl Toolset {
    /// The path of one of this set's programs.
    pub fn program(self, name: &str) -> Result<PathBuf> {
        let found = self.program_dirs()?.into_iter().map(|dir| dir.join(name)).find(|path| path.exists());
        match self.is_pinned()? {
            true => found.with_context(|| format!("the {} packages have no program {name}", self.name())),
            false => found.with_context(|| format!("install {name}, or use Debian 12, where it is downloaded")),
        }
    }

    /// A command for one of this set's programs, which finds the set's libraries.
    pub fn command(self, name: &str) -> Result<Command> {
        let mut command = Command::new(self.program(name)?);
        if let Source::Debian(_) = self.source()? {
            command.env("LD_LIBRARY_PATH", self.library_dir()?);
        }
        Ok(command)
    }

    /// Installs the set unless the cache has it, and returns its folder. Nothing can be downloaded from inside a lab.
    pub fn install(self) -> Result<PathBuf> {
        let source = self.source()?;
        cached_dir(&cache_dir()?.join("tools"), self.name(), &self.cache_key()?, |dir| match &source {
            Source::CondaForge(packages) => conda::install(packages, dir),
            Source::Debian(packages) => debian::install(packages, dir),
            Source::Go(commands) => go::install(commands, dir),
            Source::Machine => Ok(fs::create_dir_all(dir)?),
        })
    }

    pub(crate) fn program_dirs(self) -> Result<Vec<PathBuf>> {
        if !self.is_pinned()? {
            return Ok(larder_preflight::program_dirs());
        }
        let root = self.install()?;
        Ok(["bin", "usr/bin", "usr/sbin"].iter().map(|dir| root.join(dir)).collect())
    }

    pub(crate) fn library_dir(self) -> Result<PathBuf> {
        Ok(self.install()?.join(match self.source()? {
            Source::CondaForge(_) | Source::Go(_) | Source::Machine => "lib".to_owned(),
            Source::Debian(_) => format!("usr/lib/{}-linux-gnu", env::consts::ARCH),
        }))
    }

    /// The variable by which an unpacked iptables finds its extensions.
    pub(crate) fn iptables_variable() -> Result<Option<(&'static str, PathBuf)>> {
        Ok(Self::System.is_pinned()?.then_some(("XTABLES_LIBDIR", Self::System.library_dir()?.join("xtables"))))
    }

    /// False if the machine's own programs stand in for the set, in whichever version.
    pub(crate) fn is_pinned(self) -> Result<bool> {
        Ok(!matches!(self.source()?, Source::Machine))
    }

    /// A text that changes when the pins do.
    pub fn cache_key(self) -> Result<String> {
        Ok(format!("{:?}", self.source()?))
    }

    pub fn version(self, package: &str) -> Result<String> {
        let mut packages = match self.source()? {
            Source::CondaForge(packages) | Source::Debian(packages) | Source::Go(packages) => packages,
            Source::Machine => Packages::new(),
        };
        packages.remove(package).with_context(|| format!("{package} is not pinned under {}", self.name()))
    }

    fn source(self) -> Result<Source> {
        let mut pins: BTreeMap<String, Source> = toml::from_str(PINS).context("hack/pins.toml is malformed")?;
        match pins.remove(self.name()).with_context(|| format!("hack/pins.toml has no table {}", self.name()))? {
            Source::Debian(_) if !larder_preflight::has_debian_packages() => Ok(Source::Machine),
            pinned => Ok(pinned),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Lint => "lint",
            Self::Policy => "policy",
            Self::Manifests => "manifests",
            Self::Go => "go",
            Self::Clients => "clients",
            Self::Kubernetes => "kubernetes",
            Self::OldestKubernetes => "oldest-kubernetes",
            Self::Kwok => "kwok",
            Self::System => "system",
            Self::Compilers => "compilers",
            Self::Signing => "signing",
            Self::Scanners => "scanners",
            Self::Emulator => "emulator",
            Self::PreviousHelm => "previous-helm",
            Self::OperatorSdk => "operator-sdk",
            Self::Prometheus => "prometheus",
            Self::Promtool => "promtool",
            Self::Router => "router",
            Self::Ipset => "ipset",
            Self::Vde => "vde",
            Self::S3 => "s3",
            Self::Valkey => "valkey",
            Self::PreviousValkey => "previous-valkey",
            Self::Redis => "redis",
            Self::PreviousRedis => "previous-redis",
            Self::Memcached => "memcached",
            Self::MemcachedClients => "memcached-clients",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubernetes_programs_are_of_one_version() {
        let server = Toolset::Kubernetes.version("kubernetes-server").unwrap();
        assert_eq!(Toolset::Kubernetes.version("kubernetes-node").unwrap(), server);
        assert_eq!(Toolset::Client.version("kubernetes-client").unwrap(), server);
    }

    #[test]
    fn the_oldest_kubernetes_is_the_one_that_the_readme_names() {
        let version = Toolset::OldestKubernetes.version("kubernetes-server").unwrap();
        let claim = format!("Kubernetes {} or later", version.rsplit_once('.').unwrap().0);
        assert!(include_str!("../../../../README.md").contains(&claim), "{claim}");
    }
}
