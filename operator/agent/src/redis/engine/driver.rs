//! Steers and samples one run of the engine, over one connection. It may hang with the engine: the node notices.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use larder_protocol::{
    failover::{Mode, Order, Position, Sample},
    launch::REDIS_TLS_PORT,
    wire::Taken,
};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    Accounts, connect,
    evict::Evictor,
    info::Info,
    live::{Live, Tuner},
    steward::Reading,
    upstream::{self, Upstream},
};
use crate::redis::{Event, Events, stamp::Stamps};

/// When a pause expires, the writes that waited run. So it is far longer than any permit, and is always lifted.
const PAUSE_MS: &str = "3600000";
const RETRY: Duration = Duration::from_millis(20);

pub enum News {
    Sample(Sample),
    /// In place of samples, in cluster mode.
    Reading(Box<Reading>),
    Busy,
    Taken(Taken),
}

/// What the engine should be. Every change also asks for a sample.
#[derive(Clone)]
pub struct Wanted {
    pub order: Order,
    pub accounts: Accounts,
    pub live: Arc<Live>,
    pub upstream: Upstream,
    /// In cluster mode: its ports may open.
    pub serving: bool,
}

pub struct Driver {
    pub number: u64,
    pub events: Events,
    pub wanted: watch::Receiver<Wanted>,
    pub stamps: Stamps,
    pub nowhere: SocketAddr,
    pub stored: Option<Position>,
    /// What the engine has been given so far.
    pub accounts: Accounts,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    order: Order,
    /// The engine may take writes, or have clients who think so.
    was_primary: bool,
    serves_stale: bool,
    /// A full sync has replaced the data, and the append-only file has not caught up.
    unsaved: bool,
    last: Option<Sample>,
    evictor: Evictor,
    tuner: Tuner,
    live: Option<Arc<Live>>,
    /// What it was last told to be a replica of.
    source: Option<SocketAddr>,
    /// While it is the holder's, and takes no writes because the cluster follows a source.
    upstream: Option<Upstream>,
}

impl Driver {
    pub async fn run(mut self) {
        loop {
            if let Err(error) = self.session().await {
                tracing::debug!(%error, "no connection to the engine");
            }
            sleep(RETRY).await;
        }
    }

    async fn session(&mut self) -> RedisResult<()> {
        let mut engine = connect(&self.accounts.operator_password).await?;
        cmd("CLIENT").arg(&["NO-EVICT", "on"]).exec_async(&mut engine).await?;
        loop {
            let wanted = self.wanted.borrow_and_update().clone();
            let steered = self.steer(&mut engine, &wanted).await;
            let sampled = self.sample(&mut engine).await;
            match steered.and(sampled) {
                Ok(()) if !self.state.was_primary && self.state.evictor.is_vigilant() => {
                    drop(timeout(RETRY, self.wanted.changed()).await)
                }
                Ok(()) => drop(self.wanted.changed().await),
                Err(error) if error.is_unrecoverable_error() || error.is_io_error() => return Err(error),
                Err(error) => {
                    match error.code() {
                        Some("BUSY") => self.tell(News::Busy),
                        Some("LOADING") => {}
                        _ => {
                            tracing::warn!(%error, "the engine refused a command");
                            sleep(RETRY * 10).await;
                        }
                    }
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn steer(&mut self, engine: &mut MultiplexedConnection, wanted: &Wanted) -> RedisResult<()> {
        if !self.state.tuner.ports.any_is_open() {
            self.equip(engine, wanted).await?;
        }
        // An engine that nobody can reach takes no part.
        if wanted.order != self.state.order && self.state.tuner.ports.any_is_open() {
            match wanted.order.mode {
                Mode::Detached => self.follow(engine, self.nowhere).await?,
                Mode::Follow { address, .. } => self.follow(engine, self.engine_at(address)).await?,
                Mode::Paused { .. } if !self.state.was_primary => {}
                Mode::Paused { .. } => cmd("CLIENT").arg(&["PAUSE", PAUSE_MS, "WRITE"]).exec_async(engine).await?,
                Mode::Primary { epoch } => {
                    self.stamps.flushed().await;
                    // The disk may have taken long enough for the order to be withdrawn.
                    if self.wanted.borrow().order != wanted.order {
                        return Ok(());
                    }
                    self.lead(engine, wanted.upstream.in_epoch(epoch)).await?;
                }
            }
            self.state.order = wanted.order;
        }
        self.equip(engine, wanted).await?;
        match self.state.order.mode {
            // TLS was turned on or off.
            Mode::Follow { address, .. } if self.state.source != Some(self.engine_at(address)) => {
                self.follow(engine, self.engine_at(address)).await
            }
            Mode::Primary { epoch }
                if self.state.upstream.as_ref().is_some_and(|it| *it != wanted.upstream.in_epoch(epoch))
                    && self.wanted.borrow().order == self.state.order =>
            {
                self.lead(engine, wanted.upstream.in_epoch(epoch)).await
            }
            _ => Ok(()),
        }
    }

    async fn lead(&mut self, engine: &mut MultiplexedConnection, upstream: Upstream) -> RedisResult<()> {
        if upstream == Upstream::Nobody || self.state.was_primary {
            self.state.was_primary = true;
            cmd("REPLICAOF").arg(&["NO", "ONE"]).exec_async(engine).await?;
            cmd("CLIENT").arg("UNPAUSE").exec_async(engine).await?;
            return self.leave_source(engine).await;
        }
        self.state.upstream = Some(Upstream::Awaited);
        if let Upstream::Source { address, source, .. } = &upstream {
            upstream::dial_as_guest(engine, source).await?;
            cmd("REPLICAOF").arg(address.ip().to_string()).arg(address.port()).exec_async(engine).await?;
        }
        self.state.upstream = Some(upstream);
        Ok(())
    }

    async fn leave_source(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        if self.state.upstream.is_some() {
            let tls = self.state.tuner.ports.of_primary() == REDIS_TLS_PORT;
            upstream::dial_as_member(engine, &self.accounts, tls).await?;
            self.state.upstream = None;
        }
        Ok(())
    }

    fn engine_at(&self, address: IpAddr) -> SocketAddr {
        (address, self.state.tuner.ports.of_primary()).into()
    }

    async fn equip(&mut self, engine: &mut MultiplexedConnection, wanted: &Wanted) -> RedisResult<()> {
        if wanted.accounts != self.accounts {
            wanted.accounts.define(engine).await?;
            if self.state.upstream.is_none() {
                wanted.accounts.dial_as_replica(engine).await?;
            }
            self.accounts = wanted.accounts.clone();
        }
        if self.state.live.as_ref() != Some(&wanted.live) {
            let taken = self.state.tuner.apply(engine, &wanted.live, true).await?;
            if let Some(Upstream::Source { source, .. }) = &self.state.upstream {
                upstream::dial_as_guest(engine, source).await?;
            }
            self.state.live = Some(wanted.live.clone());
            self.tell(News::Taken(taken));
        }
        Ok(())
    }

    async fn follow(&mut self, engine: &mut MultiplexedConnection, source: SocketAddr) -> RedisResult<()> {
        cmd("REPLICAOF").arg(source.ip().to_string()).arg(source.port()).exec_async(engine).await?;
        self.state.source = Some(source);
        self.leave_source(engine).await?;
        if self.state.was_primary {
            // Clients go before the pause does, so that the writes that waited never run.
            self.state.evictor.after_demotion(engine).await?;
            cmd("CLIENT").arg("UNPAUSE").exec_async(engine).await?;
            self.state.was_primary = false;
        }
        Ok(())
    }

    async fn sample(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        let sections = ["server", "replication", "persistence", "keyspace", "errorstats"];
        let info = Info(cmd("INFO").arg(&sections).query_async(engine).await?);
        let lineage = info.text("master_replid").unwrap_or_default();
        let loading = info.any(&["loading", "async_loading"]);
        // A partial sync keeps the old replication ID as the second one; a full sync does not.
        let replaced = self.state.last.as_ref().is_some_and(|last| {
            !self.state.was_primary && last.lineage != lineage && info.text("master_replid2") != Some(&last.lineage)
        });
        let rewriting = info.any(&["aof_rewrite_in_progress", "aof_rewrite_scheduled"]);
        self.state.unsaved = loading || ((self.state.unsaved || replaced) && rewriting);
        let sample = Sample {
            run: info.text("run_id").unwrap_or_default().into(),
            version: info.version(),
            order: self.state.order,
            loading: self.state.unsaved,
            link_up: info.text("master_link_status") == Some("up"),
            lineage: lineage.into(),
            offset: info.number("master_repl_offset"),
            has_keys: info.has_keys(),
            stored: self.stored,
        };
        let has_data = sample.link_up || self.state.was_primary;
        self.state.last = Some(sample.clone());
        if has_data && !self.state.serves_stale {
            cmd("CONFIG").arg(&["SET", "replica-serve-stale-data", "yes"]).exec_async(engine).await?;
            self.state.serves_stale = true;
        }
        self.tell(News::Sample(sample));
        if !self.state.was_primary && !loading {
            self.state.evictor.check(engine, info.refused_writes()).await?;
        }
        Ok(())
    }

    fn tell(&self, news: News) {
        let _ = self.events.send(Event::Engine(self.number, news));
    }
}
