//! The agent's event loop, with and without shards. It blocks only to arm the fence timer.

use std::time::Duration;

use anyhow::Result;
use larder_protocol::{backup_tasks::TaskInput, bootstrap::restore::RestoreStage, health::EngineHealth};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::{MissedTickBehavior, interval, sleep},
};

use super::{
    args::RedisArgs,
    clock,
    context::AgentContext,
    engine::supervisor::EngineExit,
    event::{AgentEvent, EngineEvent},
    replication::ReplicationCoordinator,
    server,
};

const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(1);

struct EventLoop {
    context: AgentContext,
    coordinator: ReplicationCoordinator,
}

/// Returns how long the process should stay once its ports are closed.
pub async fn run(args: RedisArgs) -> Result<Duration> {
    let mut sigterm = signal(SignalKind::terminate())?;
    let (events, mut inbox) = mpsc::unbounded_channel();
    let context = AgentContext::start(args, events).await?;
    server::start(&context)?;
    let coordinator = ReplicationCoordinator::start(&context)?;
    let mut this = EventLoop { context, coordinator };

    let mut housekeeping = interval(HOUSEKEEPING_INTERVAL);
    housekeeping.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !this.coordinator.is_done() {
        let (now, restore) = (clock::now(), this.context.tasks.restore_stage());
        let may_run = *restore != RestoreStage::AwaitingDownload;
        let from_download = matches!(restore, RestoreStage::Downloaded(_));
        tokio::select! {
            // Events come before timers. After a stall, the acknowledgements that renew the write permit are in the
            // queue, and a tick that came first would fence a healthy primary.
            biased;
            Some(event) = inbox.recv() => this.handle(event)?,
            exit = this.context.engine.run_until_exit(&this.coordinator, from_download), if may_run => {
                this.engine_exited(exit, from_download)?;
            }
            _ = sigterm.recv() => this.coordinator.terminate(&mut this.context)?,
            () = sleep(this.coordinator.wake_at(now).saturating_sub(now)) => this.coordinator.tick(&mut this.context)?,
            _ = housekeeping.tick() => this.housekeeping()?,
        }
    }
    this.coordinator.finish().await;
    this.context.engine.stop().await;
    Ok(this.coordinator.exit_delay())
}

impl EventLoop {
    fn handle(&mut self, event: AgentEvent) -> Result<()> {
        let Self { context, coordinator } = self;
        match event {
            AgentEvent::Trace(trace) => context.trace.set_operator_trace(trace),
            AgentEvent::Task(input) => context.step_tasks(input),
            AgentEvent::Source(input) => context.step_source(input),
            AgentEvent::Settings(ref update) => {
                if context.receive_settings(update) {
                    coordinator.handle(context, event)?;
                    coordinator.settings_changed(context)?;
                }
            }
            AgentEvent::Engine(process, _) if !context.engine.is_current(process) => {}
            AgentEvent::Engine(_, EngineEvent::ConfigApplied(applied)) => context.report_applied_config(applied),
            AgentEvent::Engine(_, EngineEvent::Health(health)) => context.report_health(health),
            AgentEvent::Engine(_, ref answer) => {
                answer.is_loading().into_iter().for_each(|loading| context.engine.record_answer(loading));
                coordinator.handle(context, event)?;
            }
            event => coordinator.handle(context, event)?,
        }
        Ok(())
    }

    fn engine_exited(&mut self, exit: Result<EngineExit>, from_download: bool) -> Result<()> {
        let mut load_error = None;
        match exit {
            Err(error) if from_download => self.context.step_tasks(TaskInput::LoadFailed(format!("{error:#}"))),
            exit => {
                let exit = exit?;
                self.context.trace.log_engine_exit(exit.status);
                load_error = exit.load_error;
            }
        }
        let load_failed = load_error.is_some();
        self.context.report_health(EngineHealth { load_error, ..EngineHealth::default() });
        self.coordinator.engine_exited(&mut self.context, load_failed)
    }

    fn housekeeping(&mut self) -> Result<()> {
        let Self { context, coordinator } = self;
        coordinator.housekeeping(context);
        context.engine.kill_if_stuck_starting(Duration::from_millis(context.settings().hang_ms));
        if context.reload_secret() { coordinator.settings_changed(context) } else { Ok(()) }
    }
}
