//! Slows the writers of an engine whose fork or full sync would otherwise fail.
//!
//! While a fork runs, each page that is written is copied, so memory can double. During a full sync, each write also
//! waits in the replica's buffer, and the sync starts over if that fills. No division of the limit has room for both.

use std::time::Duration;

use super::MIB;
use crate::failover::Time;

/// The fastest that an engine is taken to use up memory, in bytes a second.
const MAX_GROWTH: f64 = 2e9;
const ACTIVE_POLL: Duration = Duration::from_millis(10);
const IDLE_POLL: (Duration, Duration) = (Duration::from_millis(50), Duration::from_millis(250));
/// A sync counts as under way for this long after it was last seen. The replica must still work off its buffer, or it
/// tries again.
const SYNC_AFTERMATH: Duration = Duration::from_secs(10);
/// The bytes a second at which a first attempt at a sync is expected to copy data.
const SYNC_SPEED: f64 = 50e6;

/// The engine's state, from `INFO`.
#[derive(Clone, Copy, Debug, Default)]
pub struct EngineLoad {
    pub is_primary: bool,
    pub feeds_standby: bool,
    pub has_fork: bool,
    /// A replica is receiving or loading a full copy.
    pub syncing: bool,
    /// How many full syncs have begun.
    pub full_syncs: u64,
    pub data_bytes: u64,
    /// The writes that are kept for replicas, including the backlog.
    pub buffered_bytes: u64,
    pub backlog_size: u64,
    /// The size of its buffer at which a replica is disconnected; 0 if there is none.
    pub buffer_limit: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardDecision {
    Proceed,
    PauseWrites,
    /// In place of a pause, since no write may wait for a standby.
    DropStandby,
    /// The last resort, and the only one on a replica. The engine starts the sync or rewrite again later.
    CancelFork,
}

#[derive(Clone, Debug, Default)]
pub struct MemoryGuard {
    limit: u64,
    /// The container's memory in use when the engine was last asked, and its answer.
    last: Option<(u64, EngineLoad)>,
    sync: Option<Sync>,
}

#[derive(Clone, Copy, Debug)]
struct Sync {
    started: Time,
    last_seen: Time,
    attempt: u32,
}

impl MemoryGuard {
    pub fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    fn is_active(&self) -> bool {
        self.sync.is_some() || self.last.is_some_and(|(_, load)| load.has_fork)
    }

    /// Writes are paused when less than this is free.
    fn reserve(&self) -> u64 {
        (self.limit / 10).clamp(4 * MIB, 1024 * MIB)
    }

    /// Whether to ask the engine, and call [`decide`](Self::decide). An idle engine is left alone.
    pub fn needs_load(&self, used: u64) -> bool {
        self.is_active() || self.last.is_none_or(|(before, _)| used.abs_diff(before) > self.reserve() / 16)
    }

    pub fn next_poll(&self, used: u64) -> Duration {
        let until_full = Duration::from_secs_f64(self.limit.saturating_sub(used) as f64 / MAX_GROWTH);
        if self.is_active() { ACTIVE_POLL } else { until_full.clamp(IDLE_POLL.0, IDLE_POLL.1) }
    }

    pub fn decide(&mut self, now: Time, used: u64, load: EngineLoad) -> GuardDecision {
        let has_begun = self.last.replace((used, load)).is_some_and(|(_, last)| last.full_syncs != load.full_syncs);
        self.sync.take_if(|sync| now > sync.last_seen + SYNC_AFTERMATH);
        match &mut self.sync {
            Some(sync) if has_begun => *sync = Sync { started: now, last_seen: now, attempt: sync.attempt + 1 },
            Some(sync) if load.syncing => sync.last_seen = now,
            None if has_begun || load.syncing => self.sync = Some(Sync { started: now, last_seen: now, attempt: 1 }),
            _ => {}
        }
        let free = self.limit.saturating_sub(used);
        let is_buffer_filling =
            self.sync.and_then(|it| it.allowance(now, &load)).is_some_and(|it| load.buffered_bytes > it);
        if load.has_fork && free < self.reserve() / 2 {
            GuardDecision::CancelFork
        } else if load.is_primary && (is_buffer_filling || (load.has_fork && free < self.reserve())) {
            if load.feeds_standby { GuardDecision::DropStandby } else { GuardDecision::PauseWrites }
        } else {
            GuardDecision::Proceed
        }
    }
}

impl Sync {
    /// How full the replica's buffer may be. It starts at half, and grows, so that writers are slowed and not stopped.
    /// After twice the expected time it reaches the limit, and the engine drops a replica that is stuck.
    fn allowance(self, now: Time, load: &EngineLoad) -> Option<u64> {
        let expected = (2.0 + load.data_bytes as f64 / SYNC_SPEED) * f64::from(self.attempt.min(4));
        let share = 0.5 + (now - self.started).as_secs_f64() / expected / 4.0;
        // The backlog stays full however long writes are paused.
        let backlog = load.backlog_size + load.backlog_size / 16;
        (load.buffer_limit > 0).then_some(backlog.max((load.buffer_limit as f64 * share) as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::{GuardDecision::*, *};

    const PRIMARY: EngineLoad = EngineLoad {
        is_primary: true,
        feeds_standby: false,
        has_fork: false,
        syncing: false,
        full_syncs: 0,
        data_bytes: 300_000_000,
        buffered_bytes: 0,
        backlog_size: 8 * MIB,
        buffer_limit: 76 * MIB,
    };

    #[test]
    fn only_a_fork_that_runs_short_of_memory_slows_the_writers() {
        let decide = |mib, load| MemoryGuard::new(512 * MIB).decide(Time::ZERO, mib * MIB, load);
        let forked = EngineLoad { has_fork: true, ..PRIMARY };
        assert_eq!([400, 470, 505].map(|mib| decide(mib, forked)), [Proceed, PauseWrites, CancelFork]);
        assert_eq!(decide(505, PRIMARY), Proceed);
        assert_eq!(decide(470, EngineLoad { feeds_standby: true, ..forked }), DropStandby);
        let replica = EngineLoad { is_primary: false, ..forked };
        assert_eq!([470, 505].map(|mib| decide(mib, replica)), [Proceed, CancelFork]);
    }

    #[test]
    fn a_sync_slows_the_writers_for_a_limited_time_and_a_second_attempt_for_longer() {
        let mut guard = MemoryGuard::new(512 * MIB);
        let mut decide = |seconds, full_syncs, mib| {
            let load = EngineLoad { syncing: true, full_syncs, buffered_bytes: mib * MIB, ..PRIMARY };
            guard.decide(Time::from_secs(seconds), 400 * MIB, load)
        };
        assert_eq!([decide(0, 1, 30), decide(1, 1, 45), decide(8, 1, 45)], [Proceed, PauseWrites, Proceed]);
        assert_eq!(decide(16, 1, 75), Proceed);
        assert_eq!([decide(17, 2, 0), decide(25, 2, 50), decide(33, 2, 75)], [Proceed, PauseWrites, PauseWrites]);
    }

    #[test]
    fn a_replica_that_merely_lags_slows_nobody() {
        let load = EngineLoad { buffered_bytes: 70 * MIB, ..PRIMARY };
        assert_eq!(MemoryGuard::new(512 * MIB).decide(Time::ZERO, 400 * MIB, load), Proceed);
    }

    #[test]
    fn a_large_backlog_is_not_taken_for_a_filling_buffer() {
        let load = EngineLoad { syncing: true, buffered_bytes: 257 * MIB, backlog_size: 256 * MIB, ..PRIMARY };
        assert_eq!(MemoryGuard::new(512 * MIB).decide(Time::ZERO, 400 * MIB, load), Proceed);
    }

    #[test]
    fn the_engine_is_asked_only_when_memory_moves() {
        let mut guard = MemoryGuard::new(512 * MIB);
        guard.decide(Time::ZERO, 300 * MIB, PRIMARY);
        assert!(!guard.needs_load(301 * MIB) && guard.needs_load(310 * MIB));
    }
}
