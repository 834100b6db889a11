//! `cargo xtask test`

mod checks;
mod lab_run;
mod prerequisites;
mod schedule;
mod suites;

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use clap::Args;
use larder_lab::require_root;

use self::suites::{ClusterSuite, Selection, Variables};
use crate::stage::stage;

#[derive(Args)]
pub struct Options {
    /// Run only the tests with one of these in their name, and no static checks
    filters: Vec<String>,
    /// Also run the slow tests, and some tests on IPv6 and on the oldest Kubernetes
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
    let mut cluster_tests = suite.tests(selection)?;
    let mut skipped = Vec::new();
    cluster_tests.retain(|test| {
        let why = prerequisites::missing(test);
        skipped.extend(why.as_ref().map(|why| format!("SKIPPED {test}: {why}")));
        why.is_none()
    });
    match selection.filters {
        _ if !cluster_tests.is_empty() => schedule::run(&suite, &cluster_tests, &options)?,
        _ if !skipped.is_empty() => bail!("{}", skipped.join("\n")),
        [] => bail!("there are no cluster tests"),
        filters => {
            let hint = if options.full { "" } else { " (the slow tests need --full)" };
            ensure!(!unit_tests.is_empty(), "no test matches {filters:?}{hint}");
        }
    }
    skipped.iter().for_each(|line| eprintln!("==> {line}"));
    let but = if skipped.is_empty() { "" } else { ", but for the skipped tests" };
    eprintln!("==> passed in {:.0?}{but}", started.elapsed());
    Ok(())
}
