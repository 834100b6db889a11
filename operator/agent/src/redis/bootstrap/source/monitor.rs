//! Polls the replication offsets of the source and of the local engine.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, ensure};
use larder_protocol::{
    bootstrap::source::{LinkMonitor, SourceInput, SyncProgress},
    source::{Source, SourceStatus},
};
use redis::{AsyncConnectionConfig, aio::MultiplexedConnection, cmd};
use tokio::{
    sync::watch::Receiver,
    time::{sleep, timeout},
};

use super::tunnel::CONNECT_TIMEOUT;
use crate::redis::{
    clock,
    engine::{connection::connect_with_mounted_password, info::Info, metrics::set_source_lag, refusal::truncate},
    event::{AgentEvent, EventSender},
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const CATCH_UP_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct SourceMonitor {
    source: Arc<Source>,
    tunnel: SocketAddr,
    tunnel_error: Receiver<Option<String>>,
    to_source: Option<MultiplexedConnection>,
    to_engine: Option<MultiplexedConnection>,
}

impl SourceMonitor {
    pub fn new(source: Arc<Source>, tunnel: SocketAddr, tunnel_error: Receiver<Option<String>>) -> Self {
        Self { source, tunnel, tunnel_error, to_source: None, to_engine: None }
    }

    /// Reports the link's state until `catch_up` is set. It then waits for the engine to catch up, and says so.
    pub async fn run(mut self, mut catch_up: Receiver<bool>, events: EventSender) {
        let mut monitor = LinkMonitor::new(clock::now());
        while !*catch_up.borrow_and_update() {
            let source_offset = self.source_offset().await.map_err(|error| truncate(&error.to_string()));
            let progress = self.engine_progress().await.ok();
            let (link, lag) = monitor.step(clock::now(), source_offset, progress);
            set_source_lag(Some(lag));
            let status = SourceStatus { revision: self.source.revision.clone(), link };
            let _ = events.send(AgentEvent::Source(SourceInput::Status(status)));
            let _ = timeout(POLL_INTERVAL, catch_up.changed()).await;
        }
        if let Ok(offset) = self.source_offset().await {
            while self.engine_progress().await.is_ok_and(|progress| progress.is_approaching(offset)) {
                sleep(CATCH_UP_POLL_INTERVAL).await;
            }
        }
        let _ = events.send(AgentEvent::Source(SourceInput::CaughtUp));
    }

    async fn engine_progress(&mut self) -> Result<SyncProgress> {
        let mut engine = match self.to_engine.take() {
            Some(engine) => engine,
            None => connect_with_mounted_password().await?,
        };
        let info = Info(cmd("INFO").arg(&["replication", "persistence"]).query_async(&mut engine).await?);
        self.to_engine = Some(engine);
        Ok(SyncProgress {
            link_up: info.is_link_up() && info.number("master_port") == u64::from(self.tunnel.port()),
            copying: info.any(&["master_sync_in_progress", "loading"]),
            offset: info.number("master_repl_offset"),
        })
    }

    async fn source_offset(&mut self) -> Result<u64> {
        // The source may have closed the connection for being idle, so an error on an old one is retried.
        if self.to_source.is_some()
            && let Ok(offset) = self.query_source().await
        {
            return Ok(offset);
        }
        let result = self.query_source().await;
        result.map_err(|error| self.tunnel_error.borrow().clone().map_or(error, |cause| anyhow!(cause)))
    }

    async fn query_source(&mut self) -> Result<u64> {
        let mut source = match self.to_source.take() {
            Some(source) => source,
            None => self.connect_to_source().await?,
        };
        let info = Info(cmd("INFO").query_async(&mut source).await?);
        ensure!(!info.any(&["cluster_enabled"]), "it runs in cluster mode, so it has only one shard's data");
        self.to_source = Some(source);
        Ok(info.number("master_repl_offset"))
    }

    async fn connect_to_source(&self) -> Result<MultiplexedConnection> {
        let limit = Some(CONNECT_TIMEOUT + POLL_INTERVAL);
        let config = AsyncConnectionConfig::new().set_response_timeout(limit).set_connection_timeout(limit);
        let client = redis::Client::open(format!("redis://{}", self.tunnel))?;
        let mut source = client.get_multiplexed_async_connection_with_config(&config).await?;
        if !self.source.password.is_empty() {
            cmd("AUTH").arg(&self.source.username).arg(&self.source.password).exec_async(&mut source).await?;
        }
        Ok(source)
    }
}
