//! Which cluster tests run in which lab, and when. Two labs run at a time, which is what 2 cores can carry.

use std::thread;

use anyhow::{Result, ensure};
use larder_lab::{IpFamily, Lab, Olm, lock, require_root};

use super::Options;
use super::lab_run::{LabRun, Preinstalled};
use super::prerequisites::{self, Labs};
use super::suites::ClusterSuite;
use crate::baseline::{Baseline, LAST_RELEASE};
use crate::programs::{self, Programs, SourceTree};
use crate::stage::stage;

/// The cluster tests with this in their name run on IPv6 too.
const IPV6_TESTS: &str = "lifecycle";

pub fn run(suite: &ClusterSuite, tests: &[String], options: &Options) -> Result<()> {
    require_root()?;
    let named = |suffix| Lab::named(&format!("{}{suffix}", options.name));
    let (ipv4, ipv6, own) = (named("")?, named("-ipv6")?, [named("-own")?, named("-own-2")?]);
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

    let run = &LabRun { suite, programs: &programs, keep: options.keep };
    let needing = |labs: &[Labs]| Vec::from_iter(tests.iter().filter(|it| labs.contains(&Labs::of(it))).cloned());
    let mut failures = thread::scope(|scope| {
        let beside = scope.spawn(|| on_own_labs(run, &own, &needing(&[Labs::One]), options));
        let shared = on_shared_labs(run, &ipv4, &ipv6, &needing(&[Labs::Shared]), options);
        let beside = beside.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Vec::from_iter(shared.err().into_iter().chain(beside))
    });
    if failures.is_empty() || !options.keep {
        failures.extend(on_own_labs(run, &own, &needing(&[Labs::Two, Labs::WithGate]), options));
    }
    let messages = Vec::from_iter(failures.iter().map(|failure| format!("{failure:#}")));
    ensure!(messages.is_empty(), "{}", messages.join("\n"));
    Ok(())
}

fn on_shared_labs(run: &LabRun, ipv4: &Lab, ipv6: &Lab, tests: &[String], options: &Options) -> Result<()> {
    let on_ipv6 = Vec::from_iter(tests.iter().filter(|name| options.full && name.contains(IPV6_TESTS)).cloned());
    ensure!(
        !on_ipv6.is_empty() || !options.full || !options.filters.is_empty(),
        "no cluster test has {IPV6_TESTS:?} in its name, so IPv6 is untested"
    );
    prerequisites::install_tools(tests)?;
    for (lab, family, tests) in [(ipv4, IpFamily::Ipv4, tests), (ipv6, IpFamily::Ipv6, &on_ipv6)] {
        if !tests.is_empty() {
            run.on_shared_lab(lab, family, tests)?;
        }
    }
    Ok(())
}

/// Returns the failures.
fn on_own_labs(run: &LabRun, labs: &[Lab], tests: &[String], options: &Options) -> Vec<anyhow::Error> {
    let run_one = |test: &String| {
        prerequisites::install_tools(std::slice::from_ref(test))?;
        let preinstalled = if prerequisites::last_release(test) {
            Preinstalled::Release(stage("build the last release", || Baseline::build(LAST_RELEASE, options.release))?)
        } else if prerequisites::olm(test) {
            Preinstalled::Olm(Olm::build()?)
        } else {
            Preinstalled::Nothing
        };
        run.on_own_labs(if Labs::of(test) == Labs::Two { labs } else { &labs[..1] }, &preinstalled, test.clone())
    };
    // The next test would replace the lab that `--keep` has kept.
    let most = if options.keep { 1 } else { tests.len() };
    tests.iter().filter_map(|test| run_one(test).err()).take(most).collect()
}
