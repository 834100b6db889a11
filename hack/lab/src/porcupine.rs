//! A linearizability checker, built from the Go module that linearizability/go.mod pins.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail};
use serde::Serialize;

use crate::command::Run;
use crate::tools::go;

const NAME: &str = "linearizability";
const MODULE: &go::Module = &[
    ("go.mod", include_str!("../linearizability/go.mod")),
    ("go.sum", include_str!("../linearizability/go.sum")),
    ("main.go", include_str!("../linearizability/main.go")),
];

pub struct Porcupine(PathBuf);

/// A write of a unique value that returns the value before it, or 0. Times are in nanoseconds.
#[derive(Serialize)]
pub struct Operation {
    pub key: String,
    pub value: u64,
    pub previous: u64,
    pub sent: u64,
    /// `None` if the outcome is unknown.
    pub answered: Option<u64>,
}

impl Porcupine {
    /// The first call downloads a Go module, so it must be made outside a lab.
    pub fn build() -> Result<Self> {
        Ok(Self(go::cached_program(MODULE, NAME)?))
    }

    pub fn is_linearizable(&self, history: &[Operation]) -> Result<bool> {
        match Command::new(&self.0).feed(&serde_json::to_string(history)?)?.trim() {
            "Ok" => Ok(true),
            "Illegal" => Ok(false),
            verdict => bail!("Porcupine did not finish: {verdict}"),
        }
    }
}
