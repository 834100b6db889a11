//! The operator. `runtime` watches and schedules, `reconcile` has the stages that all kinds share, `workload` the
//! pods that caches run, `webhook` guards the API, and each kind has a folder of its own.

mod args;
mod backup;
mod memcached;
mod olm;
mod operator;
mod reconcile;
mod redis;
mod runtime;
mod self_test;
mod store;
mod tls;
mod wakes;
mod webhook;
mod workload;

use std::process::ExitCode;

use clap::Parser;
use larder_telemetry::{Origin, Program};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Whether a module's code runs only within reconciles.
fn is_traced(module: &str) -> bool {
    let is_in = |parts: &[&str]| parts.iter().any(|part| module.contains(part));
    is_in(&["::reconcile", "::workload", "::redis", "::memcached", "::backup", "::store", "::narration"])
        && !is_in(&["::dialler", "::migration"])
}

/// Each agent takes a socket, and a container's soft limit may be 1,024.
fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit of open files");
    }
}

fn main() -> anyhow::Result<ExitCode> {
    let mut args = args::Args::parse();
    args.images.add_related(
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
    );
    let (env, cluster_id, pod_uid) = (args.environment.clone(), args.cluster_id.clone(), args.pod_uid.clone());
    larder_telemetry::set_origin(Origin { env, cluster_id, pod_uid, subject: Vec::new() });
    let _flush = larder_telemetry::init(&args.log, Program { service_name: larder_telemetry::OPERATOR, is_traced });
    raise_file_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(operator::run(args));
    runtime.shutdown_background();
    if let Err(error) = &result {
        tracing::error!(error = format!("{error:#}"), "the operator has stopped");
    }
    Ok(if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
