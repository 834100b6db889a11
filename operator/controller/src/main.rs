//! The operator. `rediscluster`, `redisbackup` and `memcached` are its controllers, and `operator` starts them.
//!
//! From the bottom up, each module imports only from those before it: `observability`, `runtime`, `images`,
//! `kubernetes`, `tls`, `workload`, `agents`, the controllers, `webhook` and `policies`, `event_handlers`, `canary`, `operator`.

mod agents;
mod args;
mod canary;
mod event_handlers;
mod images;
mod kubernetes;
mod memcached;
mod observability;
mod olm;
mod operator;
mod policies;
mod redisbackup;
mod rediscluster;
mod runtime;
mod self_test;
mod tls;
mod webhook;
mod workload;

use std::process::ExitCode;

use clap::Parser;
use larder_telemetry::{LogOrigin, Program};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Whether a module's code runs only within reconciles, so that each of its log lines should have a trace ID.
fn is_traced(module: &str) -> bool {
    let is_in = |parts: &[&str]| parts.iter().any(|part| module.contains(part));
    is_in(&["::kubernetes", "::workload", "::redis", "::memcached", "::agents", "::reconcile_logger"])
        && !is_in(&["::connection", "::storage_migration"])
}

/// Each agent takes a socket, and a container's soft limit may be 1,024.
fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit of open files");
    }
}

fn main() -> anyhow::Result<ExitCode> {
    observability::memory::limit_fragmentation();
    let mut args = args::Args::parse();
    args.images.add_related(
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?))),
    );
    let (env, cluster_id, pod_uid) = (args.environment.clone(), args.cluster_id.clone(), args.pod_uid.clone());
    larder_telemetry::set_origin(LogOrigin { env, cluster_id, pod_uid, subject: Vec::new() });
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
