//! Building, listing and running the two suites: the unit tests, and the tests on a cluster.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use larder_lab::{Lab, Run};

use crate::cargo;
use crate::programs::Programs;

const UNIT_TESTS: [&str; 4] = ["test", "--workspace", "--exclude", "larder-e2e"];
/// Cluster tests mostly wait, so more of them can run at once than there are cores.
const CLUSTER_THREADS: &str = "--test-threads=4";

pub type Variables = [(&'static str, String); 2];

/// Which tests were asked for. The slow ones are those marked `#[ignore]`.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub filters: &'a [String],
    pub slow: bool,
}

pub fn unit_tests(selection: Selection) -> Result<Vec<String>> {
    list(selection, || {
        let mut cargo = cargo::command(&UNIT_TESTS);
        cargo.args(["--quiet", "--"]);
        cargo
    })
}

pub fn run_unit_tests(selection: Selection, variables: Variables) -> Result<()> {
    let slow = selection.slow.then_some("--include-ignored");
    cargo::command(&UNIT_TESTS)
        .envs(variables)
        .args(["--quiet", "--no-fail-fast", "--"])
        .args(slow)
        .args(selection.filters)
        .run()
}

/// The test program of larder-e2e. It is built outside the lab, where cargo can reach its registry.
pub struct ClusterSuite {
    program: PathBuf,
    variables: Variables,
}

impl ClusterSuite {
    pub fn build(variables: Variables) -> Result<Self> {
        // With the whole workspace selected, dependencies get the features that the unit tests were built with.
        let program = cargo::build("cluster", &["test", "--workspace", "--test", "cluster", "--no-run"])?;
        Ok(Self { program, variables })
    }

    pub fn tests(&self, selection: Selection) -> Result<Vec<String>> {
        list(selection, || Command::new(&self.program))
    }

    pub fn run(&self, lab: &Lab, image: &str, programs: &Programs, tests: &[String]) -> Result<()> {
        let package = cargo::root().join("operator/e2e");
        let panics = tempfile::NamedTempFile::new_in(lab.dir())?;
        let status = lab
            .command(&self.program)?
            .current_dir(&package)
            .env("CARGO_MANIFEST_DIR", &package)
            .envs(self.variables.clone())
            .env("LARDER_TEST_IMAGE", image)
            .env("LARDER_TEST_PROGRAMS", programs.folder())
            .env("LARDER_TEST_PANICS", panics.path())
            .args([CLUSTER_THREADS, "--include-ignored", "--exact"])
            .args(tests)
            .status()?;
        ensure!(status.success(), "some failed ({status})\n{}", std::fs::read_to_string(panics.path())?);
        Ok(())
    }
}

fn list(selection: Selection, harness: impl Fn() -> Command) -> Result<Vec<String>> {
    let names = |only: Option<&str>| {
        let mut harness = harness();
        harness.args(["--list"]).args(only).args(selection.filters).stderr(Stdio::inherit());
        harness.read().map(|listing| test_names(&listing))
    };
    let mut selected = names(None)?;
    if !selection.slow {
        let slow = names(Some("--ignored"))?;
        selected.retain(|name| !slow.contains(name));
    }
    Ok(selected)
}

fn test_names(listing: &str) -> Vec<String> {
    listing.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tests_are_taken_from_a_listing() {
        assert_eq!(test_names("redis::lifecycle: test\nspeed: benchmark\n\n1 test, 1 benchmark"), ["redis::lifecycle"]);
    }
}
