//! Runs the operator's tasks with a bucket, one at a time, each in a process of its own.

use std::{collections::BTreeMap, process::Stdio, sync::Arc, time::Duration};

use larder_protocol::{
    launch::{AGENT_PROGRAM, env},
    transfer::{File, Progress, Task, Verb, is_store_variable},
};
use larder_telemetry::event;
use tokio::{process::Command, sync::Mutex, task::AbortHandle, time::Instant};
use tracing::{Span, info, warn};

use super::{Event, Events, traces};

/// So many ended tasks are remembered. One that is forgotten too soon is only done again.
const REMEMBERED: usize = 16;
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LAST_PAUSE: Duration = Duration::from_secs(600);
const MAX_CHARACTERS: usize = 700;

pub type Outcome = Result<Option<File>, String>;

pub struct Tasks {
    events: Events,
    turn: Arc<Mutex<()>>,
    known: BTreeMap<String, Known>,
}

struct Known {
    verb: Verb,
    what: String,
    span: Span,
    /// A failure stands until the next try has ended.
    progress: Progress,
    worker: Option<AbortHandle>,
    ended: Instant,
    pause: Duration,
}

impl Tasks {
    pub fn new(events: Events) -> Self {
        Self { events, turn: Arc::default(), known: BTreeMap::new() }
    }

    pub fn progress(&self) -> BTreeMap<String, Progress> {
        self.known.iter().map(|(id, known)| (id.clone(), known.progress.clone())).collect()
    }

    pub fn start(&mut self, task: Task) {
        let (verb, url) = (task.work.verb, &task.work.url);
        let what = match verb {
            Verb::BackUp => format!("the backup to {url}"),
            Verb::Restore => format!("the download of {url}"),
            Verb::Remove => format!("the removal of {url}"),
        };
        let span = traces::span(task.traceparent.as_ref().and_then(|text| text.parse().ok()));
        let new = Known {
            verb,
            what,
            span,
            progress: Progress::Running,
            worker: None,
            ended: Instant::now(),
            pause: Duration::ZERO,
        };
        let known = self.known.entry(task.id.clone()).or_insert(new);
        if known.worker.is_some() || matches!(known.progress, Progress::Done(_)) || known.ended.elapsed() < known.pause
        {
            return;
        }
        known.span.in_scope(|| info!(event = event::TRANSFER, "began {}", known.what));
        let (turn, events) = (self.turn.clone(), self.events.clone());
        let worker = tokio::spawn(async move {
            let _turn = turn.lock().await;
            let outcome = work(&task).await;
            let _ = events.send(Event::TaskEnded(task.id, outcome));
        });
        known.worker = Some(worker.abort_handle());
    }

    /// Gives what the task was, unless it has been dropped.
    pub fn end(&mut self, id: &str, outcome: Outcome) -> Option<Verb> {
        let known = self.known.get_mut(id)?;
        known.span.in_scope(|| match &outcome {
            Ok(file) => {
                info!(event = event::TRANSFER, bytes = file.as_ref().map(|it| it.bytes), "ended {}", known.what)
            }
            Err(error) => warn!(event = event::TRANSFER, error, "{} has failed", known.what),
        });
        known.progress =
            outcome.map_or_else(|words| Progress::Failed(words.chars().take(MAX_CHARACTERS).collect()), Progress::Done);
        (known.worker, known.ended) = (None, Instant::now());
        // A download that the engine then refuses counts twice.
        known.pause = (known.pause * 2).clamp(FIRST_PAUSE, LAST_PAUSE);
        let verb = known.verb;
        let ended = || self.known.iter().filter(|(_, known)| known.worker.is_none());
        let oldest = ended().min_by_key(|(_, known)| known.ended).filter(|_| ended().count() > REMEMBERED);
        oldest.map(|(id, _)| id.clone()).and_then(|id| self.known.remove(&id));
        Some(verb)
    }

    /// Stops and forgets the downloads, but for this one.
    pub fn drop_restores(&mut self, kept: Option<&str>) {
        let dropped = self.known.extract_if(.., |id, known| known.verb == Verb::Restore && Some(&**id) != kept);
        dropped.filter_map(|(_, known)| known.worker).for_each(|worker| worker.abort());
    }
}

async fn work(task: &Task) -> Outcome {
    let mut command = Command::new(AGENT_PROGRAM);
    command.arg("store").envs(task.variables.iter().filter(|(name, _)| is_store_variable(name)));
    command.env(env::WORK, serde_json::json!(task.work).to_string()).stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await.map_err(|error| format!("cannot start a process for it: {error}"))?;
    match String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("larder-agent: ") {
        _ if output.status.success() => serde_json::from_slice(&output.stdout).map_err(|error| error.to_string()),
        "" => Err(format!("its process ended with {}", output.status)),
        words => Err(words.into()),
    }
}
