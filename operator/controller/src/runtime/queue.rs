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

use super::{Cause, Error, Key, Metrics, Standing, Voice, line::Line, story::Story};

const FIRST_RETRY: Duration = Duration::from_millis(5);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// Nothing wakes a key when the API server comes back, so its absence is retried sooner.
const LAST_RETRY_UNANSWERED: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(30);
/// For routine work, which otherwise gets a quarter of the workers: one creation has up to six calls under way.
const MIN_SEATS: usize = 2;
/// Of those that wait for one reconcile. More are only counted.
const MAX_CAUSES: usize = 256;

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
    voice: Voice,
    metrics: Arc<Metrics>,
    state: Mutex<State>,
    /// For the workers that have found nothing to take.
    news: Notify,
}

#[derive(Default)]
struct State {
    line: Line,
    keys: HashMap<Key, Slot>,
    stories: HashMap<Key, Story>,
    /// A replica that does not lead would collect keys and causes without end.
    is_open: bool,
}

#[derive(Default)]
struct Slot {
    /// It is in line, or will be when its worker is done.
    wanted: bool,
    running: bool,
    failures: u32,
    timer: Option<(Instant, AbortHandle)>,
    causes: Vec<Cause>,
    unlisted: usize,
    /// What the last reconcile asked for. It is the cause if no other comes first.
    reminder: Option<String>,
}

/// One reconcile, as it leaves the queue.
struct Turn {
    key: Key,
    story: Story,
    causes: Vec<Cause>,
    unlisted: usize,
    queued: Duration,
}

impl Queue {
    pub fn new(voice: Voice, metrics: Arc<Metrics>) -> Self {
        Self(Arc::new(Shared { voice, metrics, state: Mutex::default(), news: Notify::new() }))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// From now on keys are taken. `keys` gives those of all that exists by then.
    pub fn open(&self, keys: impl FnOnce() -> Vec<Key>) {
        self.lock().is_open = true;
        keys().into_iter().for_each(|key| self.schedule(&mut self.lock(), key, Duration::ZERO));
    }

    pub fn push(&self, key: Key, cause: Cause) {
        self.push_after(key, cause, Duration::ZERO);
    }

    pub fn push_after(&self, key: Key, cause: Cause, delay: Duration) {
        let mut state = self.lock();
        if !state.is_open {
            return;
        }
        if cause.is_pressing() {
            state.line.press(&key);
            self.0.news.notify_one();
        }
        let slot = state.keys.entry(key.clone()).or_default();
        if slot.causes.len() < MAX_CAUSES {
            slot.causes.push(cause)
        } else {
            slot.unlisted += 1
        }
        self.schedule(&mut state, key, delay);
    }

    /// The earliest of several delays wins, so that no stream of events can put a key off for ever.
    fn schedule(&self, state: &mut State, key: Key, delay: Duration) {
        let (slot, due) = (state.keys.entry(key.clone()).or_default(), Instant::now() + delay);
        if delay.is_zero() {
            slot.timer.take().inspect(|(_, timer)| timer.abort());
            if !std::mem::replace(&mut slot.wanted, true) && !slot.running {
                self.line_up(state, key);
            }
        } else if !slot.wanted && slot.timer.as_ref().is_none_or(|(earlier, _)| due < *earlier) {
            let queue = self.clone();
            let timer =
                tokio::spawn(sleep_until(due).map(move |()| queue.schedule(&mut queue.lock(), key, Duration::ZERO)));
            slot.timer.replace((due, timer.abort_handle())).inspect(|(_, later)| later.abort());
        }
    }

    fn line_up(&self, state: &mut State, key: Key) {
        state.line.join(key);
        self.0.metrics.queued(self.0.voice.controller, state.line.len());
        self.0.news.notify_one();
    }

    /// `standing` says where a resource is after its reconcile.
    pub fn work<F>(
        &self,
        workers: NonZeroUsize,
        tasks: &mut JoinSet<()>,
        standing: impl Fn(&Key) -> Standing + Send + Sync + 'static,
        handle: impl Fn(Key) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Outcome> + Send,
    {
        self.0.metrics.has_workers(self.0.voice.controller, workers.get());
        let (calls, seats) = (Arc::new((standing, handle)), (workers.get() / 4).max(MIN_SEATS));
        for _ in 0..workers.get() {
            let (queue, calls) = (self.clone(), calls.clone());
            tasks.spawn(async move {
                loop {
                    let turn = queue.next(seats).await;
                    let ((standing, handle), span) = (&*calls, queue.0.voice.span(&turn.key, &turn.story));
                    span.in_scope(|| queue.0.voice.causes(&turn.causes, turn.unlisted));
                    let started = Instant::now();
                    let work = AssertUnwindSafe(Box::pin(async { handle(turn.key.clone()).await })).catch_unwind();
                    let result = match timeout(DEADLINE, work).instrument(span.clone()).await {
                        Ok(result) => {
                            result.unwrap_or_else(|_| Err(Error::Internal("the reconcile panicked".into()).into()))
                        }
                        Err(_) => Err(Error::Deadline.into()),
                    };
                    let standing = standing(&turn.key);
                    span.in_scope(|| queue.finish(turn, result, standing, started.elapsed()));
                    // A reconcile that reads only the cache never waits, and would keep the thread from the watches.
                    tokio::task::yield_now().await;
                }
            });
        }
    }

    async fn next(&self, seats: usize) -> Turn {
        loop {
            let mut news = pin!(self.0.news.notified());
            news.as_mut().enable();
            let now = Instant::now();
            if let Some(turn) = self.take(seats, now) {
                return turn;
            }
            let seat = self.lock().line.next_seat(now);
            match seat {
                Some(time) => drop(timeout_at(time, news).await),
                None => news.await,
            }
        }
    }

    fn take(&self, seats: usize, now: Instant) -> Option<Turn> {
        let mut state = self.lock();
        let (key, since) = state.line.take(seats, now)?;
        if state.line.len() > 0 {
            // Another worker takes the next, or keeps the time of the seats.
            self.0.news.notify_one();
        }
        self.0.metrics.taken(self.0.voice.controller, state.line.len(), since.elapsed());
        let story = state.stories.get(&key).copied();
        let slot = state.keys.entry(key.clone()).or_default();
        (slot.wanted, slot.running) = (false, true);
        let (mut causes, unlisted) = (std::mem::take(&mut slot.causes), std::mem::take(&mut slot.unlisted));
        let reminder = slot.reminder.take().or(story.is_none().then(|| "this replica has begun to lead".into()));
        causes.extend(reminder.filter(|_| causes.is_empty()).map(Cause::wake));
        let story = Story::next(story, &causes, std::time::Instant::now());
        Some(Turn { key, story, causes, unlisted, queued: since.elapsed() })
    }

    fn finish(&self, Turn { key, story, queued, .. }: Turn, result: Outcome, standing: Standing, took: Duration) {
        let (voice, mut state) = (self.0.voice, self.lock());
        self.0.metrics.reconciled(voice.controller, &result, took);
        let (span, now) = (larder_telemetry::current().map(|context| context.span), std::time::Instant::now());
        if standing == Standing::Gone {
            state.stories.retain(|_, story| !story.is_over(now));
        }
        let standing = if result.is_err() && standing == Standing::AtRest { Standing::Changing } else { standing };
        let outrun = result.as_ref().is_err_and(|failure| failure.error.code() == Some(409));
        state.stories.insert(key.clone(), story.after(span, standing, outrun, now));
        state.line.leave(&key);
        let has_more = state.keys.get(&key).is_some_and(|slot| slot.causes.iter().any(Cause::is_pressing));
        if standing != Standing::Changing && !has_more {
            state.line.relax(&key);
        }
        let slot = state.keys.entry(key.clone()).or_default();
        slot.running = false;
        let again = match result {
            Ok(again) => {
                voice.succeeded(queued, took, again);
                (slot.failures, slot.reminder) = (0, again.map(|_| "it is time to look again".into()));
                again
            }
            Err(Failure { error, again }) => {
                slot.failures += 1;
                let delay = backoff(slot.failures, &error).min(again.unwrap_or(Duration::MAX));
                voice.failed(queued, took, &error, slot.failures - 1, delay);
                slot.reminder = Some(format!("retry {}", slot.failures));
                Some(delay)
            }
        };
        if slot.wanted {
            self.line_up(&mut state, key);
        } else if let Some(delay) = again {
            self.schedule(&mut state, key, delay);
        } else if slot.timer.is_none() {
            state.keys.remove(&key);
        }
    }
}

fn backoff(failures: u32, error: &Error) -> Duration {
    let is_away = matches!(error, Error::Unanswered { .. }) || matches!(error.code(), Some(429 | 502..=504));
    let last = if is_away { LAST_RETRY_UNANSWERED } else { LAST_RETRY };
    FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures - 1)).min(last)
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;
    use crate::runtime::Kind;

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
        let voice = Voice { controller: "test", kind: Kind::Memcached, quiet: false };
        let (queue, mut tasks) = (Queue::new(voice, Arc::default()), JoinSet::new());
        let (handled, mut log) = mpsc::unbounded_channel();
        queue.push(key("too early"), Cause::wake("a test"));
        queue.open(Vec::new);
        ["bad", "good", "good"].into_iter().for_each(|name| queue.push(key(name), Cause::wake("a test")));
        queue.work(
            NonZeroUsize::MIN,
            &mut tasks,
            |_| Standing::AtRest,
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
