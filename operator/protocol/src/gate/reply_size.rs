//! Whether a command that reads all of a key may reach the engine. The engine builds a whole reply before it sends any
//! of it, and Valkey does so whatever its output limits say.

use std::time::Duration;

use super::rule::Routing;
use crate::failover::Time;

/// A client that is refused tries again, so the checks go on for this long after each refusal.
const AFTER_REFUSAL: Duration = Duration::from_secs(120);
/// Short, since a bulk load can add a megabyte in each millisecond.
const MEMORY_READ_INTERVAL: Duration = Duration::from_millis(5);
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// One for all clients of an engine.
#[derive(Clone, Debug, Default)]
pub struct ReplySizeCheck {
    /// The container's memory limit.
    limit: u64,
    /// Whether a copy of all the data might not fit, and when to look again.
    is_tight: bool,
    next_read: Time,
    needed_until: Time,
    next_log: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplySize {
    Fits,
    TooLarge { should_log: bool },
}

impl ReplySizeCheck {
    pub fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Whether keys must be measured now. `read_used` gives the container's memory use, and is called only if necessary.
    pub fn is_needed(&mut self, now: Time, routing: Routing, read_used: impl FnOnce() -> u64) -> bool {
        if !routing.checks_reply_size && now >= self.needed_until {
            return false;
        }
        if now >= self.next_read {
            // Well below half, to leave room for what is written before the next reading.
            self.is_tight = read_used() > self.limit / 5 * 2;
            self.next_read = now + MEMORY_READ_INTERVAL;
        }
        self.is_tight
    }

    pub fn judge(&mut self, now: Time, key_bytes: u64, used: u64) -> ReplySize {
        // A reply is not quite the size of its key, and the kernel needs some memory too.
        if key_bytes + key_bytes / 8 < self.limit.saturating_sub(used) {
            return ReplySize::Fits;
        }
        self.needed_until = now + AFTER_REFUSAL;
        let should_log = now >= self.next_log;
        if should_log {
            self.next_log = now + LOG_INTERVAL;
        }
        ReplySize::TooLarge { should_log }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_measured_only_on_request_and_while_memory_is_tight() {
        let (mut check, asked) = (ReplySizeCheck::new(1000), Routing { checks_reply_size: true, ..Routing::default() });
        assert!(!check.is_needed(Time::ZERO, Routing::default(), || unreachable!()));
        assert!(!check.is_needed(Time::ZERO, asked, || 400));
        assert!(!check.is_needed(Time::from_millis(4), asked, || unreachable!()));
        assert!(check.is_needed(Time::from_millis(5), asked, || 401));
    }

    #[test]
    fn a_refusal_keeps_the_checks_on_and_is_logged_now_and_then() {
        let mut check = ReplySizeCheck::new(1000);
        assert_eq!(check.judge(Time::ZERO, 399, 550), ReplySize::Fits);
        let refusals = [0, 9, 10].map(|seconds| check.judge(Time::from_secs(seconds), 400, 550));
        assert_eq!(refusals, [true, false, true].map(|should_log| ReplySize::TooLarge { should_log }));
        let needed = [129, 130].map(|seconds| check.is_needed(Time::from_secs(seconds), Routing::default(), || 550));
        assert_eq!(needed, [true, false]);
    }
}
