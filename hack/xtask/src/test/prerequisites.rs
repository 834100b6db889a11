//! What some modules of the cluster tests need beyond the shared lab.

use anyhow::Result;
use larder_lab::{CertManager, ClientLibrary, Olm, Porcupine, Toolset};

use crate::stage::stage;

/// The tools that tests need, by the start of the test's name. They are installed first, since a lab has no network.
const TOOLS: [(&str, &[Toolset]); 14] = [
    ("backups", &[Toolset::S3]),
    ("campaign", &[Toolset::S3]),
    ("monitoring", &[Toolset::Prometheus, Toolset::Promtool]),
    ("bundle", &[Toolset::Signing, Toolset::OperatorSdk]),
    ("shards::day_two", &[Toolset::S3]),
    ("network_policy::only_chosen", &[Toolset::Router, Toolset::Ipset]),
    ("manifest_checks", &[Toolset::Policy, Toolset::Manifests]),
    ("pipeline", &[Toolset::Signing]),
    ("scans", &[Toolset::Scanners]),
    ("builds", &[Toolset::Signing, Toolset::Compilers, Toolset::Emulator]),
    ("helm", &[Toolset::Signing, Toolset::PreviousHelm]),
    ("olm", &[Toolset::Signing]),
    ("fleet", &[Toolset::Signing]),
    ("upgrade", &[Toolset::S3]),
];

fn module(test: &str) -> &str {
    test.split("::").next().unwrap_or_default()
}

pub fn install_tools(tests: &[String]) -> Result<()> {
    for (name, toolsets) in TOOLS.into_iter().filter(|(name, _)| tests.iter().any(|test| test.starts_with(name))) {
        let install = || toolsets.iter().try_for_each(|toolset| toolset.install().map(drop));
        stage(&format!("install the tools of the {name} tests"), install)?;
    }
    if tests.iter().any(|test| module(test) == "manifest_checks") {
        stage("get OLM's CRDs", Olm::crds)?;
    }
    if tests.iter().any(|test| olm(test) || module(test) == "bundle") {
        stage("build OLM", Olm::build)?;
    }
    if tests.iter().any(|test| module(test) == "cert_manager") {
        stage("build cert-manager", CertManager::build)?;
    }
    if tests.iter().any(|test| matches!(module(test), "campaign" | "outages" | "shards")) {
        stage("build the linearizability checker", Porcupine::build)?;
    }
    if tests.iter().any(|test| module(test) == "libraries") {
        stage("build the applications", ClientLibrary::build_all)?;
    }
    if tests.iter().any(|test| module(test) == "builds") {
        stage("fetch the sources of a release build", crate::programs::fetch_sources)?;
    }
    Ok(())
}

/// How many labs of its own a test gets. A test needs one if it decides how Larder is installed.
pub fn own_labs(test: &str) -> usize {
    match module(test) {
        "helm" | "olm" | "upgrade" => 1,
        "fleet" => 2,
        _ => 0,
    }
}

/// Whether the test's lab starts with the last release installed.
pub fn last_release(test: &str) -> bool {
    module(test) == "upgrade"
}

/// Whether the test's labs start with OLM installed.
pub fn olm(test: &str) -> bool {
    matches!(module(test), "olm" | "fleet")
}
