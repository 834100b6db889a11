//! Running cargo on this workspace.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use larder_lab::Run;
use serde_json::Value;

/// The root of the workspace.
pub fn root() -> PathBuf {
    // Checkouts that share a target folder may share this executable, so the value at run time comes first.
    let package = env::var_os("CARGO_MANIFEST_DIR").map_or(env!("CARGO_MANIFEST_DIR").into(), PathBuf::from);
    package.ancestors().nth(2).unwrap_or(Path::new(".")).to_owned()
}

pub fn command(args: &[&str]) -> Command {
    let mut cargo = larder_preflight::cargo();
    cargo.current_dir(root()).args(args);
    cargo
}

/// The folder in which cargo builds this workspace.
pub fn target_dir() -> Result<PathBuf> {
    let metadata: Value = serde_json::from_str(&command(&["metadata", "--no-deps", "--format-version=1"]).read()?)?;
    metadata["target_directory"].as_str().map(PathBuf::from).context("cargo names no target folder")
}

/// Runs a cargo command that builds, and returns the executable of the target called `name`.
pub fn build(name: &str, args: &[&str]) -> Result<PathBuf> {
    let mut cargo = command(args);
    cargo.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit());
    let messages = cargo.read().map_err(|_| anyhow!("cannot build {name}"))?;
    executable(&messages, name).with_context(|| format!("cargo built no executable called {name}"))
}

fn executable(messages: &str, name: &str) -> Option<PathBuf> {
    messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == name)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_executable_is_told_from_libraries_and_other_programs() {
        let messages = r#"{"target": {"name": "agent"}, "executable": null}
{"target": {"name": "other"}, "executable": "/out/other"}
{"target": {"name": "agent"}, "executable": "/out/agent"}
{"reason": "build-finished"}"#;
        assert_eq!(executable(messages, "agent"), Some("/out/agent".into()));
        assert_eq!(executable(messages, "absent"), None);
    }
}
