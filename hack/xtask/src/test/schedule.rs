//! Which cluster tests run in which lab, and when. Two labs run at a time, which is what 2 cores can carry.

use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::{Result, ensure};
use larder_lab::{Lab, Olm, Variant, lock, require_root};

use super::Options;
use super::lab_run::{LabRun, Preinstalled};
use super::prerequisites::{self, Labs};
use super::suites::ClusterSuite;
use crate::baseline::{Baseline, LAST_RELEASE};
use crate::programs::{self, Programs, SourceTree};
use crate::stage::stage;

/// The cluster tests with this in their name run on IPv6 too.
const IPV6_TESTS: &str = "lifecycle";
/// The tests whose names start with one of these run on the oldest Kubernetes too.
const OLDEST_KUBERNETES_TESTS: [&str; 4] = ["lifecycle::", "crashes::", "planned::", "shards::placement::"];
/// With the slow tests, each of these modules takes over ten minutes, mostly with one test at a time. So it runs in a lab
/// beside the other modules. Two labs with four busy tests each would starve them.
const LONG_MODULES: [&str; 2] = ["outages", "campaign"];
/// How the names of the labs end that a test has to itself.
const OWN_LABS: [&str; 2] = ["-own", "-own-2"];

#[derive(Debug, PartialEq)]
enum Job {
    /// Tests that share a lab. Its name ends in `suffix`.
    Shared { suffix: String, variant: Variant, tests: Vec<String> },
    /// A test that starts with new labs.
    Own(String),
}

pub fn run(suite: &ClusterSuite, tests: &[String], options: &Options) -> Result<()> {
    require_root()?;
    ensure!(
        !options.full || !options.filters.is_empty() || tests.iter().any(|name| name.contains(IPV6_TESTS)),
        "no cluster test has {IPV6_TESTS:?} in its name, so IPv6 is untested"
    );
    let programs = stage("build the static programs", || {
        Programs::for_this_machine(SourceTree::WorkingTree, options.release, &programs::ALL)
    })?;
    // Not by its path: a build may have replaced this executable since it started.
    std::fs::copy("/proc/self/exe", programs.path("xtask"))?;
    // Two runs on one lab would cut each other's nodes.
    let _lock = lock(&format!("tests-on-{}", options.name))?;

    let run = &LabRun { suite, programs: &programs, keep: options.keep };
    let work = |jobs: &Mutex<std::vec::IntoIter<Job>>, own: &[&str]| {
        let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
        // The next test would replace the lab that `--keep` has kept.
        let most = if options.keep { 1 } else { usize::MAX };
        Vec::from_iter(std::iter::from_fn(next).filter_map(|job| job.run(run, own, options).err()).take(most))
    };
    let [with_one_lab, with_two_labs] = jobs(tests, options).map(|jobs| Mutex::new(jobs.into_iter()));
    let mut failures = thread::scope(|scope| {
        let beside = scope.spawn(|| work(&with_one_lab, &OWN_LABS[1..]));
        let mut failures = work(&with_one_lab, &OWN_LABS[..1]);
        failures.extend(beside.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        failures
    });
    if failures.is_empty() || !options.keep {
        failures.extend(work(&with_two_labs, &OWN_LABS));
    }
    let messages = Vec::from_iter(failures.iter().map(|failure| format!("{failure:#}")));
    ensure!(messages.is_empty(), "{}", messages.join("\n"));
    Ok(())
}

/// The jobs that need one lab, and those that need the whole machine. The long ones come first, so that both labs end at about the
/// same time.
fn jobs(tests: &[String], options: &Options) -> [Vec<Job>; 2] {
    let matching = |wanted: &dyn Fn(&str) -> bool| Vec::from_iter(tests.iter().filter(|it| wanted(it)).cloned());
    let shared = |suffix: &str, variant, wanted: &dyn Fn(&str) -> bool| {
        let tests = matching(&|test| Labs::of(test) == Labs::Shared && wanted(test));
        (!tests.is_empty()).then(|| Job::Shared { suffix: suffix.into(), variant, tests })
    };
    let own = |labs: &[Labs]| matching(&|test| labs.contains(&Labs::of(test))).into_iter().map(Job::Own);
    // `--keep` asks for the one lab that is running.
    let apart: &[&str] = if options.full && !options.keep { &LONG_MODULES } else { &[] };

    let mut with_one_lab =
        Vec::from_iter(shared("", Variant::Usual, &|it| !apart.contains(&prerequisites::module(it))));
    for module in apart {
        with_one_lab.extend(shared(&format!("-{module}"), Variant::Usual, &|it| prerequisites::module(it) == *module));
    }
    with_one_lab.extend(own(&[Labs::One]));
    with_one_lab.extend(shared("-ipv6", Variant::Ipv6, &|it| options.full && it.contains(IPV6_TESTS)));
    let runs_on_oldest = |test: &str| options.full && OLDEST_KUBERNETES_TESTS.iter().any(|it| test.starts_with(it));
    with_one_lab.extend(shared("-oldest", Variant::OldestKubernetes, &runs_on_oldest));
    [with_one_lab, own(&[Labs::Two, Labs::Alone]).collect()]
}

impl Job {
    /// `own` are those of [`OWN_LABS`] that no other job is using.
    fn run(self, run: &LabRun, own: &[&str], options: &Options) -> Result<()> {
        match self {
            Self::Shared { suffix, variant, tests } => {
                prerequisites::install_tools(&tests)?;
                run.on_shared_lab(&lab(&suffix, options)?, variant, &tests)
            }
            Self::Own(test) => {
                prerequisites::install_tools(std::slice::from_ref(&test))?;
                let preinstalled = preinstalled(&test, options)?;
                let suffixes = if Labs::of(&test) == Labs::Two { own } else { &own[..1] };
                let labs = suffixes.iter().map(|suffix| lab(suffix, options)).collect::<Result<Vec<_>>>()?;
                run.on_own_labs(&labs, &preinstalled, test)
            }
        }
    }
}

fn preinstalled(test: &str, options: &Options) -> Result<Preinstalled> {
    Ok(if prerequisites::last_release(test) {
        Preinstalled::Release(stage("build the last release", || Baseline::build(LAST_RELEASE, options.release))?)
    } else if prerequisites::working_tree(test) {
        Preinstalled::WorkingTree
    } else if prerequisites::olm(test) {
        Preinstalled::Olm(Olm::build()?)
    } else {
        Preinstalled::Nothing
    })
}

/// One of this run's labs. Ctrl-C takes it down, unless it is to be kept.
fn lab(suffix: &str, options: &Options) -> Result<Lab> {
    let lab = Lab::named(&format!("{}{suffix}", options.name))?;
    if !options.keep {
        crate::lab::take_down_on_signal(vec![lab.clone()])?;
    }
    Ok(lab)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTS: [&str; 5] = ["api::a", "fleet::a", "helm::a", "lifecycle::a", "outages::a"];

    fn shared(suffix: &str, variant: Variant, tests: &[&str]) -> Job {
        Job::Shared { suffix: suffix.into(), variant, tests: tests.iter().map(|it| it.to_string()).collect() }
    }

    #[test]
    fn a_full_run_has_each_test_once_and_the_lifecycle_tests_on_each_variant_too() {
        let [with_one_lab, with_two_labs] = jobs(&TESTS.map(String::from), &Options::for_release());
        let expected = [
            shared("", Variant::Usual, &["api::a", "lifecycle::a"]),
            shared("-outages", Variant::Usual, &["outages::a"]),
            Job::Own("helm::a".into()),
            shared("-ipv6", Variant::Ipv6, &["lifecycle::a"]),
            shared("-oldest", Variant::OldestKubernetes, &["lifecycle::a"]),
        ];
        assert_eq!(with_one_lab, expected);
        assert_eq!(with_two_labs, [Job::Own("fleet::a".into())]);
    }

    #[test]
    fn a_kept_lab_gets_the_long_modules_too() {
        let [with_one_lab, _] = jobs(&TESTS.map(String::from), &Options { keep: true, ..Options::for_release() });
        assert_eq!(with_one_lab[0], shared("", Variant::Usual, &["api::a", "lifecycle::a", "outages::a"]));
    }
}
