//! Larder's development tasks: `cargo xtask --help`.

mod baseline;
mod bench;
mod cargo;
mod channels;
mod cluster;
mod demo;
mod generate;
mod image_target;
mod install;
mod lab;
mod operator_image;
mod programs;
mod release;
mod stage;
mod test;
mod yaml;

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
    /// Run a benchmark on a real cluster
    Bench(bench::Options),
    /// Check, build, sign and publish this commit, into the preview channel
    Release(Box<release::Options>),
    /// Put a released version into the stable channel too, with no rebuild
    Promote(release::publish::ChannelChange),
    /// Remove a version from both channels, so that upgrades skip it
    Yank(release::publish::ChannelChange),
    /// Check the signatures, attestations and checksums of what is published
    Verify(release::verify::Options),
    /// Copy releases to another registry, with the engines' images and the signatures
    Mirror(release::mirror::Options),
    /// Run one of the checks that a release must pass
    Gate(release::gates::Options),
    /// Make the keys that sign a release
    Keys {
        /// A new folder for them
        folder: std::path::PathBuf,
    },
    /// Write the CRDs, the RBAC rules, the chart's values, the API reference, the bundle and the catalog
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
        Task::Release(options) => release::run(*options),
        Task::Promote(change) => release::publish::promote(change),
        Task::Yank(change) => release::publish::yank(change),
        Task::Verify(options) => release::verify::run(options),
        Task::Mirror(options) => release::mirror::run(options),
        Task::Gate(options) => release::gates::run(options),
        Task::Keys { folder } => release::keys::generate(&folder),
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
