//! Larder's development tasks: `cargo xtask --help`.

mod bench;
mod cargo;
mod cluster;
mod demo;
mod generate;
mod install;
mod lab;
mod operator_image;
mod test;

use std::process::ExitCode;

use clap::Parser;

/// Larder's development tasks
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install Larder, create a RedisCluster and a Memcached, and write and read through each
    Demo(demo::Options),
    /// Run the static checks, the unit tests and the tests on a real cluster
    Test(test::Options),
    /// Run a real Kubernetes cluster on this machine
    Lab(lab::Options),
    /// Measure, on a real cluster
    Bench(bench::Options),
    /// Write the CRDs, the RBAC rules, the chart's values and the API reference
    Generate {
        /// Write nothing, and fail if a file is out of date
        #[arg(long)]
        check: bool,
    },
}

fn main() -> ExitCode {
    larder_lab::run_helper_if_asked();
    let outcome = match Task::parse() {
        Task::Demo(options) => demo::run(options),
        Task::Test(options) => test::run(options),
        Task::Bench(options) => bench::run(options),
        Task::Lab(options) => lab::run(options),
        Task::Generate { check } => generate::run(check),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
