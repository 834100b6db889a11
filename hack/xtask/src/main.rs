//! Larder's development tasks: `cargo xtask --help`.

mod cargo;
mod lab;

use std::process::ExitCode;

use clap::Parser;

/// Larder's development tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run a real Kubernetes cluster on this machine
    Lab(lab::Options),
}

fn main() -> ExitCode {
    larder_lab::run_helper_if_asked();
    let outcome = match Task::parse() {
        Task::Lab(options) => lab::run(options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
