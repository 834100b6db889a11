//! Licences, sources, secrets, misconfigurations and, with a network, known vulnerabilities.

use std::fs;

use anyhow::Result;
use larder_lab::{Run, Toolset, cache_dir};

use crate::generate::render;
use crate::programs::{self, Architecture};
use crate::release::attestations;
use crate::{cargo, install, yaml};

pub fn check(online: bool) -> Result<()> {
    let (root, scratch) = (cargo::root(), tempfile::tempdir()?);
    let mut deny = Toolset::Scanners.command("cargo-deny")?;
    deny.current_dir(&root).args(["--locked", "check", "--config", "hack/deny.toml", "licenses", "bans", "sources"]);
    deny.args(online.then_some("advisories")).run()?;

    let trivy = |arguments: &[&str]| {
        let mut trivy = Toolset::Scanners.command("trivy")?;
        trivy.current_dir(&root).args(arguments).args(["--quiet", "--exit-code=1", "--severity=HIGH,CRITICAL"]);
        trivy.args(["--ignorefile=hack/trivyignore.yaml", "--disable-telemetry", "--skip-version-check"]);
        trivy.arg("--cache-dir").arg(cache_dir()?.join("trivy"));
        anyhow::Ok(trivy)
    };
    trivy(&["filesystem", "--scanners=secret", "--skip-dirs=target", "."])?.run()?;
    let rendered = scratch.path().join("chart.yaml");
    fs::write(&rendered, yaml::write_all(&render::without_helm(&root.join(install::CHART), &[])?)?)?;
    trivy(&["config"])?.args((!online).then_some("--skip-check-update")).arg(rendered).run()?;
    if !online {
        eprintln!("SKIPPED: the scans for known vulnerabilities, which need --online");
        return Ok(());
    }
    let libraries = attestations::libraries(&programs::ALL, &[Architecture::Amd64, Architecture::Arm64])?;
    let sbom = scratch.path().join("sbom.json");
    fs::write(&sbom, attestations::sbom("larder", libraries).to_string())?;
    trivy(&["sbom"])?.arg(sbom).run()
}
