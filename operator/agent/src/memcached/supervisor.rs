//! Supervises Memcached. It has no state to protect, so the container exits when Memcached does.

use std::time::Duration;

use anyhow::bail;
use larder_protocol::launch::{MEMCACHED_PORT, env};
use larder_protocol::memory;
use larder_telemetry::LogOrigin;
use tokio::{
    io::BufReader,
    net::TcpStream,
    process::Command,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    connection::{LOCAL_PORT, connect, query},
    metrics, tls,
};
use crate::{
    probes::{self, ProbeState},
    process::EngineProcess,
};

/// Memcached takes only item sizes that are a multiple of its largest slab chunk.
const CHUNK: u64 = 512 * 1024;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct MemcachedArgs {
    /// The container's memory limit in bytes; 0 keeps Memcached's default
    #[arg(long, env = env::MEMORY, default_value_t = 0)]
    memory: u64,
    /// The number of worker threads
    #[arg(long, env = env::THREADS, default_value_t = 4)]
    threads: u32,
    /// The most client connections at a time
    #[arg(long, env = env::MAX_CONNECTIONS, default_value_t = 1024)]
    max_connections: u64,
    /// The size of the largest item, in bytes
    #[arg(long, env = env::MAX_ITEM_SIZE, default_value_t = memory::MIB)]
    max_item_size: u64,
    /// The pod's UID, for log lines
    #[arg(long, env = env::POD_UID, default_value = "")]
    pod_uid: String,
    /// The `env` field of log lines
    #[arg(long, env = env::ENVIRONMENT, default_value = "")]
    environment: String,
    /// The `cluster_id` field of log lines
    #[arg(long, env = env::CLUSTER_ID, default_value = "")]
    cluster_id: String,
    #[command(flatten)]
    tls: tls::TlsArgs,
}

pub async fn run(args: MemcachedArgs) -> anyhow::Result<()> {
    let (env, cluster_id, pod_uid) = (args.environment, args.cluster_id, args.pod_uid);
    larder_telemetry::set_origin(LogOrigin { env, cluster_id, pod_uid, subject: Vec::new() });
    let mut terminate = signal(SignalKind::terminate())?;
    let mut command = Command::new("memcached");
    if args.tls.enabled {
        LOCAL_PORT.get_or_init(|| tls::LOCAL_PORT);
        command.args(args.tls.for_memcached());
        tokio::spawn(tls::reload_on_change());
    }
    tokio::spawn(watch_health(probes::serve::<metrics::MemcachedScraper>()?));
    command.args([
        format!("--port={MEMCACHED_PORT}"),
        format!("--threads={}", args.threads),
        format!("--conn-limit={}", args.max_connections),
        format!("--max-item-size={}", args.max_item_size.next_multiple_of(CHUNK)),
    ]);
    if args.memory > 0 {
        command.arg(format!("--memory-limit={}", memory::memcached_mib(args.memory, args.max_connections)));
    }
    let mut engine = EngineProcess::start(command, String::new())?;
    tokio::select! {
        status = engine.wait() => bail!("memcached ended with {}: {}", status?, engine.log.last_lines().await),
        _ = terminate.recv() => engine.stop(Duration::from_secs(5)).await,
    }
    Ok(())
}

async fn watch_health(health: watch::Sender<ProbeState>) {
    loop {
        // Keep one connection, so that a server at its connection limit still counts as healthy.
        if let Ok(socket) = connect().await {
            let mut socket = BufReader::new(socket);
            loop {
                let answer = timeout(ANSWER_TIMEOUT, answers_version(&mut socket)).await;
                health.send_replace(ProbeState { live: answer.is_ok(), ready: answer == Ok(true) });
                if answer != Ok(true) {
                    break;
                }
                sleep(Duration::from_secs(2)).await;
            }
        }
        sleep(Duration::from_millis(100)).await;
    }
}

async fn answers_version(socket: &mut BufReader<TcpStream>) -> bool {
    query(socket, "version").await.is_ok_and(|line| line.starts_with("VERSION"))
}
