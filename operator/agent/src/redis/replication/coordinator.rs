//! Feeds the failover state machine, and carries out its actions. No method may block: the fence runs on this thread.

use std::{
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use larder_protocol::{
    external::AddressBook,
    failover::{
        AgentIdentity, AgentState, FailoverAction, FailoverConfig, FailoverInput, FailoverMachine, KUBE_PROXY_DELAY,
        Time,
    },
    launch::external_service,
    record::in_same_group,
    shards::agent::{GroupState, ShardInput},
    standby::StandbyConfig,
};
use tokio::{sync::watch, task::JoinHandle};

use super::{
    driver::ReplicationDriver,
    fence_timer::FenceTimer,
    lease::LeaseClient,
    peers::PeerLinks,
    routing::Router,
    sentinel::{self, SentinelView},
    standalone::StandaloneRole,
    votes,
};
use crate::redis::{
    args::RedisArgs,
    clock,
    cluster::{ShardCoordinator, ShardEffect},
    context::AgentContext,
    engine::{
        live_config::LiveConfig,
        startup_config,
        supervisor::{DriverContext, Launcher},
    },
    event::{AgentEvent, EngineEvent},
    gate::{Gate, GatePorts},
    standby::StandbyCoordinator,
};

pub struct ReplicationCoordinator {
    machine: FailoverMachine,
    lease: LeaseClient,
    peers: PeerLinks,
    fence_timer: FenceTimer,
    gate: Arc<Gate>,
    shard: Option<ShardCoordinator>,
    standby: StandbyCoordinator,
    /// For the write Service, and for the one that outside clients use.
    routers: [Router; 2],
    sentinel: watch::Sender<SentinelView>,
    /// A detached engine replicates from this address, which never answers. A closed port would fill the engine's log.
    black_hole: SocketAddr,
    _black_hole_listener: TcpListener,
    disk_limit: Option<u64>,
    led_shard_at_sigterm: bool,
    done: bool,
}

impl ReplicationCoordinator {
    pub fn start(context: &AgentContext) -> Result<Self> {
        let (args, settings, now) = (&context.args, context.settings(), clock::now());
        let sentinel = watch::Sender::new(SentinelView::new(args.pod(), args.service_name("-sentinel"), settings));
        let (gated, sharded) = (!args.is_async, args.shard.is_some());
        if !sharded {
            sentinel::serve(&sentinel, &args.peers)?;
        }
        let gate = Gate::start(context.events.clone(), gated, sharded).context("cannot start the gate")?;
        gate.set_addresses(address_book(context));
        let shard = sharded.then(|| ShardCoordinator::start(context, gate.clone()));
        let shard = shard.transpose().context("cannot listen on loopback")?;
        let mut standby = StandbyCoordinator::new(gate.runtime.clone());
        standby.configure(context)?;
        let listener = TcpListener::bind("127.0.0.1:0").context("cannot listen on loopback")?;
        let boot = now.as_nanos() as u64;
        let me = AgentIdentity {
            pod: args.pod_name.clone(),
            uid: args.pod_uid.clone(),
            address: args.pod_ip,
            boot,
            has_volume: args.persistent,
            gated,
            sharded,
            saved_ownership: shard.as_ref().and_then(|shard| shard.group().ownership.clone()),
            saved_vote: votes::load(boot)?,
            clock_origin: UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(now),
        };
        // The protocol decides when to try again.
        let mut config = kube::Config::incluster().context("cannot find the API server")?;
        config.default_retry = false;
        let client = kube::Client::try_from(config).context("cannot create the Kubernetes client")?;
        Ok(Self {
            machine: FailoverMachine::new(now, me, config_of(context)),
            lease: LeaseClient::new(client.clone(), args.own_lease().into(), context.events.clone()),
            // The write Service has the Lease's name.
            routers: [args.lease.clone(), external_service(&args.lease)]
                .map(|service| Router::new(client.clone(), service, args.pod_name.clone())),
            peers: PeerLinks::new(args.pod(), context.credentials.subscribe()),
            fence_timer: FenceTimer::default(),
            gate,
            shard,
            standby,
            sentinel,
            black_hole: listener.local_addr()?,
            _black_hole_listener: listener,
            disk_limit: args.disk_limit.into_iter().chain(args.data_dir_limit).filter(|bytes| *bytes > 0).min(),
            led_shard_at_sigterm: false,
            done: false,
        })
    }

    fn step(&mut self, context: &mut AgentContext, input: FailoverInput) -> Result<()> {
        let expired = self.fence_timer.take_expiry().is_some_and(|engine| context.engine.process_id() == Some(engine));
        // The signal is repeated, in case someone else has resumed the engine.
        if expired || context.engine.is_frozen() {
            context.engine.freeze();
        }
        if expired {
            self.feed(context, FailoverInput::FenceTimerExpired)?;
        }
        self.feed(context, input)
    }

    fn feed(&mut self, context: &mut AgentContext, input: FailoverInput) -> Result<()> {
        let now = clock::now();
        if let FailoverInput::Heartbeat(heartbeat) = &input {
            self.sentinel.send_if_modified(|view| view.observe_heartbeat(heartbeat));
        }
        let actions = self.machine.step(now, input);
        // Before the actions: a promotion must know whether the engine is to take writes or follow a source.
        context.update_bootstrap(self.machine.record().map(|record| record.epoch));
        self.standby.update(context, &self.machine, now)?;
        // Likewise, it must know which slots to claim.
        let effects = self.update_shard(context);
        for action in actions {
            self.execute(context, action)?;
        }
        let (status, record) = (self.machine.status(now), self.machine.record());
        self.sentinel.send_if_modified(|view| view.set_record(record, &status));
        let is_routed =
            status.state == AgentState::Primary && (self.shard.is_none() || context.settings().plain_clients);
        for (router, exists) in self.routers.iter_mut().zip([true, context.settings().external.is_some()]) {
            router.update((is_routed && exists).then_some(status.epoch), || context.trace.span());
        }
        context.engine.set_serves_stale(status.ready);
        context.trace.end_if_settled(&status, record);
        context.report_status(status, self.shard.as_ref().and_then(ShardCoordinator::node));
        self.carry_out(context, effects)
    }

    fn update_shard(&mut self, context: &mut AgentContext) -> Vec<ShardEffect> {
        let Some(shard) = &mut self.shard else { return Vec::new() };
        let group = GroupState {
            epoch: self.machine.established_epoch(),
            has_holder: self.machine.record().is_some_and(|record| record.holder.is_some()),
            ownership: self.machine.ownership().cloned(),
            replicas: self.machine.successor_addresses(),
            standby: self.machine.record().and_then(|record| record.standby.clone()),
        };
        context.engine.set_standalone_holder(self.machine.has_standalone_holder());
        shard.set_group(context, group)
    }

    fn step_shard(&mut self, context: &mut AgentContext, input: ShardInput) -> Result<()> {
        let Some(shard) = &mut self.shard else { return Ok(()) };
        let effects = shard.step(context, input);
        self.carry_out(context, effects)
    }

    fn carry_out(&mut self, context: &mut AgentContext, effects: Vec<ShardEffect>) -> Result<()> {
        for effect in effects {
            match effect {
                ShardEffect::Request(request) => self.step(context, FailoverInput::Shard(request))?,
                ShardEffect::ReadTarget(shard) => {
                    self.lease.read_target(context.args.lease_of(shard, context.settings()), config_of(context).fence)
                }
            }
        }
        Ok(())
    }

    fn execute(&mut self, context: &mut AgentContext, action: FailoverAction) -> Result<()> {
        match action {
            FailoverAction::SetGate(rule) => self.gate.set_rule(rule),
            FailoverAction::SetFenceTimer(deadline) => match context.engine.process_id().zip(deadline) {
                Some((engine, deadline)) => self.fence_timer.set(engine, deadline),
                None => self.fence_timer.disarm(),
            },
            FailoverAction::Freeze => context.engine.freeze(),
            FailoverAction::Resume => context.engine.resume(|engine| self.fence_timer.resume_engine(engine)),
            FailoverAction::SetMode(mode) => context.engine.set_mode(mode),
            FailoverAction::Sample => context.engine.request_sample(),
            FailoverAction::Kill => context.engine.kill(),
            FailoverAction::SetFilesAside => context.engine.set_files_aside(),
            FailoverAction::SetLocalCopy(wanted) => context.engine.set_local_copy(wanted),
            FailoverAction::SaveVote(vote) => votes::save(vote)?,
            FailoverAction::SavePosition(position) => context.engine.save_position(position),
            FailoverAction::Send(to, heartbeat) => {
                self.sentinel.send_if_modified(|view| view.observe_heartbeat(&heartbeat));
                self.peers.send(to, heartbeat);
            }
            FailoverAction::ReadLease(request) => self.lease.send(request, None),
            FailoverAction::SwapLease(request, lease) => {
                context.trace.span().in_scope(|| self.lease.send(request, Some(*lease)))
            }
            FailoverAction::Log(entry) => context.trace.log_failover_event(&entry),
            FailoverAction::Exit => self.done = true,
        }
        Ok(())
    }

    pub fn handle(&mut self, context: &mut AgentContext, event: AgentEvent) -> Result<()> {
        match event {
            AgentEvent::Failover(input) => self.step(context, input)?,
            AgentEvent::Engine(_, EngineEvent::Sample(sample)) => {
                if sample.loading {
                    self.step_shard(context, ShardInput::NoEngine)?;
                }
                self.step(context, FailoverInput::Sample(sample))?
            }
            AgentEvent::Engine(_, EngineEvent::ShardSample(sample)) => {
                self.step_shard(context, ShardInput::Sample(sample))?
            }
            AgentEvent::Shard(input) => self.step_shard(context, input)?,
            AgentEvent::Import(request) => {
                let effects = self.shard.as_mut().map(|shard| shard.import(context, *request));
                self.carry_out(context, effects.unwrap_or_default())?
            }
            AgentEvent::Engine(_, EngineEvent::Busy) => self.step(context, FailoverInput::EngineBusy)?,
            AgentEvent::PeerHeard(pod) => self.peers.heard_from(pod),
            AgentEvent::Settings(update) => {
                self.standby.set_addresses(&update.addresses);
                self.gate.update_standby_topology(|topology| topology.routes = update.routes.clone());
                let siblings = update.addresses.iter().filter(|(pod, _)| in_same_group(pod, &context.args.pod_name));
                self.peers.set_operator_addresses(siblings.map(|(_, address)| *address).collect());
                self.shard
                    .iter_mut()
                    .for_each(|shard| shard.set_addresses(context, update.addresses.values().copied()));
            }
            _ => {}
        }
        Ok(())
    }

    /// When `tick` is next due.
    pub fn wake_at(&self, now: Time) -> Time {
        self.machine.wake_at(now)
    }

    pub fn tick(&mut self, context: &mut AgentContext) -> Result<()> {
        self.step(context, FailoverInput::Tick)
    }

    /// Call this about once a second.
    pub fn housekeeping(&mut self, context: &mut AgentContext) {
        let dns_names = || match context.args.shard {
            Some(_) => config_of(context).pods.iter().map(|pod| context.args.host_name(pod)).collect(),
            None => vec![context.args.peers.clone()],
        };
        self.peers.refresh(context.settings(), dns_names);
        self.shard.iter_mut().for_each(|shard| shard.meet_missing_nodes(context));
        self.sentinel.send_if_modified(|view| view.set_peers(self.peers.present()));
        self.gate.admission.set_peers(self.peers.present().map(|it| it.address).collect());
    }

    pub fn settings_changed(&mut self, context: &mut AgentContext) -> Result<()> {
        self.sentinel.send_modify(|view| view.configure(context.settings()));
        self.gate.set_addresses(address_book(context));
        self.standby.configure(context)?;
        self.step_shard(context, ShardInput::Shards(context.settings().shards))?;
        self.step(context, FailoverInput::Config(config_of(context)))
    }

    pub fn engine_exited(&mut self, context: &mut AgentContext, load_failed: bool) -> Result<()> {
        let effects = self.shard.as_mut().map(|shard| shard.engine_exited(context));
        self.step(context, FailoverInput::EngineExited)?;
        self.carry_out(context, effects.unwrap_or_default())?;
        if load_failed { self.step(context, FailoverInput::LoadFailed) } else { Ok(()) }
    }

    pub fn terminate(&mut self, context: &mut AgentContext) -> Result<()> {
        context.trace.log_sigterm();
        self.led_shard_at_sigterm |= self.shard.as_ref().is_some_and(|shard| shard.group().epoch.is_some());
        self.step_shard(context, ShardInput::Terminate)?;
        self.step(context, FailoverInput::Terminate { deadline: clock::now() + context.args.handover_time() })
    }

    /// Whether the agent may now stop the engine and exit.
    pub fn is_done(&self) -> bool {
        self.done
    }

    /// A primary stays behind its own Service to the end. Until kube-proxy has dropped it, its address must refuse
    /// connections: once the pod's network is gone, they would hang.
    pub fn exit_delay(&self) -> Duration {
        if self.led_shard_at_sigterm { KUBE_PROXY_DELAY * 2 } else { Duration::ZERO }
    }

    /// Call this before the engine is stopped.
    pub async fn finish(&mut self) {
        self.standby.stop_serving().await;
        self.gate.close().await;
    }
}

fn address_book(context: &AgentContext) -> AddressBook {
    context.settings().external.as_ref().map(|it| AddressBook::new(&context.args.lease, it)).unwrap_or_default()
}

fn config_of(context: &AgentContext) -> FailoverConfig {
    let (settings, args) = (context.settings(), &context.args);
    let standby = StandbyConfig::new(settings, args.shard, args.engine.name());
    FailoverConfig::new(settings, &args.pod_name, &args.revision, standby)
}

impl Launcher for ReplicationCoordinator {
    /// Every engine starts detached. Until it has synced or is promoted, it must not answer that a key does not exist.
    fn topology_config(&self, args: &RedisArgs, config: &LiveConfig) -> Result<String> {
        let (host, port) = (self.black_hole.ip().to_string(), self.black_hole.port().to_string());
        let detached = match &self.shard {
            Some(shard) => shard.prepare_start(args, config).context("cannot prepare the engine's files")?,
            None => startup_config::line(&["replicaof", &host, &port]),
        };
        Ok(detached + &startup_config::line(&["replica-serve-stale-data", "no"]))
    }

    fn spawn_driver(&self, context: DriverContext) -> JoinHandle<()> {
        let (desired, users) = (context.desired.clone(), context.users.clone());
        let password = move || desired.borrow().users.operator_password.clone();
        let (ports, gated) = (GatePorts::new(self.gate.clone(), password), self.gate.gated);
        let gate = gated.then(|| self.gate.clone());
        match &self.shard {
            Some(shard) => {
                let role = shard.role(ports, gated, context.desired.borrow().clone());
                tokio::spawn(ReplicationDriver::new(context, role, self.disk_limit, gate).run())
            }
            None => {
                let role = StandaloneRole::new(self.black_hole, ports, gated, users);
                tokio::spawn(ReplicationDriver::new(context, role, self.disk_limit, gate).run())
            }
        }
    }
}
