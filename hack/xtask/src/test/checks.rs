//! The static checks: formatters, linters, and whether generated files are current.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use larder_lab::{Run, Toolset};

use super::stage;
use crate::{cargo, install};

const POLICIES: &str = "hack/policies";

pub fn run() -> Result<()> {
    let root = cargo::root();
    stage("rustfmt", || cargo::command(&["fmt", "--all", "--check"]).run())?;
    stage("clippy", || cargo::command(&["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"]).run())?;
    // With `--all-targets`, the programs of the gates and benchmarks can use features that only tests turn on.
    stage("programs alone", || cargo::command(&["check", "--workspace", "--bins"]).run())?;
    stage("shellcheck", || {
        Toolset::Lint.command("shellcheck")?.args(files(&root)?.into_iter().filter(|file| is_script(file))).run()
    })?;
    stage("gofmt", || {
        let unformatted = Toolset::Go.command("gofmt")?.arg("-l").arg(root.join("hack")).read()?;
        anyhow::ensure!(unformatted.is_empty(), "not formatted: {unformatted}");
        Ok(())
    })?;
    stage("actionlint", || {
        let workflows = files(&root.join(".github/workflows"))?;
        Toolset::Lint
            .command("actionlint")?
            .arg("-shellcheck")
            .arg(Toolset::Lint.program("shellcheck")?)
            .args(workflows)
            .run()
    })?;
    stage("policies", || {
        let conftest =
            |arguments: &[&str]| Toolset::Policy.command("conftest")?.current_dir(&root).args(arguments).run();
        conftest(&["fmt", "--check", POLICIES])?;
        conftest(&["verify", "--strict", "--policy", POLICIES])
    })?;
    // Not by its path: a build may have replaced this executable since it started.
    stage("generated files", || Command::new("/proc/self/exe").args(["generate", "--check"]).run())?;
    stage("helm lint", || {
        Toolset::Client.command("helm")?.current_dir(&root).args(["lint", "--strict", install::CHART]).run()
    })
}

/// Every file below `dir`, but for git's and cargo's own.
fn files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_file() {
            found.push(path);
        } else if entry.file_type()?.is_dir() && entry.file_name() != ".git" && !path.join("CACHEDIR.TAG").exists() {
            found.extend(files(&path)?);
        }
    }
    Ok(found)
}

fn is_script(file: &Path) -> bool {
    let mut start = Vec::new();
    file.extension().is_some_and(|extension| extension == "sh")
        || File::open(file).and_then(|file| file.take(80).read_to_end(&mut start)).is_ok()
            && has_shell_shebang(&String::from_utf8_lossy(&start))
}

fn has_shell_shebang(text: &str) -> bool {
    let interpreter = text.lines().next().and_then(|line| line.strip_prefix("#!"));
    interpreter.is_some_and(|line| line.split(['/', ' ']).any(|word| matches!(word, "sh" | "bash")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_are_known_by_their_first_line() {
        assert!(has_shell_shebang("#!/usr/bin/env bash\nset -e"));
        assert!(has_shell_shebang("#!/bin/sh -e"));
        assert!(!has_shell_shebang("#!/usr/bin/env python3\n# sh"));
        assert!(!has_shell_shebang("#![forbid(unsafe_code)]"));
    }
}
