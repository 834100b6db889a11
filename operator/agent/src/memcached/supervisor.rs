//! Supervises Memcached. It has no state to protect, so the container exits when Memcached does.

use std::time::Duration;

use anyhow::{Context, bail};
use larder_protocol::launch::{SECRET_DIR, env, secret};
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
    connection::{LOCAL_PORT, LOGIN, connect, query},
    metrics,
    options::EngineOptions,
    tls,
};
use crate::{
    probes::{self, ProbeState},
    process::EngineProcess,
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct MemcachedArgs {
    #[command(flatten)]
    options: EngineOptions,
    /// If given, clients need the password in the mounted Secret
    #[arg(long, env = env::AUTH_REVISION)]
    auth_revision: Option<String>,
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
    command.args(args.options.for_memcached());
    if args.auth_revision.is_some() {
        let path = format!("{SECRET_DIR}/{}", secret::AUTH_FILE);
        let entry = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        LOGIN.get_or_init(|| entry.trim_end().replacen(':', " ", 1));
        command.arg(format!("--auth-file={path}"));
    }
    if args.tls.enabled {
        LOCAL_PORT.get_or_init(|| tls::LOCAL_PORT);
        command.args(args.tls.for_memcached());
        tokio::spawn(tls::reload_on_change());
    }
    tokio::spawn(watch_health(probes::serve::<metrics::MemcachedScraper>()?));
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
        if let Ok(mut socket) = connect().await {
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
