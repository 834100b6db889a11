//! Carries out the steps of one migration in a background task.

use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use larder_link::LinkCredentials;
use larder_protocol::shards::{
    ShardCommand, SlotMigration,
    agent::{MigrationMachine, MigrationStep, ShardInput, StepOutput},
};
use larder_telemetry::event;
use redis::aio::MultiplexedConnection;
use tokio::{task::AbortHandle, time::sleep};
use tracing::{Instrument, info};

use super::{atomic, key_by_key, libraries};
use crate::{
    error_chain::one_line,
    redis::{
        cluster::{commands, peer_client::PeerClient},
        context::AgentContext,
        engine::{acl::SystemUsers, connection::connect, refusal::truncate},
        event::AgentEvent,
    },
};

const POLL_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct MigrationRunner {
    worker: Option<AbortHandle>,
    stopping: Arc<AtomicBool>,
}

struct MigrationWorker {
    migration: SlotMigration,
    engine: MultiplexedConnection,
    users: SystemUsers,
    credentials: LinkCredentials,
    engine_port: u16,
    target_address: Option<IpAddr>,
    target: Option<PeerClient>,
    /// The engine's ID for an atomic import.
    import_id: String,
}

impl MigrationRunner {
    pub fn start(&mut self, migration: SlotMigration, context: &AgentContext) {
        let (users, credentials) = (context.system_users(), context.credentials.borrow().clone());
        let (engine_port, stopping) = (context.settings().engine_port(), self.stopping.clone());
        let work = async move {
            let engine = connect(&users.operator_password).await.map_err(|error| one_line(&error.into()))?;
            let (target_address, target, import_id) = Default::default();
            let worker = MigrationWorker {
                migration,
                engine,
                users,
                credentials,
                engine_port,
                target_address,
                target,
                import_id,
            };
            worker.run(&stopping).await
        };
        let events = context.events.clone();
        let task = async move {
            let result = work.await.map_err(|error| truncate(&error));
            let _ = events.send(AgentEvent::Shard(ShardInput::MigrationFinished(result)));
        };
        self.worker = Some(tokio::spawn(task.instrument(context.trace.span())).abort_handle());
    }

    /// Lets the migration end as soon as no slot is half moved.
    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub fn abort(&mut self) {
        self.worker.take().into_iter().for_each(|worker| worker.abort());
    }
}

impl MigrationWorker {
    async fn run(mut self, stopping: &AtomicBool) -> Result<(), String> {
        let mut machine = MigrationMachine::new(self.migration.clone());
        loop {
            let result = match machine.current().clone() {
                MigrationStep::Finish(result) => return result,
                step => self.execute(step).await.map_err(|error| one_line(&error)),
            };
            machine.step(result, stopping.load(Ordering::Relaxed));
        }
    }

    async fn execute(&mut self, step: MigrationStep) -> Result<StepOutput> {
        let Self { engine, migration, users, .. } = self;
        if matches!(step, MigrationStep::PollExport | MigrationStep::PollImport) {
            sleep(POLL_INTERVAL).await;
        }
        match step {
            MigrationStep::ReadView => return Ok(StepOutput::View(commands::read_view(engine).await?)),
            MigrationStep::Begin(address) => {
                let command = ShardCommand::Migrate(migration.clone());
                info!(event = event::RESHARDING, slots = %migration.slots, "{command}");
                self.target_address = Some(address);
            }
            MigrationStep::CopyLibraries => {
                let address = self.target_address.context("the target is unknown")?;
                let target = PeerClient::connect(address, &self.credentials).await;
                let target = target.context("cannot reach the target's agent")?;
                libraries::copy(engine, self.target.insert(target)).await?;
            }
            MigrationStep::UseOperatorLogin => users.use_operator_login(engine).await?,
            MigrationStep::StartExport => atomic::start_export(engine, migration).await?,
            MigrationStep::PollExport => return atomic::poll_export(engine).await,
            MigrationStep::CancelExport => atomic::cancel_export(engine).await?,
            MigrationStep::UseReplicaLogin => match users.use_replica_login(engine).await {
                Err(error) if error.code() == Some("BUSY") => {
                    sleep(POLL_INTERVAL).await;
                    return Ok(StepOutput::Busy);
                }
                result => result?,
            },
            MigrationStep::StartImport => self.import_id = atomic::start_import(engine, migration).await?,
            MigrationStep::PollImport => return atomic::poll_import(engine, &self.import_id).await,
            MigrationStep::CancelImport => atomic::cancel_import(engine, &self.import_id).await?,
            MigrationStep::AskTarget(request) => {
                self.target.as_mut().context("there is no connection to the target")?.request(request).await?
            }
            MigrationStep::Apply(operation) => commands::apply(engine, &[operation]).await?,
            MigrationStep::MoveKeys(slot) => {
                let target = (self.target_address.context("the target is unknown")?, self.engine_port);
                return key_by_key::move_keys(engine, slot, target.into(), &users.operator_password).await;
            }
            MigrationStep::Finish(_) => {}
        }
        Ok(StepOutput::Done)
    }
}
