//! Whether an agent restarts an engine that has exited, or exits too and lets the kubelet show the fault.

use std::time::Duration;

use crate::failover::Time;

/// The agent gives up after this many processes in a row that each ran for less than `STABLE_AFTER`.
const MAX_SHORT_RUNS: u32 = 5;
const STABLE_AFTER: Duration = Duration::from_secs(30);
/// A new process gets the hang timeout for its first answer, but at least this long.
const MIN_STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct RestartPolicy {
    started_at: Time,
    answered: bool,
    short_runs: u32,
}

impl RestartPolicy {
    pub fn engine_started(&mut self, now: Time) {
        (self.started_at, self.answered) = (now, false);
    }

    pub fn engine_answered(&mut self) {
        self.answered = true;
    }

    /// The state machines watch an engine only from its first answer on. This covers the time before.
    pub fn is_stuck_starting(&self, now: Time, hang_timeout: Duration) -> bool {
        !self.answered && now > self.started_at + hang_timeout.max(MIN_STARTUP_TIMEOUT)
    }

    /// Returns whether to start another engine. Any exit of one that started `from_download` fails the restore.
    pub fn engine_exited(&mut self, now: Time, from_download: bool) -> bool {
        let short_runs = if now < self.started_at + STABLE_AFTER { self.short_runs + 1 } else { 0 };
        let restart = self.answered && !from_download && short_runs < MAX_SHORT_RUNS;
        if restart {
            self.short_runs = short_runs;
        }
        restart
    }
}
