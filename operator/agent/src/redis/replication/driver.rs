//! Promotes, demotes, pauses and samples one engine process, over one connection.

use std::{sync::Arc, time::Duration};

use larder_protocol::{
    failover::{EngineMode, EngineSample, LocalCopy, ModeRequest},
    wire::AppliedConfig,
};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};
use tokio::time::{sleep, timeout};

use super::{conversion::FileRewriter, local_copy::LocalCopyWriter};
use crate::redis::{
    engine::{
        client_limit,
        connection::connect_as_driver,
        info::Info,
        live_config::{ConfigApplier, LiveConfig},
        role::EngineRole,
        supervisor::{DesiredState, DriverContext},
        users::deny_reading_config,
    },
    event::EngineEvent,
    gate::Gate,
};

const RETRY: Duration = Duration::from_millis(20);

pub struct ReplicationDriver<R> {
    context: DriverContext,
    role: R,
    /// `None` under `durability: Async`.
    gate: Option<Arc<Gate>>,
    /// The last mode that the engine has entered.
    applied: ModeRequest,
    has_had_data: bool,
    serves_stale: bool,
    local_copy: LocalCopyWriter,
    rewriter: FileRewriter,
    /// A full sync has replaced the data, and the append-only file has not been rewritten yet.
    unsaved: bool,
    last_sample: Option<EngineSample>,
    applier: ConfigApplier,
    config: Option<Arc<LiveConfig>>,
    /// The settings with which applications were last allowed `CONFIG GET`. Only a primary allows it, since a replica's
    /// settings have its password.
    config_readers: Option<Arc<LiveConfig>>,
}

impl<R: EngineRole> ReplicationDriver<R> {
    pub fn new(context: DriverContext, role: R, disk_limit: Option<u64>, gate: Option<Arc<Gate>>) -> Self {
        let local_copy = LocalCopyWriter::new(context.desired.borrow().local_copy, disk_limit, gate.is_some());
        Self {
            role,
            gate,
            context,
            local_copy,
            rewriter: FileRewriter::default(),
            applied: ModeRequest::default(),
            has_had_data: false,
            serves_stale: false,
            unsaved: false,
            last_sample: None,
            applier: ConfigApplier::default(),
            config: None,
            config_readers: None,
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

    fn polls_fast(&self) -> bool {
        self.local_copy.state() == LocalCopy::Saving || self.role.polls_fast()
    }

    async fn converge(&mut self, engine: &mut MultiplexedConnection, desired: &DesiredState) -> RedisResult<()> {
        // The settings say whether a primary refuses writes.
        if !self.role.is_reachable() || matches!(desired.mode_request.mode, EngineMode::Primary { .. }) {
            self.apply_config(engine, desired).await?;
        }
        if desired.mode_request != self.applied && self.role.is_reachable() {
            match (desired.mode_request.mode, &self.gate) {
                // A pause also stops the rounds that release the gate's replies.
                (EngineMode::Paused { .. }, Some(gate)) if self.role.may_have_writers() => {
                    gate.prepare_for_pause().await
                }
                (EngineMode::Primary { .. }, _) => {
                    self.context.positions.flushed().await;
                    // The request may have been withdrawn while the disk was busy.
                    if self.context.desired.borrow().mode_request != desired.mode_request {
                        return Ok(());
                    }
                }
                _ => {}
            }
            if self.config_readers.is_some() && !desired.mode_request.mode.is_primary() {
                deny_reading_config(engine).await?;
                self.config_readers = None;
            }
            self.role.enter(engine, desired.mode_request.mode, desired).await?;
            self.applied = desired.mode_request;
        }
        self.apply_config(engine, desired).await?;
        let serving = self.applied.mode.is_primary();
        self.local_copy.converge(engine, desired.local_copy, serving).await?;
        // Afresh, since the steps above may have taken long.
        let desired = self.context.desired.borrow().clone();
        self.role.maintain(engine, self.applied.mode, &desired, desired.mode_request == self.applied).await?;
        let is_due = serving && self.role.may_have_writers() && self.config_readers != self.config;
        if let Some(config) = self.config.clone().filter(|_| is_due) {
            // Set first, so that an attempt that fails halfway is still undone.
            self.config_readers.insert(config).users.allow_reading_config(engine).await?;
        }
        Ok(())
    }

    async fn apply_config(&mut self, engine: &mut MultiplexedConnection, desired: &DesiredState) -> RedisResult<()> {
        if desired.users != self.context.users {
            desired.users.define(engine).await?;
            self.role.set_logins(engine, &desired.users).await?;
            self.context.users = desired.users.clone();
        }
        if self.config.as_ref() != Some(&desired.config) {
            if desired.config.external.is_none() {
                // First, since the same change may let clients in without a password.
                self.role.close_external_port();
            }
            let applied = self.applier.apply(engine, &desired.config).await?;
            let refused_tls = self.role.set_ports(engine, &desired.config).await?;
            self.config = Some(desired.config.clone());
            self.context.send(EngineEvent::ConfigApplied(AppliedConfig { refused_tls, ..applied }));
        }
        Ok(())
    }

    async fn sample(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        let sections = ["server", "clients", "replication", "persistence", "memory", "keyspace", "errorstats"];
        let info = Info(cmd("INFO").arg(&sections).query_async(engine).await?);
        let (id, loading) = (info.text("master_replid").unwrap_or_default(), info.is_loading());
        // A partial sync keeps the old replication ID as the second one; a full sync does not.
        let full_sync = self.last_sample.as_ref().is_some_and(|last| {
            !self.role.may_have_writers()
                && last.replication_id != id
                && info.text("master_replid2") != Some(&last.replication_id)
        });
        self.unsaved = loading || ((self.unsaved || full_sync) && info.is_rewriting());
        self.local_copy.observe(&info);
        let awaits_conversion = self.config.as_ref().is_some_and(|config| config.awaits_conversion);
        let convertible = self.rewriter.step(engine, awaits_conversion, &info).await;
        let sample = EngineSample {
            run_id: info.text("run_id").unwrap_or_default().into(),
            version: info.version(),
            request: self.applied,
            loading: self.unsaved,
            is_primary: info.is_primary(),
            link_up: info.is_link_up(),
            replication_id: id.into(),
            offset: info.number("master_repl_offset"),
            has_keys: info.has_keys(),
            has_backlog: info.any(&["repl_backlog_active"]),
            loaded_position: self.context.loaded_position,
            local_copy: self.local_copy.state(),
            disk_full: self.context.report_health(&info, convertible).is_disk_full(),
            demoted: self.role.is_demoted(),
            needs_restart: self.role.needs_restart(),
        };
        self.role.observe(&info, &self.context);
        self.has_had_data |= sample.link_up || self.role.may_have_writers();
        self.last_sample = Some(sample.clone());
        self.context.send(EngineEvent::Sample(sample));
        let serves_stale = self.has_had_data && self.context.desired.borrow().serves_stale;
        if serves_stale != self.serves_stale {
            let value = if serves_stale { "yes" } else { "no" };
            cmd("CONFIG").arg(&["SET", "replica-serve-stale-data", value]).exec_async(engine).await?;
            self.serves_stale = serves_stale;
        }
        match &self.gate {
            Some(gate) => gate.admission.set_limit(client_limit::for_applications(&info)),
            None => client_limit::enforce(engine, &info).await?,
        }
        self.role.close_clients(engine, &info).await
    }
}
