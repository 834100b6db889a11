//! Feeds the [`ShardMachine`], and carries out its actions.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use larder_protocol::{
    bootstrap::restore::RestoreStage,
    failover::Time,
    launch::DATA_DIR,
    shards::{
        ClusterView,
        agent::{ShardAction, ShardConfig, ShardInput, ShardMachine},
    },
};
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::{
    commands::{CommandQueue, QueuedCommand},
    driver::ClusterDriver,
    migration::MigrationRunner,
    startup_config, successor,
};
use crate::redis::{
    args::RedisArgs,
    clock,
    context::AgentContext,
    coordinator::Coordinator,
    engine::{
        data_dir::{AOF_MANIFEST, NODES_FILE},
        live_config::LiveConfig,
        supervisor::{DriverContext, Launcher},
    },
    event::{AgentEvent, EngineEvent},
};

pub struct ClusterCoordinator {
    machine: ShardMachine,
    commands: CommandQueue,
    migration: MigrationRunner,
    operator_connected: bool,
    done: bool,
}

impl ClusterCoordinator {
    pub fn start(context: &mut AgentContext) -> Self {
        let mut this = Self {
            machine: ShardMachine::new(clock::now(), ShardConfig::new(context.settings(), &context.args.pod_name)),
            commands: CommandQueue::start(context.events.clone()),
            migration: MigrationRunner::default(),
            operator_connected: false,
            done: false,
        };
        this.prepare_engine_start(context);
        this
    }

    fn prepare_engine_start(&mut self, context: &mut AgentContext) {
        let data = Path::new(DATA_DIR);
        let saved_view = fs::read_to_string(data.join(NODES_FILE)).ok().and_then(|text| ClusterView::parse(&text));
        let has_data = context.args.persistent
            && data.join(AOF_MANIFEST).exists()
            && *context.tasks.restore_stage() == RestoreStage::Finished;
        self.step(context, ShardInput::EngineStarting { saved_view, has_data });
    }

    fn step(&mut self, context: &mut AgentContext, input: ShardInput) {
        let (now, connected) = (clock::now(), context.is_operator_connected());
        let changed = std::mem::replace(&mut self.operator_connected, connected) != connected;
        for input in changed.then_some(ShardInput::OperatorConnected(connected)).into_iter().chain([input]) {
            if !self.done {
                self.machine.step(now, input).into_iter().for_each(|action| self.execute(context, action));
            }
        }
        context.report_status(self.machine.status(now), self.machine.node());
    }

    fn execute(&mut self, context: &mut AgentContext, action: ShardAction) {
        match action {
            ShardAction::Sample => context.engine.request_sample(),
            ShardAction::OpenPorts => context.engine.open_ports(),
            ShardAction::Kill => context.engine.kill(),
            ShardAction::DropNodeId => _ = fs::remove_file(Path::new(DATA_DIR).join(NODES_FILE)),
            ShardAction::Run(command) => self.commands.push(QueuedCommand::Run(command), context.trace.span()),
            ShardAction::ReopenStraySlots => self.commands.push(QueuedCommand::ReopenStraySlots, context.trace.span()),
            ShardAction::StartMigration(migration) => self.migration.start(migration, context),
            ShardAction::StopMigration => self.migration.stop(),
            ShardAction::AbortMigration => self.migration.abort(),
            ShardAction::FindSuccessor { view, mode } => {
                let (credentials, events) = (context.credentials.borrow().clone(), context.events.clone());
                let search = async move {
                    let asked = successor::ask_best_replica(&credentials, &view, mode).await;
                    let _ = events.send(AgentEvent::Shard(ShardInput::SearchFinished { mode, asked }));
                };
                tokio::spawn(search.instrument(context.trace.span()));
            }
            ShardAction::BeginTrace(primary) => context.trace.begin_for_primary(&primary),
            ShardAction::EndTrace => context.trace.end(),
            ShardAction::Log(entry) => context.trace.log_shard_event(&entry),
            ShardAction::Exit => self.done = true,
        }
    }
}

impl Coordinator for ClusterCoordinator {
    fn handle(&mut self, context: &mut AgentContext, event: AgentEvent) -> Result<()> {
        match event {
            AgentEvent::Shard(input) => self.step(context, input),
            AgentEvent::Engine(_, EngineEvent::ShardSample(sample)) => self.step(context, ShardInput::Sample(sample)),
            AgentEvent::Engine(_, EngineEvent::Busy) => self.step(context, ShardInput::EngineBusy),
            _ => {}
        }
        Ok(())
    }

    fn wake_at(&self, _: Time) -> Time {
        self.machine.wake_at()
    }

    fn tick(&mut self, context: &mut AgentContext) -> Result<()> {
        self.step(context, ShardInput::Tick);
        Ok(())
    }

    fn settings_changed(&mut self, context: &mut AgentContext) -> Result<()> {
        // A shard has no Lease, and so no epoch.
        context.update_bootstrap(None);
        self.step(context, ShardInput::Config(ShardConfig::new(context.settings(), &context.args.pod_name)));
        Ok(())
    }

    fn engine_exiting(&mut self, context: &mut AgentContext) {
        self.step(context, ShardInput::EngineExited);
    }

    fn engine_exited(&mut self, context: &mut AgentContext) -> Result<()> {
        self.prepare_engine_start(context);
        Ok(())
    }

    fn terminate(&mut self, context: &mut AgentContext) -> Result<()> {
        self.step(context, ShardInput::Terminate { limit: context.args.handover_time() });
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.done
    }
}

impl Launcher for ClusterCoordinator {
    fn topology_config(&self, args: &RedisArgs, config: &LiveConfig) -> Result<String> {
        startup_config::render(args, config.tls.as_ref()).context("cannot write the certificate")
    }

    fn spawn_driver(&self, context: DriverContext) -> JoinHandle<()> {
        tokio::spawn(ClusterDriver::new(context).run())
    }
}
