//! Runs the operator's object-store tasks one at a time, each as a `larder-agent store` child process.

use std::{collections::BTreeMap, process::Stdio, sync::Arc};

use larder_protocol::{
    backup::{StoreOperation, StoreTask, TaskState, is_store_variable},
    backup_tasks::{TaskAction, TaskInput, TaskMachine, TaskResult},
    bootstrap::restore::{RestoreStage, VolumeContent},
    launch::{AGENT_PROGRAM, env},
};
use larder_telemetry::event;
use tokio::{process::Command, sync::Mutex, task::AbortHandle};
use tracing::{Span, info, warn};

use super::{
    bootstrap::restore::RestoreFiles,
    clock,
    engine::supervisor::Supervisor,
    event::{AgentEvent, EventSender},
    trace,
};

pub struct TaskRunner {
    /// The pod was to be restored, but its volume already had data.
    pub kept_volume: bool,
    machine: TaskMachine,
    files: RestoreFiles,
    /// The latest attempt at each task, by the task's ID.
    attempts: BTreeMap<String, TaskAttempt>,
    one_at_a_time: Arc<Mutex<()>>,
    events: EventSender,
}

struct TaskAttempt {
    description: String,
    span: Span,
    worker: AbortHandle,
}

impl TaskRunner {
    pub fn new(pod_restores: bool, files: RestoreFiles, events: EventSender) -> Self {
        let volume = files.volume_content();
        let stage = RestoreStage::at_start(pod_restores, volume);
        if stage == RestoreStage::Finished {
            files.clean_up(false);
        }
        Self {
            kept_volume: pod_restores && volume == VolumeContent::Data,
            machine: TaskMachine::new(stage),
            files,
            attempts: BTreeMap::new(),
            one_at_a_time: Arc::default(),
            events,
        }
    }

    pub fn restore_stage(&self) -> &RestoreStage {
        self.machine.restore_stage()
    }

    pub fn states(&self) -> impl Iterator<Item = (&String, &TaskState)> {
        self.machine.states()
    }

    pub fn step(&mut self, input: TaskInput, engine: &mut Supervisor) {
        for action in self.machine.step(clock::now(), input) {
            match action {
                TaskAction::Run(task) => self.spawn(*task),
                TaskAction::LogResult { id, result } => self.log_result(&id, &result),
                TaskAction::Forget(id) => self.attempts.remove(&id).iter().for_each(|attempt| attempt.worker.abort()),
                TaskAction::InstallDownload { id, has_file } => {
                    let result = self.files.install(has_file).map_err(|error| error.to_string());
                    self.step(TaskInput::Installed { id, result }, engine);
                }
                TaskAction::DiscardDownload => self.files.discard(),
                TaskAction::FinishRestore { installed } => self.files.clean_up(installed),
                TaskAction::KillEngine => engine.kill(),
            }
        }
    }

    fn spawn(&mut self, task: StoreTask) {
        let url = &task.request.url;
        let description = match task.request.operation {
            StoreOperation::BackUp => format!("the backup to {url}"),
            StoreOperation::Restore => format!("the download of {url}"),
            StoreOperation::Remove => format!("the removal of {url}"),
        };
        // A retry is logged in the trace of the first attempt.
        let earlier = self.attempts.remove(&task.id);
        let span = earlier.map_or_else(|| trace::span_of(task.traceparent.as_deref()), |attempt| attempt.span);
        span.in_scope(|| info!(event = event::TRANSFER, "began {description}"));
        let (id, lock, events) = (task.id.clone(), self.one_at_a_time.clone(), self.events.clone());
        let worker = tokio::spawn(async move {
            let _guard = lock.lock().await;
            let result = run_child_process(&task).await;
            let _ = events.send(AgentEvent::Task(TaskInput::Ended { id: task.id, result }));
        });
        self.attempts.insert(id, TaskAttempt { description, span, worker: worker.abort_handle() });
    }

    fn log_result(&self, id: &str, result: &TaskResult) {
        let Some(TaskAttempt { description, span, .. }) = self.attempts.get(id) else { return };
        span.in_scope(|| match result {
            Ok(file) => info!(event = event::TRANSFER, bytes = file.as_ref().map(|it| it.bytes), "ended {description}"),
            Err(error) => warn!(event = event::TRANSFER, error, "{description} has failed"),
        });
    }
}

async fn run_child_process(task: &StoreTask) -> TaskResult {
    let mut command = Command::new(AGENT_PROGRAM);
    command.arg("store").envs(task.variables.iter().filter(|(name, _)| is_store_variable(name)));
    command.env(env::WORK, serde_json::json!(task.request).to_string()).stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await.map_err(|error| format!("cannot start `larder-agent store`: {error}"))?;
    match String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("larder-agent: ") {
        _ if output.status.success() => serde_json::from_slice(&output.stdout).map_err(|error| error.to_string()),
        "" => Err(format!("`larder-agent store` ended with {}", output.status)),
        error => Err(error.into()),
    }
}
