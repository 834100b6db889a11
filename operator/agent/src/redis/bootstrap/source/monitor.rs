//! Polls the replication offsets of the source and of the local engine.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use larder_protocol::{
    bootstrap::source::{History, LinkMonitor, SourceInput, SyncProgress},
    source::{Source, SourceLink, SourceStatus},
};
use redis::{AsyncConnectionConfig, RedisConnectionInfo, aio::MultiplexedConnection, cmd};
use tokio::{sync::watch::Receiver, time::timeout};

use super::tunnel::{self, CONNECT_TIMEOUT};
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
    diverged: Receiver<Option<History>>,
    to_source: Option<MultiplexedConnection>,
    to_engine: Option<MultiplexedConnection>,
}

impl SourceMonitor {
    pub fn new(source: Arc<Source>, tunnel: SocketAddr, diverged: Receiver<Option<History>>) -> Self {
        Self { source, tunnel, diverged, to_source: None, to_engine: None }
    }

    /// Reports the link's state. Once `catch_up` is set, it ends as soon as the engine has all that the source had then.
    pub async fn run(mut self, mut catch_up: Receiver<bool>, events: EventSender) {
        let (mut monitor, mut target) = (LinkMonitor::new(clock::now()), None);
        loop {
            let is_catching_up = *catch_up.borrow_and_update();
            let source_offset = self.source_offset().await.map_err(|error| truncate(&format!("{error:#}")));
            let progress = self.engine_progress().await.ok();
            // An offset counts only while the link stays up, since the source may return with another history.
            let is_linked = is_catching_up && progress.is_some_and(|progress| progress.link_up);
            target = target.or(source_offset.clone().ok()).filter(|_| is_linked);
            if progress.zip(target).is_some_and(|(progress, offset)| progress.has_reached(offset)) {
                return drop(events.send(AgentEvent::Source(SourceInput::CaughtUp)));
            }
            let (link, lag) = monitor.step(clock::now(), source_offset, progress);
            let link = match self.diverged.borrow().clone() {
                Some(source) => SourceLink::Diverged { history: source.id, is_empty: !source.has_keys },
                None => link,
            };
            set_source_lag(Some(lag));
            let status = SourceStatus { revision: self.source.revision.clone(), link };
            let _ = events.send(AgentEvent::Source(SourceInput::Status(status)));
            let _ = timeout(if target.is_some() { CATCH_UP_POLL_INTERVAL } else { POLL_INTERVAL }, catch_up.changed())
                .await;
        }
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
        self.query_source().await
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
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(CONNECT_TIMEOUT));
        let (stream, login) = (tunnel::connect(&self.source).await?, RedisConnectionInfo::default());
        let (mut source, driver) =
            timeout(CONNECT_TIMEOUT, MultiplexedConnection::new_with_config(&login, stream, config)).await??;
        tokio::spawn(driver);
        if !self.source.password.is_empty() {
            cmd("AUTH").arg(&self.source.username).arg(&self.source.password).exec_async(&mut source).await?;
        }
        Ok(source)
    }
}
