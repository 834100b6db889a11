//! Releases this build with `cargo xtask`, into the lab's registry and a web server on loopback.

use std::{env, fs, net::TcpListener, path::PathBuf, process::Command};

use anyhow::Result;
use larder_lab::{Daemon, Lab, REGISTRY, Run, Toolset};
use serde_json::Value;
use tempfile::TempDir;

use crate::{TestEnv, text};

/// Tests package one build as any of these versions, so the publisher has a changelog of its own that lists them.
const VERSIONS: [&str; 5] = ["0.0.1", "0.1.0", "0.2.0", "0.3.0", "1.2.3-rc.1"];

pub struct Publisher {
    pub registry: String,
    pub url: String,
    opm_image: &'static str,
    folder: TempDir,
    _server: Daemon,
}

/// The folder with the static programs of this build, and with `xtask`.
pub fn programs() -> PathBuf {
    env::var_os("LARDER_TEST_PROGRAMS").expect("run this through `cargo xtask test`").into()
}

/// A copy of them in which the operator exits as soon as it starts.
pub fn broken_programs() -> TempDir {
    let broken = tempfile::tempdir().unwrap();
    for name in ["larder-operator", "larder-agent", "kubectl-larder"] {
        fs::copy(programs().join(name.replace("operator", "agent")), broken.path().join(name)).unwrap();
    }
    broken
}

pub fn xtask(arguments: &[&str]) -> Command {
    let mut xtask = Command::new(programs().join("xtask"));
    xtask.args(arguments).env("COSIGN_PASSWORD", "a password").env("LARDER_PGP_PASSPHRASE", "a passphrase");
    xtask
}

impl Publisher {
    pub fn new(env: &TestEnv, opm_image: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("site")).unwrap();
        let sections = VERSIONS.map(|version| format!("## {version}\nThe notes of {version}.\n"));
        fs::write(folder.path().join("changelog.md"), sections.concat()).unwrap();
        xtask(&["keys", "keys"]).current_dir(&folder).read().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut httpd = Toolset::System.command("busybox").unwrap();
        httpd.current_dir(&folder).args(["httpd", "-f", "-p", &address, "-h", "site"]);
        let _server = Daemon::start(&mut httpd, &folder.path().join("httpd.log")).unwrap();
        Self {
            registry: format!("{REGISTRY}/{}", env.namespace),
            url: format!("http://{address}"),
            opm_image,
            folder,
            _server,
        }
    }

    /// The path of `site/…`, `keys/…` or a scratch file in the publisher's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    pub fn catalog(&self) -> String {
        text(&self.json("site/channels.json")["catalog"])
    }

    pub fn task(&self, arguments: &[&str]) -> Command {
        let mut task = xtask(arguments);
        task.current_dir(&self.folder).arg("--insecure-registry");
        task.args((!arguments.contains(&"--site")).then_some("--site=site"));
        task
    }

    /// The `release` command. The caller adds `--programs`, or else the task builds them.
    pub fn release_task(&self, arguments: &[&str]) -> Command {
        let mut task = self.task(&[&["release"], arguments].concat());
        task.args([
            "--skip-gates",
            "--changelog=changelog.md",
            "--key=keys/cosign.key",
            "--chart-key=keys/chart.key",
            "--engine-registry",
            REGISTRY,
        ]);
        task.args(["--registry", &self.registry, "--url", &self.url, "--opm-image", self.opm_image]);
        task
    }

    pub fn try_release(&self, version: &str) -> Result<String> {
        self.release_task(&[version]).arg("--programs").arg(programs()).read()
    }

    #[track_caller]
    pub fn release(&self, version: &str) {
        self.try_release(version).unwrap();
    }

    pub fn try_release_broken(&self, version: &str) -> Result<String> {
        let broken = broken_programs();
        self.release_task(&[version]).arg("--programs").arg(broken.path()).read()
    }

    /// Runs the task `promote` or `yank`.
    #[track_caller]
    pub fn change(&self, task: &str, version: &str) {
        self.task(&[task, version, "--key=keys/cosign.key"]).read().unwrap();
    }

    /// Promotes a version, and mirrors it into another lab. That lab's registry has the same name as this one's.
    #[track_caller]
    pub fn promote_for(&self, other: &Lab, version: &str) {
        self.change("promote", version);
        let registry = self.registry.replace(REGISTRY, &other.tunnel(5000).unwrap().to_string());
        self.task(&["mirror", version, "--to", &registry, "--public-key=keys/cosign.pub"]).read().unwrap();
    }

    pub fn verify(&self, more: &[&str]) -> Result<String> {
        self.task(&["verify", "--public-key=keys/cosign.pub", "--keyring=keys/chart.gpg"]).args(more).read()
    }

    /// `kubectl larder fleet` with this fleet file, to which the publisher's catalog is added.
    pub fn fleet(&self, mut file: Value, arguments: &[&str]) -> Command {
        file["catalog"]["image"] = format!("{}/larder-catalog:current", self.registry).into();
        file["catalog"]["insecureRegistry"] = true.into();
        if file["catalog"]["publicKey"].is_null() {
            file["catalog"]["publicKey"] = "keys/cosign.pub".into();
        }
        fs::write(self.path("fleet.yaml"), file.to_string()).unwrap();
        let mut fleet = Command::new(programs().join("kubectl-larder"));
        fleet.arg("fleet").args(arguments).arg("--file").arg(self.path("fleet.yaml"));
        let programs = [Toolset::Signing.program("cosign").unwrap(), Toolset::Client.program("helm").unwrap()];
        fleet.env("PATH", env::join_paths(programs.iter().filter_map(|program| program.parent())).unwrap());
        fleet.env("HELM_CACHE_HOME", self.path("helm")).env("HELM_CONFIG_HOME", self.path("helm"));
        fleet
    }
}
