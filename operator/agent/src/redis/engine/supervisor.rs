//! Starts the engine, and restarts it when it exits. If the kubelet did that, the agent could not tell its peers at
//! once that the old process is gone.
//!
//! Each process has a *driver*: a task that brings it into the [`DesiredState`] and samples it. The driver may hang
//! together with the engine, which the event loop never does.

use std::{path::Path, process::ExitStatus, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use larder_protocol::{
    engine_restart::RestartPolicy,
    failover::{ModeRequest, Position},
    launch::DATA_DIR,
};
use tokio::{process::Command, sync::watch, task::JoinHandle};

use super::{
    acl::SystemUsers,
    data_dir,
    live_config::LiveConfig,
    position_store::{self, PositionStore},
    startup_config,
    upstream::Upstream,
};
use crate::{
    process::EngineProcess,
    redis::{
        args::{EngineKind, RedisArgs},
        clock,
        event::{AgentEvent, EngineEvent, EventSender},
    },
};

/// The part of starting an engine that depends on the topology.
pub trait Launcher {
    /// The last lines of the engine's config file.
    fn topology_config(&self, args: &RedisArgs, config: &LiveConfig) -> Result<String>;

    fn spawn_driver(&self, context: DriverContext) -> JoinHandle<()>;
}

/// Every change to this also makes the driver take a sample.
#[derive(Clone)]
pub struct DesiredState {
    pub users: SystemUsers,
    pub config: Arc<LiveConfig>,
    /// Without shards only.
    pub mode_request: ModeRequest,
    /// Without shards only.
    pub upstream: Upstream,
    /// With shards only. Without, the ports open as soon as the config is applied.
    pub ports_open: bool,
}

/// What a driver gets for one engine process.
pub struct DriverContext {
    pub desired: watch::Receiver<DesiredState>,
    /// The users that the engine has now.
    pub users: SystemUsers,
    pub positions: PositionStore,
    /// The position of the files that the process started from.
    pub loaded_position: Option<Position>,
    process: u64,
    events: EventSender,
}

impl DriverContext {
    pub fn send(&self, event: EngineEvent) {
        let _ = self.events.send(AgentEvent::Engine(self.process, event));
    }
}

pub struct Supervisor {
    args: RedisArgs,
    positions: PositionStore,
    events: EventSender,
    desired: watch::Sender<DesiredState>,
    policy: RestartPolicy,
    running: Option<RunningEngine>,
    /// How many processes have been started, which is also the number of the latest.
    started: u64,
}

struct RunningEngine {
    process: EngineProcess,
    driver: JoinHandle<()>,
    killed: bool,
}

impl Supervisor {
    pub fn new(args: RedisArgs, users: SystemUsers, config: LiveConfig, events: EventSender) -> Self {
        let positions = PositionStore::start(args.persistent.then(|| DATA_DIR.into()));
        let desired = watch::Sender::new(DesiredState {
            users,
            config: Arc::new(config),
            mode_request: ModeRequest::default(),
            upstream: Upstream::Pending,
            ports_open: false,
        });
        Self { args, positions, events, desired, policy: RestartPolicy::default(), running: None, started: 0 }
    }

    /// Starts an engine if none is running, and returns when it has exited. Safe to cancel.
    ///
    /// If the engine is not to be restarted, the result is an error with the last lines of its log.
    pub async fn run_until_exit(&mut self, launcher: &dyn Launcher, from_download: bool) -> Result<ExitStatus> {
        let engine = match &mut self.running {
            Some(engine) => engine,
            None => {
                self.positions.flushed().await;
                let engine = self.start(launcher, from_download)?;
                self.running.insert(engine)
            }
        };
        let status = engine.process.wait().await?;
        engine.driver.abort();
        if !self.policy.engine_exited(clock::now(), from_download) {
            let lines = engine.process.log.last_lines().await;
            self.running = None;
            bail!("{} ended with {status}: {lines}", self.args.engine.program("server"));
        }
        self.running = None;
        Ok(status)
    }

    fn start(&mut self, launcher: &dyn Launcher, from_download: bool) -> Result<RunningEngine> {
        let data = Path::new(DATA_DIR);
        data_dir::remove_leftovers(data, self.args.persistent || from_download);
        self.started += 1;
        self.desired
            .send_modify(|desired| (desired.mode_request, desired.ports_open) = (ModeRequest::default(), false));
        let DesiredState { users, config, .. } = self.desired.borrow().clone();
        let modules = match self.args.engine {
            EngineKind::Redis => startup_config::modules_in(Path::new(startup_config::REDIS_MODULES)),
            EngineKind::Valkey => Vec::new(),
        };
        let loaded_position = if self.args.persistent { position_store::read(data) } else { None };
        let mut command = Command::new(self.args.engine.program("server"));
        command.arg("-").current_dir(data);
        let text =
            startup_config::render(&self.args, &users, &modules) + &launcher.topology_config(&self.args, &config)?;
        let process = EngineProcess::start(command, text)?;
        self.policy.engine_started(clock::now());
        let driver = launcher.spawn_driver(DriverContext {
            desired: self.desired.subscribe(),
            users,
            positions: self.positions.clone(),
            loaded_position,
            process: self.started,
            events: self.events.clone(),
        });
        Ok(RunningEngine { process, driver, killed: false })
    }

    /// Whether the process with this number is still running, so that its events count.
    pub fn is_current(&self, process: u64) -> bool {
        process == self.started && self.running.as_ref().is_some_and(|engine| !engine.killed)
    }

    pub fn record_answer(&mut self) {
        self.policy.engine_answered();
    }

    pub fn kill_if_stuck_starting(&mut self, hang_timeout: Duration) {
        if self.running.is_some() && self.policy.is_stuck_starting(clock::now(), hang_timeout) {
            tracing::warn!("killing the engine: it has not answered since it started");
            self.kill();
        }
    }

    pub fn set_mode(&self, mode: ModeRequest) {
        self.desired.send_modify(|desired| desired.mode_request = mode);
    }

    pub fn set_upstream(&self, upstream: Upstream) {
        self.desired.send_if_modified(|desired| std::mem::replace(&mut desired.upstream, upstream.clone()) != upstream);
    }

    pub fn open_ports(&self) {
        self.desired.send_modify(|desired| desired.ports_open = true);
    }

    pub fn request_sample(&self) {
        self.desired.send_modify(|_| {});
    }

    pub fn save_position(&self, position: Position) {
        self.positions.save(position);
    }

    pub fn apply_config(&self, users: SystemUsers, config: LiveConfig) {
        self.desired.send_modify(|desired| {
            desired.users = users;
            // The driver compares configs before each sample, which is a pointer comparison while the Arc is the same.
            if *desired.config != config {
                desired.config = Arc::new(config);
            }
        });
    }

    pub fn kill(&mut self) {
        if let Some(engine) = &mut self.running {
            engine.process.kill();
            engine.driver.abort();
            engine.killed = true;
        }
    }

    /// Lets the engine save and exit, and waits until its last position is on disk.
    pub async fn stop(&mut self) {
        if let Some(engine) = &mut self.running {
            engine.driver.abort();
            engine.process.stop(self.args.save_time()).await;
        }
        self.positions.flushed().await;
    }
}
