//! Whether an agent restarts an engine that has exited, or exits too and lets the kubelet show the fault.

use std::time::Duration;

use crate::failover::Time;

/// The agent gives up after this many processes in a row that each ran for less than `STABLE_AFTER`.
const MAX_SHORT_RUNS: u32 = 5;
const STABLE_AFTER: Duration = Duration::from_secs(30);
/// A new process gets the hang timeout for its first answer, but at least this long.
const MIN_STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

/// How long the agent waits before it lets an engine try damaged files again. A user may have repaired them.
pub const LOAD_RETRY: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default)]
pub struct RestartPolicy {
    started_at: Time,
    answered: bool,
    loaded: bool,
    short_runs: u32,
}

impl RestartPolicy {
    pub fn engine_started(&mut self, now: Time) {
        (self.started_at, self.answered, self.loaded) = (now, false, false);
    }

    pub fn engine_answered(&mut self, loading: bool) {
        (self.answered, self.loaded) = (true, self.loaded || !loading);
    }

    pub fn has_loaded(&self) -> bool {
        self.loaded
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

/// Whether these last lines of an engine, which exited before it had loaded its data, are about its files.
pub fn blames_files(last_lines: &str) -> bool {
    let lines = last_lines.to_lowercase();
    ["aof", "append only", "append-only", "rdb"].iter().any(|word| lines.contains(word))
}
