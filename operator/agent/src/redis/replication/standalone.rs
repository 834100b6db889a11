//! The role of an engine that is not in cluster mode, which `REPLICAOF` sets.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use larder_protocol::{
    disconnect::DisconnectSchedule, failover::EngineMode, launch::REDIS_TLS_PORT, shards::agent::replication_password,
    source::Source,
};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use crate::redis::{
    clock,
    engine::{
        acl::{NO_PASSWORD, REPLICATION_USER, SystemUsers, accept_replicas, set_login},
        disconnect,
        info::Info,
        live_config::LiveConfig,
        ports::EnginePorts,
        role::{EngineRole, pause, unpause},
        supervisor::{DesiredState, DriverContext},
        upstream::{self, Upstream},
    },
    gate::{ExternalListener, GatePorts},
};

pub struct StandaloneRole {
    black_hole: SocketAddr,
    ports: EnginePorts,
    external: ExternalListener,
    users: SystemUsers,
    may_have_writers: bool,
    disconnects: DisconnectSchedule,
    /// The last argument of `REPLICAOF`, other than an external source.
    replica_of: Option<SocketAddr>,
    /// Set while this pod holds the Lease, but takes no writes because the cluster follows an external source.
    upstream: Option<Upstream>,
    /// The epoch in which the engine is the primary.
    epoch: Option<u64>,
}

impl StandaloneRole {
    pub fn new(black_hole: SocketAddr, gate: GatePorts, gated: bool, users: SystemUsers) -> Self {
        let (mut ports, external) = (EnginePorts::default(), gate.external_listener());
        ports.gate = gated.then(|| Box::new(gate) as _);
        let disconnects = DisconnectSchedule::new(clock::now());
        let (may_have_writers, replica_of, upstream, epoch) = Default::default();
        Self { black_hole, ports, external, users, may_have_writers, disconnects, replica_of, upstream, epoch }
    }

    /// During a conversion, a replica in cluster mode gives the password of the epoch that it follows.
    async fn accept_both_modes(&self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        let Some(other) = &self.users.other_mode_password else { return Ok(()) };
        let of_epoch = self.epoch.map(|epoch| replication_password(other, epoch));
        accept_replicas(engine, of_epoch.into_iter().chain([self.users.replication_password.clone()])).await
    }

    /// An engine that has taken writes never goes back to an external source.
    async fn promote(&mut self, engine: &mut MultiplexedConnection, upstream: Upstream) -> RedisResult<()> {
        if upstream == Upstream::None || self.may_have_writers {
            self.may_have_writers = true;
            cmd("REPLICAOF").arg(&["NO", "ONE"]).exec_async(engine).await?;
            unpause().exec_async(engine).await?;
            self.leave_source(engine).await?;
            return set_login(engine, REPLICATION_USER, NO_PASSWORD).await;
        }
        self.upstream = Some(Upstream::Pending);
        if let Upstream::Source { address, source, .. } = &upstream {
            use_tunnel(engine, source).await?;
            cmd("REPLICAOF").arg(address.ip().to_string()).arg(address.port()).exec_async(engine).await?;
        }
        self.upstream = Some(upstream);
        Ok(())
    }

    async fn leave_source(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        if self.upstream.is_some() {
            // The source's password must be gone before this counts as done.
            set_login(engine, REPLICATION_USER, NO_PASSWORD).await?;
            upstream::set_tls(engine, self.ports.replication_port() == REDIS_TLS_PORT).await?;
            self.upstream = None;
        }
        Ok(())
    }

    fn engine_at(&self, address: IpAddr) -> SocketAddr {
        (address, self.ports.replication_port()).into()
    }

    async fn replicate_from(&mut self, engine: &mut MultiplexedConnection, primary: SocketAddr) -> RedisResult<()> {
        // Disconnect clients before ending the pause, so that their paused writes never run.
        let mut commands = match self.may_have_writers {
            true => disconnect::commands(engine, &["normal", "pubsub"]).await?,
            false => disconnect::blocked(engine).await.map(|()| redis::pipe())?,
        };
        self.leave_source(engine).await?;
        self.users.use_replica_login(engine).await?;
        commands.cmd("REPLICAOF").arg(primary.ip().to_string()).arg(primary.port()).exec_async(engine).await?;
        self.replica_of = Some(primary);
        if self.may_have_writers {
            self.disconnects.demoted(clock::now());
            unpause().exec_async(engine).await?;
            self.may_have_writers = false;
        }
        Ok(())
    }
}

/// The tunnel does the TLS.
async fn use_tunnel(engine: &mut MultiplexedConnection, source: &Source) -> RedisResult<()> {
    upstream::use_source_login(engine, source).await?;
    upstream::set_tls(engine, false).await
}

impl EngineRole for StandaloneRole {
    fn is_reachable(&self) -> bool {
        self.ports.any_is_open()
    }

    fn may_have_writers(&self) -> bool {
        self.may_have_writers
    }

    fn is_demoted(&self) -> bool {
        false
    }

    fn needs_restart(&self) -> bool {
        false
    }

    fn polls_fast(&self) -> bool {
        !self.may_have_writers && self.disconnects.polls_fast(clock::now())
    }

    async fn set_logins(&mut self, engine: &mut MultiplexedConnection, users: &SystemUsers) -> RedisResult<()> {
        self.users = users.clone();
        self.accept_both_modes(engine).await?;
        if self.upstream.is_none() && !self.may_have_writers { users.use_replica_login(engine).await } else { Ok(()) }
    }

    fn close_external_port(&mut self) {
        self.external.close();
    }

    async fn set_ports(
        &mut self,
        engine: &mut MultiplexedConnection,
        config: &Arc<LiveConfig>,
    ) -> RedisResult<Option<String>> {
        let refused = self.ports.set(engine, config.tls.as_ref()).await?;
        self.external.set(config.external, self.ports.tls())?;
        if let Some(Upstream::Source { source, .. }) = &self.upstream {
            use_tunnel(engine, source).await?;
        }
        Ok(refused)
    }

    async fn enter(
        &mut self,
        engine: &mut MultiplexedConnection,
        mode: EngineMode,
        desired: &DesiredState,
    ) -> RedisResult<()> {
        self.epoch =
            if let EngineMode::Primary { epoch } | EngineMode::Paused { epoch } = mode { Some(epoch) } else { None };
        self.accept_both_modes(engine).await?;
        match mode {
            EngineMode::Detached => self.replicate_from(engine, self.black_hole).await,
            EngineMode::Follow { address, .. } => self.replicate_from(engine, self.engine_at(address)).await,
            EngineMode::Paused { .. } if !self.may_have_writers => Ok(()),
            EngineMode::Paused { .. } => pause().exec_async(engine).await,
            EngineMode::Primary { epoch } => self.promote(engine, desired.upstream.in_epoch(epoch)).await,
        }
    }

    async fn maintain(
        &mut self,
        engine: &mut MultiplexedConnection,
        mode: EngineMode,
        desired: &DesiredState,
        is_current: bool,
    ) -> RedisResult<()> {
        match mode {
            // The primary's port has changed, because TLS was turned on or off.
            EngineMode::Follow { address, .. } if self.replica_of != Some(self.engine_at(address)) => {
                self.replicate_from(engine, self.engine_at(address)).await
            }
            EngineMode::Primary { epoch }
                if is_current && self.upstream.as_ref().is_some_and(|it| *it != desired.upstream.in_epoch(epoch)) =>
            {
                self.promote(engine, desired.upstream.in_epoch(epoch)).await
            }
            _ => Ok(()),
        }
    }

    fn observe(&mut self, _: &Info, _: &DriverContext) {}

    async fn close_clients(&mut self, engine: &mut MultiplexedConnection, info: &Info) -> RedisResult<()> {
        if self.may_have_writers || info.is_loading() {
            return Ok(());
        }
        disconnect::apply(engine, self.disconnects.step(clock::now(), info.refused_writes())).await
    }
}
