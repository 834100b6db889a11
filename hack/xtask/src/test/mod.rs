//! `cargo xtask test`

mod checks;
mod lab_run;
mod prerequisites;
mod suites;

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use clap::Args;
use larder_lab::{IpFamily, Lab, Olm, lock, require_root};

use self::lab_run::{LabRun, Preinstalled};
use self::suites::{ClusterSuite, Selection, Variables};
use crate::baseline::{Baseline, LAST_RELEASE};
use crate::programs::{self, Programs, SourceTree};
use crate::stage::stage;

/// The cluster tests with this in their name run on IPv6 too.
const IPV6_TESTS: &str = "lifecycle";

#[derive(Args)]
pub struct Options {
    /// Run only the tests with one of these in their name, and no static checks
    filters: Vec<String>,
    /// Also run the slow tests, and the lifecycle tests on an IPv6 lab
    #[arg(long)]
    full: bool,
    /// The seed of the randomised tests and the fuzzers
    #[arg(long, default_value = "0")]
    seed: u64,
    /// Run the randomised tests and the fuzzers for much longer
    #[arg(long)]
    long: bool,
    /// Use the test lab if it is running, and leave it running
    #[arg(long)]
    keep: bool,
    /// Build the operator and the agent with optimisation
    #[arg(long)]
    release: bool,
    /// The name of the test lab
    #[arg(long, default_value = "test")]
    name: String,
}

impl Options {
    /// The options of a release's gate: every test, with the optimised programs that will be published.
    pub fn for_release() -> Self {
        Self { filters: Vec::new(), full: true, seed: 0, long: false, keep: false, release: true, name: "test".into() }
    }

    /// The seed and the length, as the variables that larder-campaign reads.
    fn variables(&self) -> Variables {
        [("LARDER_TEST_SEED", self.seed.to_string()), ("LARDER_TEST_LONG", self.long.to_string())]
    }
}

pub fn run(options: Options) -> Result<()> {
    let started = Instant::now();
    let selection = Selection { filters: &options.filters, slow: options.full };
    if selection.filters.is_empty() {
        require_root()?;
        checks::run()?;
    }

    let unit_tests = stage("build the unit tests", || suites::unit_tests(selection))?;
    if !unit_tests.is_empty() {
        stage("unit tests", || suites::run_unit_tests(selection, options.variables()))?;
    }
    let suite = stage("build the cluster tests", || ClusterSuite::build(options.variables()))?;
    let cluster_tests = suite.tests(selection)?;
    match selection.filters {
        _ if !cluster_tests.is_empty() => run_cluster_tests(&suite, cluster_tests, &options)?,
        [] => bail!("there are no cluster tests"),
        filters => {
            let hint = if options.full { "" } else { " (the slow tests need --full)" };
            ensure!(!unit_tests.is_empty(), "no test matches {filters:?}{hint}");
        }
    }
    eprintln!("==> passed in {:.0?}", started.elapsed());
    Ok(())
}

fn run_cluster_tests(suite: &ClusterSuite, tests: Vec<String>, options: &Options) -> Result<()> {
    require_root()?;
    let named = |suffix| Lab::named(&format!("{}{suffix}", options.name));
    let (ipv4, ipv6, own) = (named("")?, named("-ipv6")?, [named("-own")?, named("-own-2")?]);
    prerequisites::install_tools(&tests)?;
    let build_last_release = || stage("build the last release", || Baseline::build(LAST_RELEASE, options.release));
    let last_release =
        tests.iter().any(|test| prerequisites::last_release(test)).then(build_last_release).transpose()?;
    let programs = stage("build the static programs", || {
        Programs::for_this_machine(SourceTree::WorkingTree, options.release, &programs::ALL)
    })?;
    // Not by its path: a build may have replaced this executable since it started.
    std::fs::copy("/proc/self/exe", programs.path("xtask"))?;
    // Two runs on one lab would cut each other's nodes.
    let _lock = lock(&format!("tests-on-{}", ipv4.name()))?;
    if !options.keep {
        crate::lab::take_down_on_signal([&ipv4, &ipv6, &own[0], &own[1]].map(Lab::clone).into())?;
    }

    let run = LabRun { suite, programs: &programs, keep: options.keep };
    let (with_own_labs, mut shared): (Vec<_>, Vec<_>) =
        tests.into_iter().partition(|test| prerequisites::own_labs(test) > 0);
    if !shared.is_empty() {
        run.on_shared_lab(&ipv4, IpFamily::Ipv4, &shared)?;
    }
    shared.retain(|name| options.full && name.contains(IPV6_TESTS));
    if !shared.is_empty() {
        run.on_shared_lab(&ipv6, IpFamily::Ipv6, &shared)?;
    } else if options.full {
        ensure!(!options.filters.is_empty(), "no cluster test has {IPV6_TESTS:?} in its name, so IPv6 is untested");
    }
    for test in with_own_labs {
        let preinstalled = match &last_release {
            Some(release) if prerequisites::last_release(&test) => Preinstalled::Release(release),
            _ if prerequisites::olm(&test) => Preinstalled::Olm(Olm::build()?),
            _ => Preinstalled::Nothing,
        };
        run.on_own_labs(&own[..prerequisites::own_labs(&test)], &preinstalled, test)?;
    }
    Ok(())
}
