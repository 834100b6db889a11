//! What a commit must pass before it is released.

mod canary;
mod compatibility;
mod lab;
mod schemas;
mod security;
mod upgrade;

use std::path::PathBuf;
use std::thread;

use anyhow::Result;
use clap::{Args, Subcommand};
use semver::Version;

use super::registry::RegistryClient;
use super::site::Site;
use crate::programs::{self, Programs, SourceTree};
use crate::stage::stage;
use crate::{operator_image, test};

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    gate: Gate,
}

#[derive(Subcommand)]
enum Gate {
    /// Scan for licences, secrets and misconfigurations, with cargo-deny and Trivy
    Security {
        /// Also run the scans that download a database of vulnerabilities
        #[arg(long)]
        online: bool,
    },
    /// Check that this checkout's CRDs and chart accept everything that a release's did
    Compatibility {
        from: Version,
        #[command(flatten)]
        site: Site,
    },
    /// Upgrade from a published release to this checkout while clients write, in a lab of its own
    Upgrade {
        from: Version,
        #[command(flatten)]
        site: Site,
        #[command(flatten)]
        registry_client: RegistryClient,
        /// Use a debug build of this checkout
        #[arg(long)]
        debug: bool,
    },
    /// Try this checkout's operator as a canary in three namespaces, beside a published release, in a lab of its own
    Canary {
        /// Without it, this checkout is the current operator too
        from: Option<Version>,
        #[command(flatten)]
        site: Site,
        #[command(flatten)]
        registry_client: RegistryClient,
        /// How long the caches must stay Ready
        #[arg(long, default_value = canary::SOAK)]
        soak: String,
        /// Try the static programs in this folder, instead of building any
        #[arg(long, value_name = "DIR")]
        programs: Option<PathBuf>,
    },
}

/// One gate alone. The checks and the tests are `cargo xtask test`.
pub fn run(Options { gate }: Options) -> Result<()> {
    match gate {
        Gate::Security { online } => security::check(online),
        Gate::Compatibility { from, site } => compatibility::check(&site, &from),
        Gate::Upgrade { from, site, registry_client, debug } => {
            let candidate = Programs::for_this_machine(SourceTree::WorkingTree, !debug, &operator_image::PROGRAMS)?;
            upgrade::check(&site, &from, registry_client, &candidate)
        }
        Gate::Canary { from, site, registry_client, soak, programs } => {
            let candidate = programs.map_or_else(optimised, |folder| Programs::copied_from(&folder, &programs::ALL))?;
            canary::check(&site, from.as_ref(), registry_client, &candidate, &soak)
        }
    }
}

/// Runs every gate, and returns what `build` has made. It runs during the canary's soak, when the machine is idle.
pub(super) fn all<T: Send>(
    site: &Site,
    version: &Version,
    online: bool,
    registry_client: RegistryClient,
    build: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let candidate = stage("build the candidate", optimised)?;
    test::run(test::Options::for_release())?;
    stage("security scan", || security::check(online))?;
    let state = site.find_state()?.unwrap_or_default();
    // A yanked version has users too.
    for earlier in state.versions.0.keys().filter(|earlier| *earlier < version) {
        stage(&format!("compatibility with {earlier}"), || compatibility::check(site, earlier))?;
    }
    for previous in state.versions.before(version) {
        stage(&format!("upgrade from {previous}"), || upgrade::check(site, previous, registry_client, &candidate))?;
    }
    let newest = state.versions.before(version).into_iter().max();
    thread::scope(|scope| {
        let built = scope.spawn(build);
        stage("canary", || canary::check(site, newest, registry_client, &candidate, canary::SOAK))?;
        built.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn optimised() -> Result<Programs> {
    Programs::for_this_machine(SourceTree::WorkingTree, true, &programs::ALL)
}
