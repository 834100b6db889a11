//! Feeds the [`ShardMachine`], and carries out its actions.

use std::{fs, net::IpAddr, path::Path, time::Duration};

use anyhow::{Context, Result};
use larder_protocol::{
    bootstrap::restore::RestoreStage,
    failover::Time,
    launch::DATA_DIR,
    shards::{
        ClusterView,
        agent::{ShardAction, ShardConfig, ShardInput, ShardMachine, is_sibling},
    },
};
use tokio::{task::JoinHandle, time::timeout};
use tracing::Instrument;

use super::{
    commands::{CommandQueue, QueuedCommand},
    driver::ClusterDriver,
    migration::MigrationRunner,
    peer_client::PeerClient,
    startup_config, successor,
};
use crate::redis::{
    args::RedisArgs,
    clock,
    context::AgentContext,
    coordinator::Coordinator,
    engine::{
        data_dir::{self, NODES_FILE},
        live_config::LiveConfig,
        supervisor::{DriverContext, Launcher},
    },
    event::{AgentEvent, EngineEvent},
};

const SIBLING_TIMEOUT: Duration = Duration::from_secs(1);

pub struct ClusterCoordinator {
    machine: ShardMachine,
    commands: CommandQueue,
    migration: MigrationRunner,
    operator_connected: bool,
    /// The other pods of this shard, according to the operator.
    siblings: Vec<IpAddr>,
    done: bool,
}

impl ClusterCoordinator {
    pub fn start(context: &mut AgentContext) -> Self {
        let mut this = Self {
            machine: ShardMachine::new(clock::now(), config(context)),
            commands: CommandQueue::start(context.events.clone()),
            migration: MigrationRunner::default(),
            operator_connected: false,
            siblings: Vec::new(),
            done: false,
        };
        this.prepare_engine_start(context);
        this
    }

    fn prepare_engine_start(&mut self, context: &mut AgentContext) {
        let data = Path::new(DATA_DIR);
        let saved_view = fs::read_to_string(data.join(NODES_FILE)).ok().and_then(|text| ClusterView::parse(&text));
        let has_data = context.args.persistent
            && data_dir::has_append_only_files()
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
            ShardAction::AskSiblings => self.siblings.iter().for_each(|address| ask_sibling(context, *address)),
            ShardAction::SetFilesAside => context.engine.set_files_aside(),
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

fn ask_sibling(context: &AgentContext, address: IpAddr) {
    let (credentials, events, me) =
        (context.credentials.borrow().clone(), context.events.clone(), context.args.pod_name.clone());
    tokio::spawn(timeout(SIBLING_TIMEOUT, async move {
        // The address may have passed to a pod of another shard.
        let mut peer = PeerClient::connect(address, &credentials).await.ok().filter(|it| is_sibling(&it.pod, &me))?;
        events.send(AgentEvent::Shard(ShardInput::SiblingReport(peer.next_report().await.ok()?.into()))).ok()
    }));
}

fn config(context: &AgentContext) -> ShardConfig {
    ShardConfig::new(context.settings(), &context.args.pod_name, context.args.persistent)
}

impl Coordinator for ClusterCoordinator {
    fn handle(&mut self, context: &mut AgentContext, event: AgentEvent) -> Result<()> {
        match event {
            AgentEvent::Shard(input) => self.step(context, input),
            AgentEvent::Engine(_, EngineEvent::ShardSample(sample)) => self.step(context, ShardInput::Sample(sample)),
            AgentEvent::Engine(_, EngineEvent::Busy) => self.step(context, ShardInput::EngineBusy),
            AgentEvent::Settings(update) => {
                let siblings = update.addresses.iter().filter(|(pod, _)| is_sibling(pod, &context.args.pod_name));
                self.siblings = siblings.map(|(_, address)| *address).collect();
            }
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
        self.step(context, ShardInput::Config(config(context)));
        Ok(())
    }

    fn engine_exiting(&mut self, context: &mut AgentContext) {
        self.step(context, ShardInput::EngineExited);
    }

    fn engine_exited(&mut self, context: &mut AgentContext, load_failed: bool) -> Result<()> {
        self.prepare_engine_start(context);
        if load_failed {
            self.step(context, ShardInput::LoadFailed);
        }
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
