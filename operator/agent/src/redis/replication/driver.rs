//! Promotes, demotes, pauses and samples one engine process, over one connection.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use larder_protocol::{
    disconnect::{Disconnect, DisconnectSchedule},
    failover::{EngineMode, EngineSample, LocalCopy, ModeRequest, PAUSE_TIME},
    launch::REDIS_TLS_PORT,
};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};
use tokio::time::{sleep, timeout};

use super::{disconnect, local_copy::LocalCopyWriter};
use crate::redis::{
    clock,
    engine::{
        connection::connect_as_driver,
        info::Info,
        live_config::{ConfigApplier, LiveConfig},
        supervisor::{DesiredState, DriverContext},
        upstream::{self, Upstream},
    },
    event::EngineEvent,
    gate::{Gate, GatePorts},
};

const RETRY: Duration = Duration::from_millis(20);

pub struct ReplicationDriver {
    context: DriverContext,
    black_hole: SocketAddr,
    gate: Option<Arc<Gate>>,
    /// The last mode that the engine has entered.
    applied: ModeRequest,
    /// The engine may be taking writes, or may have clients that think so.
    may_have_writers: bool,
    has_had_data: bool,
    serves_stale: bool,
    local_copy: LocalCopyWriter,
    /// A full sync has replaced the data, and the append-only file has not been rewritten yet.
    unsaved: bool,
    last_sample: Option<EngineSample>,
    disconnects: DisconnectSchedule,
    applier: ConfigApplier,
    config: Option<Arc<LiveConfig>>,
    /// The last argument of `REPLICAOF`, other than an external source.
    replica_of: Option<SocketAddr>,
    /// Set while this pod holds the Lease, but takes no writes because the cluster follows an external source.
    upstream: Option<Upstream>,
}

impl ReplicationDriver {
    pub fn new(
        context: DriverContext,
        black_hole: SocketAddr,
        disk_limit: Option<u64>,
        gate: Option<Arc<Gate>>,
    ) -> Self {
        let local_copy = LocalCopyWriter::new(context.desired.borrow().local_copy, disk_limit, gate.is_some());
        let (mut applier, desired) = (ConfigApplier::default(), context.desired.clone());
        let password = move || desired.borrow().users.operator_password.clone();
        applier.ports.gate = gate.clone().map(|gate| Box::new(GatePorts::new(gate, password)) as _);
        Self {
            gate,
            context,
            local_copy,
            black_hole,
            applied: ModeRequest::default(),
            may_have_writers: false,
            has_had_data: false,
            serves_stale: false,
            unsaved: false,
            last_sample: None,
            disconnects: DisconnectSchedule::new(clock::now()),
            applier,
            config: None,
            replica_of: None,
            upstream: None,
        }
    }

    pub async fn run(mut self) {
        loop {
            if let Err(error) = self.session().await {
                tracing::debug!(%error, "no connection to the engine");
            }
            sleep(RETRY).await;
        }
    }

    async fn session(&mut self) -> RedisResult<()> {
        let mut engine = connect_as_driver(&self.context.users.operator_password).await?;
        loop {
            let desired = self.context.desired.borrow_and_update().clone();
            let converged = self.converge(&mut engine, &desired).await;
            let sampled = self.sample(&mut engine).await;
            match converged.and(sampled) {
                Ok(()) if self.polls_fast() => drop(timeout(RETRY, self.context.desired.changed()).await),
                Ok(()) => drop(self.context.desired.changed().await),
                Err(error) if error.is_unrecoverable_error() || error.is_io_error() => return Err(error),
                Err(error) => {
                    match error.code() {
                        Some("BUSY") => self.context.send(EngineEvent::Busy),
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

    /// Whether clients are waiting for something that only a sample shows.
    fn polls_fast(&self) -> bool {
        self.local_copy.state() == LocalCopy::Saving
            || (!self.may_have_writers && self.disconnects.polls_fast(clock::now()))
    }

    async fn converge(&mut self, engine: &mut MultiplexedConnection, desired: &DesiredState) -> RedisResult<()> {
        if !self.applier.ports.any_is_open() {
            self.apply_config(engine, desired).await?;
        }
        // An engine whose ports could not be opened stays detached, since nobody could reach it as a primary.
        if desired.mode_request != self.applied && self.applier.ports.any_is_open() {
            match desired.mode_request.mode {
                EngineMode::Detached => self.replicate_from(engine, self.black_hole).await?,
                EngineMode::Follow { address, .. } => self.replicate_from(engine, self.engine_at(address)).await?,
                EngineMode::Paused { .. } if !self.may_have_writers => {}
                EngineMode::Paused { .. } => {
                    // A pause also stops the rounds that release the gate's replies.
                    if let Some(gate) = &self.gate {
                        gate.prepare_for_pause().await;
                    }
                    cmd("CLIENT")
                        .arg("PAUSE")
                        .arg(PAUSE_TIME.as_millis() as u64)
                        .arg("WRITE")
                        .exec_async(engine)
                        .await?
                }
                EngineMode::Primary { epoch } => {
                    self.context.positions.flushed().await;
                    // The request may have been withdrawn while the disk was busy.
                    if self.context.desired.borrow().mode_request != desired.mode_request {
                        return Ok(());
                    }
                    self.promote(engine, desired.upstream.in_epoch(epoch)).await?;
                }
            }
            self.applied = desired.mode_request;
        }
        self.apply_config(engine, desired).await?;
        let serving = matches!(self.applied.mode, EngineMode::Primary { .. } | EngineMode::Paused { .. });
        self.local_copy.converge(engine, desired.local_copy, serving).await?;
        match self.applied.mode {
            // The primary's port has changed, because TLS was turned on or off.
            EngineMode::Follow { address, .. } if self.replica_of != Some(self.engine_at(address)) => {
                self.replicate_from(engine, self.engine_at(address)).await
            }
            EngineMode::Primary { epoch }
                if self.upstream.as_ref().is_some_and(|it| *it != desired.upstream.in_epoch(epoch))
                    && self.context.desired.borrow().mode_request == self.applied =>
            {
                self.promote(engine, desired.upstream.in_epoch(epoch)).await
            }
            _ => Ok(()),
        }
    }

    /// An engine that has taken writes never goes back to an external source.
    async fn promote(&mut self, engine: &mut MultiplexedConnection, upstream: Upstream) -> RedisResult<()> {
        if upstream == Upstream::None || self.may_have_writers {
            self.may_have_writers = true;
            cmd("REPLICAOF").arg(&["NO", "ONE"]).exec_async(engine).await?;
            cmd("CLIENT").arg("UNPAUSE").exec_async(engine).await?;
            return self.leave_source(engine).await;
        }
        self.upstream = Some(Upstream::Pending);
        if let Upstream::Source { address, source, .. } = &upstream {
            upstream::use_source_login(engine, source).await?;
            cmd("REPLICAOF").arg(address.ip().to_string()).arg(address.port()).exec_async(engine).await?;
        }
        self.upstream = Some(upstream);
        Ok(())
    }

    async fn leave_source(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        if self.upstream.is_some() {
            let tls = self.applier.ports.replication_port() == REDIS_TLS_PORT;
            upstream::use_cluster_login(engine, &self.context.users, tls).await?;
            self.upstream = None;
        }
        Ok(())
    }

    fn engine_at(&self, address: IpAddr) -> SocketAddr {
        (address, self.applier.ports.replication_port()).into()
    }

    async fn apply_config(&mut self, engine: &mut MultiplexedConnection, desired: &DesiredState) -> RedisResult<()> {
        if desired.users != self.context.users {
            desired.users.define(engine).await?;
            if self.upstream.is_none() {
                desired.users.use_replica_login(engine).await?;
            }
            self.context.users = desired.users.clone();
        }
        if self.config.as_ref() != Some(&desired.config) {
            let applied = self.applier.apply(engine, &desired.config, true).await?;
            if let Some(Upstream::Source { source, .. }) = &self.upstream {
                upstream::use_source_login(engine, source).await?;
            }
            self.config = Some(desired.config.clone());
            self.context.send(EngineEvent::ConfigApplied(applied));
        }
        Ok(())
    }

    async fn replicate_from(&mut self, engine: &mut MultiplexedConnection, primary: SocketAddr) -> RedisResult<()> {
        cmd("REPLICAOF").arg(primary.ip().to_string()).arg(primary.port()).exec_async(engine).await?;
        self.replica_of = Some(primary);
        self.leave_source(engine).await?;
        if self.may_have_writers {
            // Disconnect clients before ending the pause, so that their paused writes never run.
            self.disconnects.demoted(clock::now());
            disconnect::all_of_type(engine, "normal").await?;
            disconnect::all_of_type(engine, "pubsub").await?;
            cmd("CLIENT").arg("UNPAUSE").exec_async(engine).await?;
            self.may_have_writers = false;
        }
        Ok(())
    }

    async fn sample(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        let sections = ["server", "replication", "persistence", "memory", "keyspace", "errorstats"];
        let info = Info(cmd("INFO").arg(&sections).query_async(engine).await?);
        let (id, loading) = (info.text("master_replid").unwrap_or_default(), info.is_loading());
        // A partial sync keeps the old replication ID as the second one; a full sync does not.
        let full_sync = self.last_sample.as_ref().is_some_and(|last| {
            !self.may_have_writers
                && last.replication_id != id
                && info.text("master_replid2") != Some(&last.replication_id)
        });
        let rewriting = info.any(&["aof_rewrite_in_progress", "aof_rewrite_scheduled"]);
        self.unsaved = loading || ((self.unsaved || full_sync) && rewriting);
        self.local_copy.observe(&info);
        let sample = EngineSample {
            run_id: info.text("run_id").unwrap_or_default().into(),
            version: info.version(),
            request: self.applied,
            loading: self.unsaved,
            link_up: info.is_link_up(),
            replication_id: id.into(),
            offset: info.number("master_repl_offset"),
            has_keys: info.has_keys(),
            loaded_position: self.context.loaded_position,
            local_copy: self.local_copy.state(),
            disk_full: self.context.report_health(&info).is_disk_full(),
        };
        self.has_had_data |= sample.link_up || self.may_have_writers;
        self.last_sample = Some(sample.clone());
        self.context.send(EngineEvent::Sample(sample));
        let serves_stale = self.has_had_data && self.context.desired.borrow().serves_stale;
        if serves_stale != self.serves_stale {
            let value = if serves_stale { "yes" } else { "no" };
            cmd("CONFIG").arg(&["SET", "replica-serve-stale-data", value]).exec_async(engine).await?;
            self.serves_stale = serves_stale;
        }
        if self.may_have_writers || loading {
            return Ok(());
        }
        match self.disconnects.step(clock::now(), info.refused_writes()) {
            Some(Disconnect::AllClients) => disconnect::all_of_type(engine, "normal").await,
            Some(Disconnect::Writers) => disconnect::writers(engine).await,
            None => Ok(()),
        }
    }
}
