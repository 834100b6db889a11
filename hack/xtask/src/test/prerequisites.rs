//! What some modules of the cluster tests need beyond the shared lab.

use anyhow::Result;
use larder_lab::{ArgoCd, CertManager, ClientLibrary, Ocm, Olm, OlmV1, Porcupine, PrometheusOperator, Run, Toolset};

use crate::stage::stage;

/// The tools that tests need, by the start of the test's name. They are installed first, since a lab has no network.
const TOOLS: [(&str, &[Toolset]); 20] = [
    ("backups", &[Toolset::S3]),
    ("campaign", &[Toolset::S3]),
    ("monitoring", &[Toolset::Prometheus, Toolset::Promtool]),
    ("bundle", &[Toolset::Signing, Toolset::OperatorSdk]),
    ("shards::day_two", &[Toolset::S3]),
    ("network_policy::only_chosen", &[Toolset::Router, Toolset::Ipset]),
    ("external::the_network_policy", &[Toolset::Router, Toolset::Ipset]),
    ("manifest_checks", &[Toolset::Policy, Toolset::Manifests]),
    ("pipeline", &[Toolset::Signing]),
    ("gates", &[Toolset::Signing]),
    ("scans", &[Toolset::Scanners]),
    ("builds", &[Toolset::Signing, Toolset::Compilers, Toolset::Emulator]),
    ("helm", &[Toolset::Signing, Toolset::PreviousHelm]),
    ("olm", &[Toolset::Signing]),
    ("fleet", &[Toolset::Signing]),
    ("hub", &[Toolset::Signing]),
    ("argo_cd", &[Toolset::Signing, Toolset::S3]),
    ("prometheus_operator", &[Toolset::Signing]),
    ("upgrade", &[Toolset::S3]),
    ("standby", &[Toolset::S3, Toolset::Vde]),
];

const REAL_HUB: &str = "hub::a_real_hub";

/// Why the test cannot run here. Some need programs on `PATH`, which no pinned module builds.
pub fn missing(test: &str) -> Option<anyhow::Error> {
    match module(test) {
        "olm_v1" => OlmV1::find().err(),
        _ if test.starts_with(REAL_HUB) => Ocm::find().err(),
        _ => None,
    }
}

pub fn module(test: &str) -> &str {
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
    if tests.iter().any(|test| matches!(module(test), "cert_manager" | "olm_v1")) {
        stage("build cert-manager", CertManager::build)?;
    }
    if tests.iter().any(|test| module(test) == "hub") {
        stage("get Open Cluster Management's CRDs", Ocm::crds)?;
    }
    if tests.iter().any(|test| module(test) == "argo_cd") {
        stage("build Argo CD", ArgoCd::build)?;
    }
    if tests.iter().any(|test| module(test) == "prometheus_operator") {
        stage("build the Prometheus Operator", PrometheusOperator::build)?;
    }
    if tests.iter().any(|test| matches!(module(test), "campaign" | "outages" | "shards")) {
        stage("build the linearizability checker", Porcupine::build)?;
    }
    if tests.iter().any(|test| module(test) == "libraries") {
        stage("build the applications", ClientLibrary::build_all)?;
    }
    if tests.iter().any(|test| module(test) == "scans") {
        // cargo-deny reads the crates of every platform, which no build has downloaded.
        stage("fetch all crates", || crate::cargo::command(&["fetch", "--locked"]).run())?;
    }
    if tests.iter().any(|test| module(test) == "builds") {
        stage("fetch the sources of a release build", crate::programs::fetch_sources)?;
    }
    Ok(())
}

/// The labs that a test runs in. It needs its own if it decides how Larder is installed, or needs only a registry for a long time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Labs {
    Shared,
    One,
    Two,
    /// One, with no other test beside it.
    Alone,
}

impl Labs {
    pub fn of(test: &str) -> Self {
        match module(test) {
            "fleet" | "standby" => Self::Two,
            "hub" if test.starts_with(REAL_HUB) => Self::Two,
            // A gate starts a second lab itself, and the last release's agents lose their data when they are short of CPU.
            "gates" | "upgrade" | "overload" => Self::Alone,
            "helm" | "olm" | "olm_v1" | "hub" | "argo_cd" | "prometheus_operator" | "builds" => Self::One,
            _ => Self::Shared,
        }
    }
}

/// Whether the test's lab starts with the last release installed.
pub fn last_release(test: &str) -> bool {
    module(test) == "upgrade"
}

/// Whether the test's own labs start with Larder installed from the working tree.
pub fn working_tree(test: &str) -> bool {
    matches!(module(test), "standby" | "overload")
}

/// Whether the test's labs start with OLM installed.
pub fn olm(test: &str) -> bool {
    matches!(module(test), "olm" | "fleet" | "hub")
}
