//! Argo CD's application controller and repository server, built from the Go module that argo-cd/go.mod pins.

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::daemon::Daemon;
use crate::lab::Lab;
use crate::manifests::namespace;
use crate::tools::{Toolset, go};

const MODULE: &go::Module =
    &[("go.mod", include_str!("../../argo-cd/go.mod")), ("go.sum", include_str!("../../argo-cd/go.sum"))];

pub struct ArgoCd(PathBuf);

impl ArgoCd {
    pub const NAMESPACE: &str = "argocd";

    /// The first call downloads Go modules, so it must be made outside a lab.
    pub fn build() -> Result<Self> {
        Toolset::PreviousHelm.install()?;
        go::cached_tools(MODULE, "argo-cd", "github.com/argoproj/argo-cd/v2/common", &["manifests/crds"]).map(Self)
    }

    /// They run on the control plane's network, with the project `default`.
    pub fn start(&self, lab: &Lab) -> Result<Vec<Daemon>> {
        lab.apply_crd_folder(&self.0.join("crds"))?;
        let metadata = |name| json!({"name": name, "namespace": Self::NAMESPACE, "labels": {"app.kubernetes.io/part-of": "argocd"}});
        let anything = json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}]});
        lab.apply(&[
            namespace(Self::NAMESPACE),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("argocd-cm")}),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata("argocd-secret"), "stringData": {"server.secretkey": "lab"}}),
            json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": metadata("default"), "spec": anything}),
        ])?;
        let home = lab.dir().join("argo-cd");
        std::fs::create_dir_all(&home)?;
        // This version cannot use Helm 4.
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path =
            env::join_paths(Toolset::PreviousHelm.program_dirs()?.into_iter().chain(env::split_paths(&inherited)))?;
        let start = |name: &str, arguments: &[&str]| {
            let mut command = lab.command(self.0.join("cmd"))?;
            command.args(["--redis=127.0.0.1:6379"]).args(arguments).env("ARGOCD_BINARY_NAME", name);
            command.env("PATH", &path).env("TMPDIR", &home).env("HOME", &home);
            command.env("ARGOCD_FAKE_IN_CLUSTER", "true").env("ARGOCD_GPG_ENABLED", "false");
            Daemon::start(&mut command, &lab.dir().join(format!("{name}.log")))
        };
        let mut cache = lab.wrap_command(Toolset::Valkey.command("valkey-server")?)?;
        Ok(vec![
            Daemon::start(
                cache.args(["--bind", "127.0.0.1", "--save", ""]).current_dir(&home),
                &home.join("cache.log"),
            )?,
            start("argocd-repo-server", &["--address=127.0.0.1"])?,
            start("argocd-application-controller", &["--repo-server=127.0.0.1:8081", "--namespace", Self::NAMESPACE])?,
        ])
    }
}
