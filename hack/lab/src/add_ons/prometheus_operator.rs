//! The Prometheus Operator, built from the Go module that prometheus-operator/go.mod pins.

use std::path::PathBuf;

use anyhow::Result;

use crate::daemon::Daemon;
use crate::image::{Image, ImageConfig, Rootfs};
use crate::lab::{Lab, REGISTRY};
use crate::tools::{Toolset, go};

const MODULE: &go::Module = &[
    ("go.mod", include_str!("../../prometheus-operator/go.mod")),
    ("go.sum", include_str!("../../prometheus-operator/go.sum")),
];

pub struct PrometheusOperator(PathBuf);

impl PrometheusOperator {
    /// The first call downloads Go modules, so it must be made outside a lab.
    pub fn build() -> Result<Self> {
        Toolset::Prometheus.install()?;
        let package = "github.com/prometheus-operator/prometheus-operator/cmd/operator";
        go::cached_tools(MODULE, "prometheus-operator", package, &["example/prometheus-operator-crd"]).map(Self)
    }

    /// What the resources of the kind `Prometheus` must give as their `version`.
    pub fn server_version() -> Result<String> {
        Ok(format!("v{}", Toolset::Prometheus.version("prometheus")?))
    }

    /// The operator runs on the control plane's network, and its servers as pods.
    pub fn start(&self, lab: &Lab) -> Result<Daemon> {
        let (rootfs, layout, repository) = (Rootfs::new()?, tempfile::tempdir()?, format!("{REGISTRY}/prometheus"));
        let (server, image) =
            (Toolset::Prometheus.program("prometheus")?, format!("{repository}:{}", Self::server_version()?));
        rootfs.copy(&server, "/bin/prometheus")?;
        rootfs.copy(&self.0.join("prometheus-config-reloader"), "/bin/prometheus-config-reloader")?;
        let settings = ImageConfig { entrypoint: &["/bin/prometheus"], user: "65534", ..ImageConfig::default() };
        Image::pack(&rootfs, &settings, layout.path())?.push(lab.command("crane")?.arg("--insecure"), &image)?;
        lab.apply_crd_folder(&self.0.join("crds"))?;
        let mut operator = lab.command(self.0.join("operator"))?;
        operator.args(["--web.listen-address=127.0.0.1:0", "--prometheus-config-reloader", &image]);
        operator.args([
            "--config-reloader-cpu-limit=0",
            "--config-reloader-memory-limit=0",
            "--prometheus-default-base-image",
            &repository,
        ]);
        Daemon::start(&mut operator, &lab.dir().join("prometheus-operator.log"))
    }
}
