//! Feeds the [`ShardMachine`], and carries out its actions.

use std::{io, net::IpAddr, path::Path, sync::Arc, time::Duration};

use larder_protocol::{
    failover::ShardRequest,
    launch::DATA_DIR,
    shards::{
        NodeReport, Ownership,
        agent::{ClusterOp, GroupState, ShardAction, ShardInput, ShardMachine, Task},
    },
    wire::Frame,
};
use larder_telemetry::event;
use tokio::{
    sync::{Mutex, watch},
    task::AbortHandle,
};
use tracing::Instrument;

use super::{
    commands,
    discovery::Discovery,
    migration::{self, TaskContext},
    pause::WritePause,
    placeholder::Placeholder,
    ports::ClusterPorts,
    role::ClusterRole,
    startup::{self, OWNERSHIP_FILE, saved_ownership},
    tunnel::ClusterTunnel,
};
use crate::{
    error_chain::one_line,
    redis::{
        args::RedisArgs,
        clock,
        context::AgentContext,
        engine::{
            connection::connect, file_store::FileStore, live_config::LiveConfig, refusal::truncate,
            supervisor::DesiredState,
        },
        event::{AgentEvent, ImportRequest},
        gate::{Gate, GatePorts},
    },
};

/// What the caller carries out, since it has the Lease.
pub enum ShardEffect {
    Request(ShardRequest),
    ReadTarget(u32),
}

pub struct ShardCoordinator {
    machine: ShardMachine,
    group: watch::Sender<GroupState>,
    saved: FileStore<Ownership>,
    discovery: Discovery,
    gate: Arc<Gate>,
    tunnel: ClusterTunnel,
    /// That of the running engine, or of the next.
    pause: Arc<Mutex<WritePause>>,
    /// The running task, and what tells it to stop.
    task: Option<(AbortHandle, watch::Sender<bool>)>,
    /// The request that the machine is deciding on.
    import: Option<ImportRequest>,
}

impl ShardCoordinator {
    pub fn start(context: &AgentContext, gate: Arc<Gate>) -> io::Result<Self> {
        let data = Path::new(DATA_DIR);
        Ok(Self {
            machine: ShardMachine::new(context.settings().shards),
            group: watch::Sender::new(GroupState { ownership: saved_ownership(data), ..GroupState::default() }),
            saved: FileStore::start(data.join(OWNERSHIP_FILE)),
            discovery: Discovery::default(),
            tunnel: ClusterTunnel::start(&gate.runtime)?,
            gate,
            pause: Arc::default(),
            task: None,
            import: None,
        })
    }

    pub fn group(&self) -> watch::Ref<'_, GroupState> {
        self.group.borrow()
    }

    pub fn node(&self) -> Option<&NodeReport> {
        self.machine.node()
    }

    /// Writes the files of the next engine, and returns its settings for cluster mode.
    pub fn prepare_start(&self, args: &RedisArgs, config: &LiveConfig) -> io::Result<String> {
        startup::prepare_start(args, config, config.needs_tunnel.then_some(self.tunnel.port()))
    }

    /// For the engine that has just been started with `desired`.
    pub fn role(&self, ports: GatePorts, gated: bool, desired: DesiredState) -> ClusterRole {
        let placeholder = Placeholder::new(self.tunnel.clone(), desired.config.needs_tunnel);
        ClusterRole::new(ClusterPorts::new(ports, gated), placeholder, self.gate.clone(), self.pause.clone(), desired)
    }

    pub fn set_group(&mut self, context: &mut AgentContext, group: GroupState) -> Vec<ShardEffect> {
        if *self.group() == group {
            return Vec::new();
        }
        let before = self.group.send_replace(group.clone());
        group
            .ownership
            .iter()
            .filter(|_| group.ownership != before.ownership)
            .for_each(|it| self.saved.save(it.clone()));
        self.step(context, ShardInput::Group(group))
    }

    pub fn set_addresses(&mut self, context: &AgentContext, addresses: impl Iterator<Item = IpAddr>) {
        self.discovery.from_operator = addresses.collect();
        self.meet_missing_nodes(context);
    }

    pub fn meet_missing_nodes(&mut self, context: &AgentContext) {
        self.machine.node().into_iter().for_each(|node| self.discovery.meet_missing_nodes(context, &node.view));
    }

    pub fn import(&mut self, context: &mut AgentContext, request: ImportRequest) -> Vec<ShardEffect> {
        let migration = self.import.insert(request).migration.clone();
        let effects = self.step(context, ShardInput::ImportRequested(migration));
        if let Some(ImportRequest { mut link, .. }) = self.import.take() {
            let refusal = Frame::MigrationResponse(Some("it is not a primary that is free for a move".into()));
            tokio::spawn(async move { link.send(&refusal).await });
        }
        effects
    }

    pub fn engine_exited(&mut self, context: &mut AgentContext) -> Vec<ShardEffect> {
        let mut effects = self.step(context, ShardInput::NoEngine);
        self.pause = Arc::default();
        self.gate.hold_for_move(false);
        self.gate.set_follows_source(false);
        self.tunnel.point_at(None);
        if let Some((task, _)) = self.task.take().filter(|(task, _)| !task.is_finished()) {
            task.abort();
            effects.extend(self.step(context, ShardInput::TaskFinished(Err("the engine has ended".into()))));
        }
        effects
    }

    pub fn step(&mut self, context: &mut AgentContext, input: ShardInput) -> Vec<ShardEffect> {
        let (had_node, mut effects) = (self.node().is_some(), Vec::new());
        let actions = self.machine.step(clock::now(), input);
        context.engine.set_claim(self.machine.claim());
        for action in actions {
            match action {
                ShardAction::Apply(operations) => apply(context, operations),
                ShardAction::Request(request) => effects.push(ShardEffect::Request(request)),
                ShardAction::Start(task) => self.start_task(context, task),
                ShardAction::Stop => self.task.iter().for_each(|(_, stop)| _ = stop.send_replace(true)),
                ShardAction::ReadTarget(shard) => effects.push(ShardEffect::ReadTarget(shard)),
                ShardAction::Log(entry) => context.trace.log_shard_event(&entry),
            }
        }
        if !had_node {
            self.meet_missing_nodes(context);
        }
        effects
    }

    fn start_task(&mut self, context: &AgentContext, task: Task) {
        let (stop, events) = (watch::Sender::new(false), context.events.clone());
        let shared = TaskContext {
            epoch: self.group().epoch.unwrap_or_default(),
            group: self.group.subscribe(),
            stop: stop.subscribe(),
            events: events.clone(),
            pause: self.pause.clone(),
            gate: self.gate.clone(),
            operator_password: context.system_users().operator_password,
            credentials: context.credentials.borrow().clone(),
            fence: Duration::from_millis(context.settings().fence_ms),
        };
        let import = self.import.take_if(|_| matches!(task, Task::Import(_)));
        let work = async move {
            let result = migration::run(shared, task, import).await.map_err(|error| truncate(&one_line(&error)));
            let _ = events.send(AgentEvent::Shard(ShardInput::TaskFinished(result)));
        };
        self.task = Some((tokio::spawn(work.instrument(context.trace.span())).abort_handle(), stop));
    }
}

fn apply(context: &AgentContext, operations: Vec<ClusterOp>) {
    let password = context.system_users().operator_password;
    let work = async move {
        let result = async { commands::apply(&mut connect(&password).await?, &operations).await };
        // Another node may have made this one forget a node already.
        if let Err(error) = result.await {
            tracing::debug!(event = event::TOPOLOGY, %error, "the engine refused a cluster command");
        }
    };
    tokio::spawn(work.instrument(context.trace.span()));
}
