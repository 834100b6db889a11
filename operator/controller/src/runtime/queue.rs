//! The work queue. A key is handled by one worker at a time, and one that fails backs off alone.

use std::{
    collections::{HashMap, VecDeque},
    num::NonZeroUsize,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::FutureExt;
use tokio::{
    sync::Semaphore,
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep_until, timeout},
};
use tracing::Instrument;

use super::{Error, Key, Metrics};

const FIRST_RETRY: Duration = Duration::from_millis(5);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// Nothing wakes a key when the API server comes back, so its absence is retried sooner.
const LAST_RETRY_UNANSWERED: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(30);

/// When to look again, if no event comes first.
pub type Again = Option<Duration>;

pub type Outcome = Result<Again, Failure>;

pub struct Failure {
    pub error: Error,
    /// Backing off from the error must not delay what else is under way.
    pub again: Again,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, again: None }
    }
}

#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    name: &'static str,
    metrics: Arc<Metrics>,
    state: Mutex<State>,
    /// One permit for each key in `line`.
    waiting: Semaphore,
}

#[derive(Default)]
struct State {
    line: VecDeque<Key>,
    keys: HashMap<Key, Slot>,
}

#[derive(Default)]
struct Slot {
    /// It is in line, or will be when its worker is done.
    wanted: bool,
    running: bool,
    failures: u32,
    timer: Option<(Instant, AbortHandle)>,
}

impl Queue {
    pub fn new(name: &'static str, metrics: Arc<Metrics>) -> Self {
        Self(Arc::new(Shared { name, metrics, state: Mutex::default(), waiting: Semaphore::new(0) }))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, key: Key) {
        let mut state = self.lock();
        let slot = state.keys.entry(key.clone()).or_default();
        slot.timer.take().inspect(|(_, timer)| timer.abort());
        if !std::mem::replace(&mut slot.wanted, true) && !slot.running {
            self.line_up(&mut state, key);
        }
    }

    /// The earliest of several delays wins, so that no stream of events can put a key off for ever.
    pub fn push_after(&self, key: Key, delay: Duration) {
        if delay.is_zero() {
            return self.push(key);
        }
        let (mut state, due) = (self.lock(), Instant::now() + delay);
        let slot = state.keys.entry(key.clone()).or_default();
        if !slot.wanted && slot.timer.as_ref().is_none_or(|(earlier, _)| due < *earlier) {
            let queue = self.clone();
            let timer = tokio::spawn(sleep_until(due).map(move |()| queue.push(key)));
            slot.timer.replace((due, timer.abort_handle())).inspect(|(_, later)| later.abort());
        }
    }

    fn line_up(&self, state: &mut State, key: Key) {
        state.line.push_back(key);
        self.0.metrics.queue_depth(self.0.name, state.line.len());
        self.0.waiting.add_permits(1);
    }

    pub fn work<F>(
        &self,
        workers: NonZeroUsize,
        tasks: &mut JoinSet<()>,
        handle: impl Fn(Key) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Outcome> + Send,
    {
        let handle = Arc::new(handle);
        for _ in 0..workers.get() {
            let (queue, handle) = (self.clone(), handle.clone());
            tasks.spawn(async move {
                while let Some(key) = queue.next().await {
                    let span = tracing::info_span!(
                        "reconcile",
                        controller = queue.0.name,
                        namespace = key.namespace,
                        resource = key.name
                    );
                    let started = Instant::now();
                    let work = AssertUnwindSafe(Box::pin(async { handle(key.clone()).await })).catch_unwind();
                    let result = match timeout(DEADLINE, work).instrument(span.clone()).await {
                        Ok(result) => {
                            result.unwrap_or_else(|_| Err(Error::Internal("the reconcile panicked".into()).into()))
                        }
                        Err(_) => Err(Error::Deadline.into()),
                    };
                    queue.0.metrics.reconciled(queue.0.name, &result, started.elapsed());
                    span.in_scope(|| queue.finish(key, result));
                }
            });
        }
    }

    async fn next(&self) -> Option<Key> {
        self.0.waiting.acquire().await.ok()?.forget();
        let mut state = self.lock();
        let key = state.line.pop_front()?;
        self.0.metrics.queue_depth(self.0.name, state.line.len());
        let slot = state.keys.entry(key.clone()).or_default();
        (slot.wanted, slot.running) = (false, true);
        Some(key)
    }

    fn finish(&self, key: Key, result: Outcome) {
        let mut state = self.lock();
        let slot = state.keys.entry(key.clone()).or_default();
        slot.running = false;
        slot.failures = if result.is_ok() { 0 } else { slot.failures + 1 };
        let again = result.unwrap_or_else(|Failure { error, again }| {
            let (failures, delay) = (slot.failures, backoff(slot.failures, &error).min(again.unwrap_or(Duration::MAX)));
            if error.is_race() && failures < 10 {
                tracing::debug!(%error, failures, ?delay, "trying again");
            } else {
                tracing::warn!(%error, failures, ?delay, "the reconcile failed");
            }
            Some(delay)
        });
        if slot.wanted {
            return self.line_up(&mut state, key);
        }
        if again.is_none() && slot.timer.is_none() {
            state.keys.remove(&key);
        }
        drop(state);
        if let Some(delay) = again {
            self.push_after(key, delay);
        }
    }
}

fn backoff(failures: u32, error: &Error) -> Duration {
    let last = if matches!(error, Error::Unanswered { .. }) { LAST_RETRY_UNANSWERED } else { LAST_RETRY };
    FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures - 1)).min(last)
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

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
        let (queue, mut tasks) = (Queue::new("test", Arc::default()), JoinSet::new());
        let (handled, mut log) = mpsc::unbounded_channel();
        ["bad", "good", "good"].into_iter().for_each(|name| queue.push(key(name)));
        queue.work(NonZeroUsize::MIN, &mut tasks, move |key| {
            handled.send(key.name.clone()).unwrap();
            async move { if key.name == "bad" { panic!("a bug") } else { Ok(None) } }
        });
        for expected in ["bad", "good", "bad", "bad"] {
            assert_eq!(log.recv().await.unwrap(), expected);
        }
    }
}
