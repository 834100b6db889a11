//! The command of each cache container. It is statically linked, so it runs in any engine's image.

mod backup;
mod engine_log;
mod error_chain;
mod init;
mod memcached;
mod memory;
mod probes;
mod process;
mod redis;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::Parser;
use larder_protocol::transfer::Work;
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
    /// Copy this program to a path, for a container with another image to run
    Install { path: PathBuf },
    /// Run Valkey or Redis
    Redis(redis::RedisArgs),
    /// Run Memcached
    Memcached(memcached::MemcachedArgs),
    /// Write a backup, download one, or remove one
    Store {
        /// What to do and where, as JSON
        #[arg(long, env = larder_protocol::launch::env::WORK, value_parser = |text: &str| serde_json::from_str::<Work>(text))]
        work: Work,
    },
    /// Run the engine's own client as the system user, which may use every command
    Cli {
        #[arg(long, env = larder_protocol::launch::env::ENGINE)]
        engine: redis::EngineKind,
        /// Follow redirections, as in the shard with this number
        #[arg(long, env = larder_protocol::launch::env::SHARD)]
        shard: Option<u32>,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let AgentCli { command, log } = AgentCli::parse();
    let result = match command {
        Subcommand::Install { path } => install(&path),
        Subcommand::Cli { engine, shard, arguments } => redis::exec_client(engine, shard.is_some(), &arguments),
        Subcommand::Store { work } => backup::run(&work),
        Subcommand::Redis(args) => supervise(&log, redis::run(args)),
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

fn install(path: &PathBuf) -> anyhow::Result<()> {
    // A rename, because an init container can run again while the old copy is in use.
    let partial = path.with_extension("partial");
    std::fs::copy("/proc/self/exe", &partial)
        .and_then(|_| std::fs::rename(&partial, path))
        .with_context(|| format!("cannot install the agent as {}", path.display()))
}

fn supervise(log: &LogArgs, agent: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    init::fork_below_pid_1()?;
    let _flush = larder_telemetry::init(log, Program { service_name: larder_telemetry::AGENT, is_traced: |_| false });
    // One thread: an engine's parent-death signal is tied to the thread that started it.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(agent);
    // A DNS lookup may still be waiting.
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
        assert_eq!(names, ["install", "redis", "memcached", "store", "cli"]);
    }
}
