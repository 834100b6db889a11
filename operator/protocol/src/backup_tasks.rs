//! When an agent runs the operator's object-store tasks: backups, restores and removals.
//!
//! The operator repeats a task until the agent reports its result. The agent runs it once if it succeeds, and with an
//! exponential backoff while it fails.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    backup::{BackupFile, StoreOperation, StoreTask, TaskState},
    bootstrap::restore::RestoreStage,
    failover::Time,
};

/// How many ended tasks are remembered. One that is forgotten too early only runs again.
const MAX_ENDED_TASKS: usize = 16;
const MIN_BACKOFF: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_secs(600);
const MAX_ERROR_CHARACTERS: usize = 700;

/// The file that was written or read, if there was one, or the error.
pub type TaskResult = Result<Option<BackupFile>, String>;

#[derive(Clone, Debug)]
pub enum TaskInput {
    Requested(Box<StoreTask>),
    Ended {
        id: String,
        result: TaskResult,
    },
    /// The reply to [`TaskAction::InstallDownload`].
    Installed {
        id: String,
        result: Result<(), String>,
    },
    /// The engine exited, with this error, while it ran from a download.
    LoadFailed(String),
    /// The settings or the Lease may have changed. `restoring` is from the settings, and `epoch` from the Lease.
    Update {
        restoring: bool,
        epoch: Option<u64>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskAction {
    Run(Box<StoreTask>),
    LogResult {
        id: String,
        result: TaskResult,
    },
    /// Stop the task if it is running, and drop all that is known of it.
    Forget(String),
    /// Move the download to where the engine loads it from. A shard that the backup lacks has no file.
    InstallDownload {
        id: String,
        has_file: bool,
    },
    /// Delete the installed download.
    DiscardDownload,
    /// Delete the restore's temporary files.
    FinishRestore {
        installed: bool,
    },
    KillEngine,
}

#[derive(Clone, Debug)]
pub struct TaskMachine {
    tasks: BTreeMap<String, TrackedTask>,
    restore: RestoreStage,
}

#[derive(Clone, Debug)]
struct TrackedTask {
    operation: StoreOperation,
    /// A failure stays here until the next attempt has ended.
    state: TaskState,
    running: bool,
    ended_at: Time,
    backoff: Duration,
}

impl TaskMachine {
    pub fn new(restore: RestoreStage) -> Self {
        Self { tasks: BTreeMap::new(), restore }
    }

    pub fn step(&mut self, now: Time, input: TaskInput) -> Vec<TaskAction> {
        let mut out = Vec::new();
        match input {
            TaskInput::Requested(task) => self.start(now, task, &mut out),
            TaskInput::Ended { id, result } => {
                let is_restore = self.tasks.get(&id).is_some_and(|task| task.operation == StoreOperation::Restore);
                let has_file = result.as_ref().ok().filter(|_| is_restore).map(Option::is_some);
                self.end(now, &id, result, &mut out);
                out.extend(has_file.map(|has_file| TaskAction::InstallDownload { id, has_file }));
            }
            TaskInput::Installed { id, result: Ok(()) } => self.restore = RestoreStage::Downloaded(id),
            TaskInput::Installed { id, result: Err(error) } => {
                self.restore = RestoreStage::AwaitingDownload;
                self.end(now, &id, Err(format!("cannot move the download into place: {error}")), &mut out);
            }
            TaskInput::LoadFailed(error) => {
                if let RestoreStage::Downloaded(id) = self.restore.clone() {
                    self.restore = RestoreStage::AwaitingDownload;
                    out.push(TaskAction::DiscardDownload);
                    self.end(now, &id, Err(format!("the engine cannot load the file: {error}")), &mut out);
                }
            }
            TaskInput::Update { restoring, epoch } => {
                if self.restore.must_finish(restoring, epoch) {
                    out.push(TaskAction::FinishRestore { installed: self.restore != RestoreStage::AwaitingDownload });
                    self.restore = RestoreStage::Finished;
                    self.forget_restores_except(None, &mut out);
                }
            }
        }
        out
    }

    pub fn restore_stage(&self) -> &RestoreStage {
        &self.restore
    }

    /// Each task's ID and state.
    pub fn states(&self) -> impl Iterator<Item = (&String, &TaskState)> {
        self.tasks.iter().map(|(id, task)| (id, &task.state))
    }

    fn start(&mut self, now: Time, task: Box<StoreTask>, out: &mut Vec<TaskAction>) {
        if task.request.operation == StoreOperation::Restore {
            match &self.restore {
                RestoreStage::Finished => return,
                // The spec now names another backup, so this pod must not win the election with the old one.
                RestoreStage::Downloaded(id) if *id != task.id => return out.push(TaskAction::KillEngine),
                _ => self.forget_restores_except(Some(&task.id), out),
            }
        }
        let tracked = self.tasks.entry(task.id.clone()).or_insert(TrackedTask {
            operation: task.request.operation,
            state: TaskState::Running,
            running: false,
            ended_at: now,
            backoff: Duration::ZERO,
        });
        let succeeded = matches!(tracked.state, TaskState::Done(_));
        if !tracked.running && !succeeded && now >= tracked.ended_at + tracked.backoff {
            tracked.running = true;
            out.push(TaskAction::Run(task));
        }
    }

    fn end(&mut self, now: Time, id: &str, result: TaskResult, out: &mut Vec<TaskAction>) {
        let Some(task) = self.tasks.get_mut(id) else { return };
        out.push(TaskAction::LogResult { id: id.into(), result: result.clone() });
        task.state = match result {
            Ok(file) => TaskState::Done(file),
            Err(error) => TaskState::Failed(error.chars().take(MAX_ERROR_CHARACTERS).collect()),
        };
        // A download that the engine then refuses ends twice, so its backoff grows fourfold.
        (task.running, task.ended_at, task.backoff) = (false, now, (task.backoff * 2).clamp(MIN_BACKOFF, MAX_BACKOFF));

        let ended = || self.tasks.iter().filter(|(_, task)| !task.running);
        let oldest = ended().min_by_key(|(_, task)| task.ended_at).filter(|_| ended().count() > MAX_ENDED_TASKS);
        if let Some(id) = oldest.map(|(id, _)| id.clone()) {
            self.tasks.remove(&id);
            out.push(TaskAction::Forget(id));
        }
    }

    fn forget_restores_except(&mut self, kept: Option<&str>, out: &mut Vec<TaskAction>) {
        let dropped =
            self.tasks.extract_if(.., |id, task| task.operation == StoreOperation::Restore && Some(&**id) != kept);
        out.extend(dropped.map(|(id, _)| TaskAction::Forget(id)));
    }
}
