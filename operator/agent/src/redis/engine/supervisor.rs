//! Starts the engine, and restarts it when it exits. If the kubelet did that, the agent could not tell its peers at
//! once that the old process is gone.
//!
//! Each process has a *driver*: a task that brings it into the [`DesiredState`] and samples it. The driver may hang
//! together with the engine, which the event loop never does.

use std::{os::unix::process::ExitStatusExt, path::Path, process::ExitStatus, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use larder_protocol::{
    engine_restart::{LOAD_RETRY, RestartPolicy, blames_files},
    failover::{ModeRequest, Position, Time},
    health::{EngineHealth, VolumeUsage},
    launch::DATA_DIR,
    shards::Claim,
};
use tokio::{process::Command, sync::watch, task::JoinHandle, time::sleep};

use super::{
    acl::SystemUsers,
    data_dir,
    info::Info,
    live_config::LiveConfig,
    memory_guard,
    position_store::{self, PositionStore},
    startup_config,
    upstream::Upstream,
    volume,
};
use crate::{
    process::{EngineProcess, signal},
    redis::{
        args::RedisArgs,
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
    pub mode_request: ModeRequest,
    pub upstream: Upstream,
    /// Whether a replica answers reads while it has no link to a primary.
    pub serves_stale: bool,
    /// Whether a pod without a volume keeps an append-only file.
    pub local_copy: bool,
    /// In cluster mode: the slots that a primary claims.
    pub claim: Arc<Claim>,
    /// In cluster mode: the Lease's holder is not.
    pub standalone_holder: bool,
}

/// What a driver gets for one engine process.
pub struct DriverContext {
    pub desired: watch::Receiver<DesiredState>,
    /// The users that the engine has now.
    pub users: SystemUsers,
    pub positions: PositionStore,
    /// The position of the files that the process started from.
    pub loaded_position: Option<Position>,
    volume: watch::Receiver<Option<VolumeUsage>>,
    health: Option<EngineHealth>,
    process: u64,
    events: EventSender,
}

impl DriverContext {
    pub fn send(&self, event: EngineEvent) {
        let _ = self.events.send(AgentEvent::Engine(self.process, event));
    }

    /// Sends the engine's health if it has changed.
    pub fn report_health(&mut self, info: &Info, convertible: bool) -> EngineHealth {
        let health = EngineHealth {
            memory: info.data_memory().damped(self.health.as_ref().map(|last| last.memory).unwrap_or_default()),
            volume: *self.volume.borrow(),
            write_failed: info.any(&["aof_enabled"]) && info.text("aof_last_write_status") == Some("err"),
            load_error: None,
            memory_full: info.is_memory_full(self.health.as_ref().is_some_and(|last| last.memory_full)),
            snapshot_failed: info.text("rdb_last_bgsave_status") == Some("err"),
            other_databases: info.has_other_databases(),
            convertible,
        };
        // While the engine loads, an earlier failure to do so still stands.
        if !info.is_loading() && self.health.replace(health.clone()).as_ref() != Some(&health) {
            self.send(EngineEvent::Health(health.clone()));
        }
        health
    }
}

pub struct EngineExit {
    pub status: ExitStatus,
    /// The last lines of its log, if it could not load its files.
    pub load_error: Option<String>,
}

pub struct Supervisor {
    args: RedisArgs,
    positions: PositionStore,
    events: EventSender,
    desired: watch::Sender<DesiredState>,
    policy: RestartPolicy,
    volume: watch::Receiver<Option<VolumeUsage>>,
    running: Option<RunningEngine>,
    position: Option<Position>,
    next_start: Time,
    /// How many processes have been started, which is also the number of the latest.
    started: u64,
}

struct RunningEngine {
    process: EngineProcess,
    /// The driver and the memory guard.
    tasks: [JoinHandle<()>; 2],
    frozen: bool,
    killed: bool,
}

impl RunningEngine {
    fn stop_tasks(&self) {
        self.tasks.iter().for_each(JoinHandle::abort);
    }
}

impl Supervisor {
    pub fn new(args: RedisArgs, users: SystemUsers, config: LiveConfig, events: EventSender) -> Self {
        let positions = position_store::start(Path::new(DATA_DIR));
        let desired = watch::Sender::new(DesiredState {
            users,
            config: Arc::new(config),
            mode_request: ModeRequest::default(),
            upstream: Upstream::Pending,
            serves_stale: false,
            local_copy: false,
            claim: Arc::default(),
            standalone_holder: false,
        });
        Self {
            volume: volume::watch(args.persistent),
            args,
            positions,
            events,
            desired,
            policy: RestartPolicy::default(),
            running: None,
            position: None,
            next_start: Time::ZERO,
            started: 0,
        }
    }

    /// Starts an engine if none is running, and returns when it has exited. Safe to cancel.
    ///
    /// If the engine is not to be restarted, the result is an error with the last lines of its log.
    pub async fn run_until_exit(&mut self, launcher: &dyn Launcher, from_download: bool) -> Result<EngineExit> {
        let engine = match &mut self.running {
            Some(engine) => engine,
            None => {
                if let Some(delay) = self.next_start.checked_sub(clock::now()) {
                    sleep(delay).await;
                }
                self.positions.flushed().await;
                let engine = self.start(launcher, from_download)?;
                self.running.insert(engine)
            }
        };
        let status = engine.process.wait().await?;
        engine.stop_tasks();
        // After a crash, the peers must hear of it first. The log's end can take a second to arrive.
        let may_be_its_files = !self.policy.has_loaded() && !from_download && status.signal() != Some(libc::SIGKILL);
        let lines = if may_be_its_files { Some(engine.process.log.last_lines().await) } else { None };
        let load_error = lines.clone().filter(|lines| blames_files(lines) && data_dir::has_append_only_files());
        if load_error.is_some() {
            self.next_start = clock::now() + LOAD_RETRY;
        } else if !self.policy.engine_exited(clock::now(), from_download) {
            let lines = lines.unwrap_or_default() + &engine.process.log.last_lines().await;
            self.running = None;
            bail!("{} ended with {status}: {lines}", self.args.engine.program("server"));
        }
        self.running = None;
        Ok(EngineExit { status, load_error })
    }

    fn start(&mut self, launcher: &dyn Launcher, from_download: bool) -> Result<RunningEngine> {
        let data = Path::new(DATA_DIR);
        data_dir::remove_leftovers(data, self.args.persistent || from_download);
        self.started += 1;
        let local_copy = !self.args.persistent && data_dir::has_append_only_files();
        self.desired.send_modify(|desired| {
            desired.mode_request = ModeRequest::default();
            (desired.serves_stale, desired.local_copy) = (false, local_copy);
        });
        let DesiredState { users, config, .. } = self.desired.borrow().clone();
        let modules = startup_config::modules_of_image(self.args.engine);
        let topology = launcher.topology_config(&self.args, &config)?;
        let loaded_position = position_store::read(data);
        self.position = loaded_position;
        let mut command = Command::new(self.args.engine.program("server"));
        command.arg("-").current_dir(data);
        // SAFETY: `signal` is async-signal-safe.
        unsafe { command.pre_exec(|| Ok(_ = libc::signal(memory_guard::CANCEL_FORK, libc::SIG_IGN))) };
        let text = startup_config::render(&self.args, &users, &modules, self.args.persistent || local_copy) + &topology;
        let process = EngineProcess::start(command, text)?;
        self.policy.engine_started(clock::now());
        let driver = launcher.spawn_driver(DriverContext {
            desired: self.desired.subscribe(),
            users,
            positions: self.positions.clone(),
            loaded_position,
            volume: self.volume.clone(),
            health: None,
            process: self.started,
            events: self.events.clone(),
        });
        let desired = self.desired.subscribe();
        let guard =
            tokio::spawn(memory_guard::run(process.id, move || desired.borrow().users.operator_password.clone()));
        Ok(RunningEngine { process, tasks: [driver, guard], frozen: false, killed: false })
    }

    /// Whether the process with this number is still running, so that its events count.
    pub fn is_current(&self, process: u64) -> bool {
        process == self.started && self.running.as_ref().is_some_and(|engine| !engine.killed)
    }

    pub fn process_id(&self) -> Option<libc::pid_t> {
        self.running.as_ref().map(|engine| engine.process.id)
    }

    pub fn record_answer(&mut self, loading: bool) {
        self.policy.engine_answered(loading);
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

    pub fn set_claim(&self, claim: Claim) {
        if *self.desired.borrow().claim != claim {
            self.desired.send_modify(|desired| desired.claim = Arc::new(claim));
        }
    }

    pub fn set_standalone_holder(&self, is: bool) {
        self.desired.send_if_modified(|desired| std::mem::replace(&mut desired.standalone_holder, is) != is);
    }

    pub fn request_sample(&self) {
        self.desired.send_modify(|_| {});
    }

    pub fn set_serves_stale(&self, serves: bool) {
        self.desired.send_if_modified(|desired| std::mem::replace(&mut desired.serves_stale, serves) != serves);
    }

    pub fn set_local_copy(&mut self, wanted: bool) {
        self.desired.send_modify(|desired| desired.local_copy = wanted);
        self.position.into_iter().for_each(|position| self.save_position(position));
    }

    pub fn save_position(&mut self, position: Position) {
        self.position = Some(position);
        if self.args.persistent || self.desired.borrow().local_copy {
            self.positions.save(position);
        }
    }

    /// Has no effect while an engine runs, since that may be loading the files after all.
    pub fn set_files_aside(&mut self) {
        if self.running.is_none() {
            match data_dir::set_aside() {
                Ok(()) => self.next_start = Time::ZERO,
                Err(error) => tracing::warn!(%error, "cannot set the damaged files aside"),
            }
        }
    }

    pub fn freeze(&mut self) {
        if let Some(engine) = &mut self.running {
            signal(engine.process.id, libc::SIGSTOP);
            engine.frozen = true;
        }
    }

    pub fn is_frozen(&self) -> bool {
        self.running.as_ref().is_some_and(|engine| engine.frozen)
    }

    /// `send_signal` gets the engine's process ID.
    pub fn resume(&mut self, send_signal: impl FnOnce(libc::pid_t)) {
        if let Some(engine) = &mut self.running {
            send_signal(engine.process.id);
            engine.frozen = false;
        }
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
            engine.stop_tasks();
            engine.killed = true;
        }
    }

    /// Lets the engine save and exit, and waits until its last position is on disk.
    pub async fn stop(&mut self) {
        if let Some(engine) = &mut self.running {
            engine.stop_tasks();
            // To save, it would have to run, and would then acknowledge its buffered writes.
            if engine.frozen {
                engine.process.kill();
            }
            engine.process.stop(self.args.save_time()).await;
        }
        self.positions.flushed().await;
    }
}
