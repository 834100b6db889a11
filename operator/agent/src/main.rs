//! The entrypoint of each cache container. It is statically linked, so it runs in any engine's image.

mod backup;
mod engine_log;
mod error_chain;
mod memcached;
mod pid1;
mod probes;
mod process;
mod random;
mod redis;
mod stream;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::Parser;
use larder_protocol::backup::StoreRequest;
use larder_telemetry::{LogArgs, Program, printable};

#[derive(Parser)]
#[command(version, about)]
struct AgentCli {
    #[command(subcommand)]
    command: Subcommand,
    #[command(flatten)]
    log: LogArgs,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Copy this program to PATH, so that a container with another image can run it
    Install { path: PathBuf },
    /// Run Valkey or Redis
    Redis(redis::RedisArgs),
    /// Freeze the engine with this process ID when a deadline passes. The agent of a primary runs this
    FenceTimer { engine: libc::pid_t },
    /// Run Memcached
    Memcached(memcached::MemcachedArgs),
    /// Write a backup to an object store, download one, or remove one
    Store {
        /// The operation and the bucket's URL, as JSON
        #[arg(long, env = larder_protocol::launch::env::WORK, value_parser = parse_request)]
        work: StoreRequest,
    },
    /// Run valkey-cli or redis-cli as the system user, which may use every command
    Cli {
        /// The server whose client to run
        #[arg(long, env = larder_protocol::launch::env::ENGINE)]
        engine: redis::EngineKind,
        /// The pod's shard number. If it is set, the client follows cluster redirections
        #[arg(long, env = larder_protocol::launch::env::SHARD)]
        shard: Option<u32>,
        /// Passed on to the client
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let AgentCli { command, log } = AgentCli::parse();
    let result = match command {
        Subcommand::Install { path } => install(&path),
        Subcommand::Cli { engine, shard, arguments } => redis::exec_client(engine, shard.is_some(), &arguments),
        Subcommand::FenceTimer { engine } => redis::run_watchdog(engine).context("cannot run the fence timer"),
        Subcommand::Store { work } => backup::run(&work),
        Subcommand::Redis(args) => supervise(&log, redis::run(args)).map(std::thread::sleep),
        Subcommand::Memcached(args) => supervise(&log, memcached::run(args)),
    };
    result.map_or_else(
        |error| {
            eprintln!("larder-agent: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn parse_request(text: &str) -> serde_json::Result<StoreRequest> {
    serde_json::from_str(text)
}

fn install(path: &PathBuf) -> anyhow::Result<()> {
    // Copy and then rename, because an init container can run again while the old copy is executing.
    let partial = path.with_extension("partial");
    std::fs::copy("/proc/self/exe", &partial)
        .and_then(|_| std::fs::rename(&partial, path))
        .with_context(|| format!("cannot install the agent as {}", path.display()))
}

fn supervise<T>(log: &LogArgs, agent: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    pid1::fork_below_pid_1()?;
    process::raise_open_files_limit()?;
    let _flush = larder_telemetry::init(log, Program { service_name: larder_telemetry::AGENT, is_traced: |_| false });
    // One thread: an engine's parent-death signal is tied to the thread that started it.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(agent);
    // Do not wait for a DNS lookup that may still be running.
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    /// Pod templates and the kubectl plugin of every release use these names.
    #[test]
    fn the_subcommands_keep_their_names() {
        let program = AgentCli::command();
        let names = Vec::from_iter(program.get_subcommands().map(clap::Command::get_name));
        assert_eq!(names, ["install", "redis", "fence-timer", "memcached", "store", "cli"]);
    }
}
