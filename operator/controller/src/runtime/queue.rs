//! The work queue. A key is handled by one worker at a time, and one that fails backs off alone.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::FutureExt;
use tokio::{
    sync::Notify,
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep_until, timeout, timeout_at},
};
use tracing::Instrument;

use super::{
    cause::Cause,
    error::Error,
    kind::Key,
    lead::Lead,
    priority_queue::PriorityQueue,
    reconcile_logger::ReconcileLogger,
    scope::Scope,
    trace_state::{ResourceState, TraceState},
};
use crate::observability::{Metrics, ReconcileOutcome};

const FIRST_RETRY: Duration = Duration::from_millis(5);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// Nothing wakes a key when the API server comes back, so its absence is retried sooner.
const LAST_RETRY_UNANSWERED: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(30);
/// Routine reconciles get permits for a quarter of the workers, since one creation makes up to six calls at once.
/// They get at least this many.
const MIN_PERMITS: usize = 2;
/// The most causes that are kept for one reconcile. Further ones are only counted.
const MAX_CAUSES: usize = 256;

/// On success: when to reconcile again, if no event comes first.
pub type ReconcileResult = Result<Option<Duration>, ReconcileError>;

pub struct ReconcileError {
    pub error: Error,
    /// Caps the backoff, so that one failing child does not delay other work on the resource.
    pub requeue_after: Option<Duration>,
}

impl From<Error> for ReconcileError {
    fn from(error: Error) -> Self {
        Self { error, requeue_after: None }
    }
}

#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    logger: ReconcileLogger,
    metrics: Arc<Metrics>,
    /// Keys of other namespaces are dropped.
    scope: Scope,
    lead: Lead,
    state: Mutex<State>,
    /// Wakes the idle workers.
    wakeup: Notify,
}

#[derive(Default)]
struct State {
    waiting: PriorityQueue,
    keys: HashMap<Key, KeyState>,
    traces: HashMap<Key, TraceState>,
    /// Until it is open, the queue drops all keys: a replica that does not lead would collect them without end.
    is_open: bool,
}

#[derive(Default)]
struct KeyState {
    /// The key is waiting for a worker, or will be once its running reconcile has ended.
    dirty: bool,
    running: bool,
    failures: u32,
    timer: Option<(Instant, AbortHandle)>,
    causes: Vec<Cause>,
    unlisted: usize,
    /// Why the last reconcile asked for another. This is logged as the cause if no other comes first.
    requeue_cause: Option<String>,
}

/// One reconcile, as it leaves the queue.
struct Job {
    key: Key,
    trace: TraceState,
    causes: Vec<Cause>,
    unlisted: usize,
    queued: Duration,
}

impl Queue {
    pub fn new(logger: ReconcileLogger, metrics: Arc<Metrics>, scope: Scope, lead: Lead) -> Self {
        Self(Arc::new(Shared { logger, metrics, scope, lead, state: Mutex::default(), wakeup: Notify::new() }))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts to accept keys, and queues those of all existing resources.
    pub fn open(&self, keys: impl FnOnce() -> Vec<Key>) {
        self.lock().is_open = true;
        keys()
            .into_iter()
            .filter(|key| self.0.scope.contains(&key.namespace))
            .for_each(|key| self.schedule(&mut self.lock(), key, Duration::ZERO));
    }

    /// Drops all keys, until it is opened again. Stop the workers first. Returns the keys that they may have handled.
    pub fn close(&self) -> Vec<Key> {
        let State { keys, traces, .. } = std::mem::take(&mut *self.lock());
        keys.values().filter_map(|entry| entry.timer.as_ref()).for_each(|(_, timer)| timer.abort());
        self.0.metrics.set_workers(self.0.logger.controller, 0);
        keys.into_keys().chain(traces.into_keys()).collect()
    }

    pub fn push(&self, key: Key, cause: Cause) {
        self.push_after(key, cause, Duration::ZERO);
    }

    pub fn push_after(&self, key: Key, cause: Cause, delay: Duration) {
        let mut state = self.lock();
        if !state.is_open || !self.0.scope.contains(&key.namespace) {
            return;
        }
        if cause.is_urgent() {
            state.waiting.prioritize(&key);
            self.0.wakeup.notify_one();
        }
        let entry = state.keys.entry(key.clone()).or_default();
        if entry.causes.len() < MAX_CAUSES {
            entry.causes.push(cause)
        } else {
            entry.unlisted += 1
        }
        self.schedule(&mut state, key, delay);
    }

    /// The earliest of several delays wins, so that no stream of events can put a key off for ever.
    fn schedule(&self, state: &mut State, key: Key, delay: Duration) {
        let (entry, due) = (state.keys.entry(key.clone()).or_default(), Instant::now() + delay);
        if delay.is_zero() {
            entry.timer.take().inspect(|(_, timer)| timer.abort());
            if !std::mem::replace(&mut entry.dirty, true) && !entry.running {
                self.enqueue(state, key);
            }
        } else if !entry.dirty && entry.timer.as_ref().is_none_or(|(earlier, _)| due < *earlier) {
            let queue = self.clone();
            let timer =
                tokio::spawn(sleep_until(due).map(move |()| queue.schedule(&mut queue.lock(), key, Duration::ZERO)));
            entry.timer.replace((due, timer.abort_handle())).inspect(|(_, later)| later.abort());
        }
    }

    fn enqueue(&self, state: &mut State, key: Key) {
        state.waiting.push(key);
        self.0.metrics.queued(self.0.logger.controller, state.waiting.len());
        self.0.wakeup.notify_one();
    }

    /// Starts the workers. `resource_state` gives the state of a resource after its reconcile.
    pub fn work<F>(
        &self,
        workers: NonZeroUsize,
        tasks: &mut JoinSet<()>,
        resource_state: impl Fn(&Key) -> ResourceState + Send + Sync + 'static,
        handle: impl Fn(Key) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = ReconcileResult> + Send,
    {
        self.0.metrics.set_workers(self.0.logger.controller, workers.get());
        let (calls, permits) = (Arc::new((resource_state, handle)), (workers.get() / 4).max(MIN_PERMITS));
        for _ in 0..workers.get() {
            let (queue, calls) = (self.clone(), calls.clone());
            tasks.spawn(async move {
                loop {
                    let job = queue.0.lead.clone().run_with_pauses(queue.next(permits)).await;
                    let ((resource_state, handle), span) = (&*calls, queue.0.logger.span(&job.key, &job.trace));
                    span.in_scope(|| queue.0.logger.causes(&job.causes, job.unlisted));
                    let started = Instant::now();
                    let work = queue.0.scope.run(&job.key.namespace, Box::pin(async { handle(job.key.clone()).await }));
                    let work = queue.0.lead.run(work.map(|result| result.unwrap_or(Ok(None))));
                    // After a pause, it starts over from what is true then.
                    let work = work.map(|result| result.unwrap_or(Ok(Some(Duration::ZERO))));
                    let work = AssertUnwindSafe(work).catch_unwind();
                    let result = match timeout(DEADLINE, work).instrument(span.clone()).await {
                        Ok(result) => {
                            result.unwrap_or_else(|_| Err(Error::Internal("the reconcile panicked".into()).into()))
                        }
                        Err(_) => Err(Error::Deadline.into()),
                    };
                    let resource_state = resource_state(&job.key);
                    span.in_scope(|| queue.finish(job, result, resource_state, started.elapsed()));
                    // A reconcile that reads only the store never awaits, and would starve the watches on this thread.
                    tokio::task::yield_now().await;
                }
            });
        }
    }

    async fn next(&self, permits: usize) -> Job {
        loop {
            let mut wakeup = pin!(self.0.wakeup.notified());
            wakeup.as_mut().enable();
            let now = Instant::now();
            if let Some(job) = self.take(permits, now) {
                return job;
            }
            let expiry = self.lock().waiting.next_permit(now);
            match expiry {
                Some(time) => drop(timeout_at(time, wakeup).await),
                None => wakeup.await,
            }
        }
    }

    fn take(&self, permits: usize, now: Instant) -> Option<Job> {
        let mut state = self.lock();
        let (key, since) = state.waiting.pop(permits, now)?;
        if state.waiting.len() > 0 {
            // Another worker takes the next key, or waits for a permit to expire.
            self.0.wakeup.notify_one();
        }
        self.0.metrics.dequeued(self.0.logger.controller, state.waiting.len(), since.elapsed());
        let trace = state.traces.get(&key).copied();
        let entry = state.keys.entry(key.clone()).or_default();
        (entry.dirty, entry.running) = (false, true);
        let (mut causes, unlisted) = (std::mem::take(&mut entry.causes), std::mem::take(&mut entry.unlisted));
        let requeue_cause =
            entry.requeue_cause.take().or(trace.is_none().then(|| "this replica has begun to lead".into()));
        causes.extend(requeue_cause.filter(|_| causes.is_empty()).map(Cause::wake));
        let trace = TraceState::next(trace, &causes, std::time::Instant::now());
        Some(Job { key, trace, causes, unlisted, queued: since.elapsed() })
    }

    fn finish(
        &self,
        Job { key, trace, queued, .. }: Job,
        result: ReconcileResult,
        resource_state: ResourceState,
        took: Duration,
    ) {
        let (logger, mut state) = (self.0.logger, self.lock());
        self.0.metrics.reconciled(logger.controller, outcome_of(&result), took);
        let (span, now) = (larder_telemetry::current().map(|context| context.span), std::time::Instant::now());
        if resource_state == ResourceState::Deleted {
            state.traces.retain(|_, trace| !trace.is_expired(now));
        }
        let resource_state = if result.is_err() && resource_state == ResourceState::Settled {
            ResourceState::Changing
        } else {
            resource_state
        };
        let conflicted = result.as_ref().is_err_and(|failure| failure.error.code() == Some(409));
        state.traces.insert(key.clone(), trace.after(span, resource_state, conflicted, now));
        state.waiting.done(&key);
        let has_more = state.keys.get(&key).is_some_and(|entry| entry.causes.iter().any(Cause::is_urgent));
        if resource_state != ResourceState::Changing && !has_more {
            state.waiting.deprioritize(&key);
        }
        let entry = state.keys.entry(key.clone()).or_default();
        entry.running = false;
        let requeue_after = match result {
            Ok(requeue_after) => {
                logger.succeeded(queued, took, requeue_after);
                (entry.failures, entry.requeue_cause) =
                    (0, requeue_after.map(|_| "the last reconcile asked for this one".into()));
                requeue_after
            }
            Err(ReconcileError { error, requeue_after }) => {
                entry.failures += 1;
                let delay = backoff(entry.failures, &error).min(requeue_after.unwrap_or(Duration::MAX));
                logger.failed(queued, took, &error, entry.failures - 1, delay);
                entry.requeue_cause = Some(format!("retry {}", entry.failures));
                Some(delay)
            }
        };
        if entry.dirty {
            self.enqueue(&mut state, key);
        } else if let Some(delay) = requeue_after {
            self.schedule(&mut state, key, delay);
        } else if entry.timer.is_none() {
            state.keys.remove(&key);
        }
    }
}

fn outcome_of(result: &ReconcileResult) -> ReconcileOutcome {
    match result {
        Ok(None) => ReconcileOutcome::Success,
        Ok(Some(_)) => ReconcileOutcome::RequeueAfter,
        Err(failure) if failure.error.is_race() => ReconcileOutcome::Requeue,
        Err(_) => ReconcileOutcome::Error,
    }
}

fn backoff(failures: u32, error: &Error) -> Duration {
    let is_unavailable = matches!(error, Error::Unanswered { .. }) || matches!(error.code(), Some(429 | 502..=504));
    let last = if is_unavailable { LAST_RETRY_UNANSWERED } else { LAST_RETRY };
    FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures - 1)).min(last)
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;
    use crate::runtime::kind::Kind;

    fn key(name: &str) -> Key {
        Key { namespace: "a".into(), name: name.into() }
    }

    #[test]
    fn retries_slow_down_from_5_ms_to_300_s() {
        let delays = [1, 2, 17, 1000].map(|failures| backoff(failures, &Error::Deadline).as_millis());
        assert_eq!(delays, [5, 10, 300_000, 300_000]);
    }

    #[tokio::test]
    async fn a_key_that_panics_is_retried_and_holds_up_no_other() {
        let logger = ReconcileLogger { controller: "test", kind: Kind::Memcached, quiet: false };
        let (queue, mut tasks) =
            (Queue::new(logger, Arc::default(), Scope::default(), Lead::default()), JoinSet::new());
        let (handled, mut log) = mpsc::unbounded_channel();
        queue.push(key("too early"), Cause::wake("a test"));
        queue.open(Vec::new);
        ["bad", "good", "good"].into_iter().for_each(|name| queue.push(key(name), Cause::wake("a test")));
        queue.work(
            NonZeroUsize::MIN,
            &mut tasks,
            |_| ResourceState::Settled,
            move |key| {
                handled.send(key.name.clone()).unwrap();
                async move { if key.name == "bad" { panic!("a bug") } else { Ok(None) } }
            },
        );
        for expected in ["bad", "good", "bad", "bad"] {
            assert_eq!(log.recv().await.unwrap(), expected);
        }
    }
}
