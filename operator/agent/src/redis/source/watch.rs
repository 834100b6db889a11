//! Compares the engine with its source. The engine itself knows neither its lag nor why it cannot attach.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, ensure};
use larder_protocol::transfer::{Following, Source, SourceLink};
use redis::{AsyncConnectionConfig, aio::MultiplexedConnection, cmd};
use tokio::{
    sync::watch::Receiver,
    time::{Instant, sleep, timeout},
};

use super::tunnel::DIAL_TIMEOUT;
use crate::redis::{
    Event, Events,
    engine::{self, Info, set_lag},
};

const INTERVAL: Duration = Duration::from_secs(1);
const CATCH_UP_INTERVAL: Duration = Duration::from_millis(50);
/// A source that answers and yet sends nothing for this long is not about to.
const ATTACH_TIME: Duration = Duration::from_secs(30);

fn is_copying(own: &Info) -> bool {
    own.any(&["master_sync_in_progress", "loading"])
}

pub struct Watcher {
    source: Arc<Source>,
    tunnel: SocketAddr,
    fault: Receiver<Option<String>>,
    to_source: Option<MultiplexedConnection>,
    to_engine: Option<MultiplexedConnection>,
}

impl Watcher {
    pub fn new(source: Arc<Source>, tunnel: SocketAddr, fault: Receiver<Option<String>>) -> Self {
        Self { source, tunnel, fault, to_source: None, to_engine: None }
    }

    pub async fn run(mut self, mut cutting_over: Receiver<bool>, events: Events) {
        let mut attached = Instant::now();
        while !*cutting_over.borrow_and_update() {
            let (theirs, own) = (self.source_offset().await, self.own().await);
            let is_up = own.as_ref().is_ok_and(|own| self.is_attached(own));
            if is_up || theirs.is_err() || own.as_ref().is_ok_and(is_copying) {
                attached = Instant::now();
            }
            let lag = theirs
                .as_ref()
                .ok()
                .zip(own.ok())
                .map(|(theirs, own)| theirs.saturating_sub(own.number("master_repl_offset")));
            set_lag(Some(lag.filter(|_| is_up)));
            let link = match theirs {
                Err(error) => SourceLink::Failed(engine::shortened(&error.to_string())),
                Ok(_) if is_up => SourceLink::Up,
                Ok(_) if attached.elapsed() < ATTACH_TIME => SourceLink::Copying,
                Ok(_) => SourceLink::Failed("it answers, but the engine cannot copy it; the pod's log says why".into()),
            };
            let _ = events.send(Event::Following(Following { revision: self.source.revision.clone(), link }));
            let _ = timeout(INTERVAL, cutting_over.changed()).await;
        }
        if let Ok(goal) = self.source_offset().await {
            while self.own().await.is_ok_and(|own| self.is_short_of(goal, &own)) {
                sleep(CATCH_UP_INTERVAL).await;
            }
        }
        let _ = events.send(Event::CaughtUp);
    }

    fn is_attached(&self, own: &Info) -> bool {
        own.text("master_link_status") == Some("up") && own.number("master_port") == u64::from(self.tunnel.port())
    }

    fn is_short_of(&self, goal: u64, own: &Info) -> bool {
        is_copying(own) || (self.is_attached(own) && own.number("master_repl_offset") < goal)
    }

    async fn own(&mut self) -> Result<Info> {
        let mut engine = match self.to_engine.take() {
            Some(engine) => engine,
            None => engine::connect_anew().await?,
        };
        let info = Info(cmd("INFO").arg(&["replication", "persistence"]).query_async(&mut engine).await?);
        self.to_engine = Some(engine);
        Ok(info)
    }

    async fn source_offset(&mut self) -> Result<u64> {
        // A connection that the source has closed for being idle says nothing of the source.
        if self.to_source.is_some()
            && let Ok(offset) = self.ask_source().await
        {
            return Ok(offset);
        }
        self.ask_source().await.map_err(|error| self.fault.borrow().clone().map_or(error, |fault| anyhow!(fault)))
    }

    async fn ask_source(&mut self) -> Result<u64> {
        let mut source = match self.to_source.take() {
            Some(source) => source,
            None => self.log_in().await?,
        };
        let info = Info(cmd("INFO").query_async(&mut source).await?);
        ensure!(!info.any(&["cluster_enabled"]), "it is one shard of several, and has only a part of the data");
        self.to_source = Some(source);
        Ok(info.number("master_repl_offset"))
    }

    async fn log_in(&self) -> Result<MultiplexedConnection> {
        let patience = Some(DIAL_TIMEOUT + INTERVAL);
        let config = AsyncConnectionConfig::new().set_response_timeout(patience).set_connection_timeout(patience);
        let client = redis::Client::open(format!("redis://{}", self.tunnel))?;
        let mut source = client.get_multiplexed_async_connection_with_config(&config).await?;
        if !self.source.password.is_empty() {
            cmd("AUTH").arg(&self.source.username).arg(&self.source.password).exec_async(&mut source).await?;
        }
        Ok(source)
    }
}
