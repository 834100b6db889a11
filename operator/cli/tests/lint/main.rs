//! `kubectl larder lint`, run as a user would. The cluster tests hold the same corpus against the API server.

mod against;
mod corpus;
mod input;
mod output;

use std::{
    ffi::OsStr,
    fs,
    path::Path,
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

/// A directory to run in.
struct Workdir(TempDir);

struct RunResult {
    code: i32,
    /// Standard output, then standard error.
    text: String,
}

impl Workdir {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-larder"));
        command.arg("lint").args(arguments).current_dir(self.0.path()).env_clear();
        command
    }

    fn lint(&self, arguments: &[impl AsRef<OsStr>]) -> RunResult {
        self.command(arguments).output().unwrap().into()
    }

    fn path(&self) -> &Path {
        self.0.path()
    }
}

impl From<Output> for RunResult {
    fn from(output: Output) -> Self {
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Self { code: output.status.code().unwrap(), text }
    }
}

impl RunResult {
    #[track_caller]
    fn expect(&self, code: i32, part: &str) {
        assert!(self.code == code && self.text.contains(part), "exit code {}:\n{}", self.code, self.text);
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}:\n{}", self.text))
    }
}

/// `metadata` and `spec` are the insides of braces, on lines 3 and 4.
fn manifest(metadata: &str, spec: &str) -> String {
    format!("apiVersion: cache.larder.dev/v1\nkind: RedisCluster\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n")
}
