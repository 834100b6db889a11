//! `cargo xtask test`

mod checks;
mod on_lab;
mod suites;

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use larder_lab::{Family, Lab, Toolset, lock, require_root};

use self::suites::{ClusterSuite, Selection};
use crate::operator_image::OperatorImage;

/// The cluster tests with this in their name run on IPv6 too.
const IPV6_TESTS: &str = "lifecycle";
/// The programs that only some modules of the cluster tests run. A lab has no route out to install them by.
const TOOLS_BY_MODULE: [(&str, &[Toolset]); 1] = [("gate", &[Toolset::Policy, Toolset::Manifests])];

#[derive(Args)]
pub struct Options {
    /// Run only the tests with this in their name, and no static checks
    filter: Option<String>,
    /// Also run the slow tests, and the lifecycle tests on an IPv6 lab
    #[arg(long)]
    full: bool,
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

pub fn run(options: Options) -> Result<()> {
    let started = Instant::now();
    let selection = Selection { filter: options.filter.as_deref(), slow: options.full };
    if selection.filter.is_none() {
        require_root()?;
        checks::run()?;
    }

    let unit_tests = stage("build the unit tests", || suites::unit_tests(selection))?;
    if !unit_tests.is_empty() {
        stage("unit tests", || suites::run_unit_tests(selection))?;
    }
    let suite = stage("build the cluster tests", ClusterSuite::build)?;
    let cluster_tests = suite.tests(selection)?;
    match selection.filter {
        _ if !cluster_tests.is_empty() => run_cluster_tests(&suite, cluster_tests, &options)?,
        None => bail!("there are no cluster tests"),
        Some(filter) => {
            let hint = if options.full { "" } else { " (the slow tests need --full)" };
            ensure!(!unit_tests.is_empty(), "no test matches {filter:?}{hint}");
        }
    }
    eprintln!("==> passed in {:.0?}", started.elapsed());
    Ok(())
}

fn run_cluster_tests(suite: &ClusterSuite, mut tests: Vec<String>, options: &Options) -> Result<()> {
    require_root()?;
    let (ipv4, ipv6) = (Lab::named(&options.name)?, Lab::named(&format!("{}-ipv6", options.name))?);
    install_tools(&tests)?;
    let image = stage("build the operator's image", || OperatorImage::build(options.release))?;
    // Two runs on one lab would cut each other's nodes.
    let _lock = lock(&format!("tests-on-{}", ipv4.name()))?;
    if !options.keep {
        crate::lab::take_down_on_signal(if options.full {
            vec![ipv4.clone(), ipv6.clone()]
        } else {
            vec![ipv4.clone()]
        })?;
    }

    let run = on_lab::Run { suite, image: &image, keep: options.keep };
    run.on(&ipv4, Family::Ipv4, &tests)?;
    if options.full {
        tests.retain(|name| name.contains(IPV6_TESTS));
        if tests.is_empty() {
            ensure!(options.filter.is_some(), "no cluster test has {IPV6_TESTS:?} in its name, so IPv6 is untested");
        } else {
            run.on(&ipv6, Family::Ipv6, &tests)?;
        }
    }
    Ok(())
}

fn install_tools(tests: &[String]) -> Result<()> {
    for (module, toolsets) in TOOLS_BY_MODULE {
        if tests.iter().any(|name| name.split("::").next() == Some(module)) {
            stage(&format!("install the tools of the {module} tests"), || {
                toolsets.iter().try_for_each(|toolset| toolset.install().map(drop))
            })?;
        }
    }
    Ok(())
}

/// Announces a step, and then how long it took.
fn stage<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    eprintln!("==> {name}");
    let started = Instant::now();
    let outcome = work();
    eprintln!(
        "==> {name}: {} in {:.1} s",
        if outcome.is_ok() { "ok" } else { "FAILED" },
        started.elapsed().as_secs_f32()
    );
    outcome.with_context(|| name.to_owned())
}
