//! What some modules of the cluster tests need beyond the shared lab.

use anyhow::Result;
use larder_lab::{CertManager, Olm, Toolset};

use crate::stage::stage;

/// By the start of a test's name. A lab has no route out to install these by.
const TOOLS: [(&str, &[Toolset]); 13] = [
    ("backups", &[Toolset::S3]),
    ("campaign", &[Toolset::S3]),
    ("monitoring", &[Toolset::Prometheus, Toolset::Promtool]),
    ("bundle", &[Toolset::Signing, Toolset::OperatorSdk]),
    ("shards::day_two", &[Toolset::S3]),
    ("network_policy::only_chosen", &[Toolset::Router, Toolset::Ipset]),
    ("gate", &[Toolset::Policy, Toolset::Manifests]),
    ("pipeline", &[Toolset::Signing]),
    ("scans", &[Toolset::Scanners]),
    ("builds", &[Toolset::Signing, Toolset::Compilers, Toolset::Emulator]),
    ("helm", &[Toolset::Signing, Toolset::PreviousHelm]),
    ("olm", &[Toolset::Signing]),
    ("fleet", &[Toolset::Signing]),
];

fn module(test: &str) -> &str {
    test.split("::").next().unwrap_or_default()
}

pub fn install_tools(tests: &[String]) -> Result<()> {
    for (name, toolsets) in TOOLS.into_iter().filter(|(name, _)| tests.iter().any(|test| test.starts_with(name))) {
        let install = || toolsets.iter().try_for_each(|toolset| toolset.install().map(drop));
        stage(&format!("install the tools of the {name} tests"), install)?;
    }
    if tests.iter().any(|test| module(test) == "gate") {
        stage("get OLM's CRDs", Olm::crds)?;
    }
    if tests.iter().any(|test| olm(test) || module(test) == "bundle") {
        stage("build OLM", Olm::build)?;
    }
    if tests.iter().any(|test| module(test) == "cert_manager") {
        stage("build cert-manager", CertManager::build)?;
    }
    if tests.iter().any(|test| module(test) == "builds") {
        stage("fetch the sources of a release build", crate::programs::fetch_sources)?;
    }
    Ok(())
}

/// It installs Larder itself, and so gets this many empty labs of its own.
pub fn own_labs(test: &str) -> usize {
    match module(test) {
        "helm" | "olm" => 1,
        "fleet" => 2,
        _ => 0,
    }
}

pub fn olm(test: &str) -> bool {
    matches!(module(test), "olm" | "fleet")
}
