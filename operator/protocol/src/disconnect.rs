//! When a replica disconnects clients that take it for the primary.
//!
//! Once, at the demotion, is not enough: a client reconnects before the Service has changed, and reaches the same pod.
//! Most libraries then keep that connection, and get `READONLY` for ever or, worse, publish to nobody.

use std::time::Duration;

use crate::failover::Time;

/// When all clients are disconnected again, in seconds after a demotion. The Service has changed by then.
const AFTER_DEMOTION: [u64; 2] = [2, 10];
/// The same after a start, since the previous engine process may have been the primary.
const AFTER_START: [u64; 1] = [3];
/// For this long after a demotion, the agent also looks for refused writes between its regular samples.
const FAST_POLLING_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disconnect {
    AllClients,
    /// Only those whose last command was a write.
    Writers,
}

#[derive(Clone, Debug)]
pub struct DisconnectSchedule {
    /// While any of these is pending, any client may have come through the write Service.
    pending: Vec<Time>,
    fast_polling_until: Time,
    refused_writes: u64,
}

fn after(now: Time, seconds: &[u64]) -> Vec<Time> {
    seconds.iter().map(|seconds| now + Duration::from_secs(*seconds)).collect()
}

impl DisconnectSchedule {
    pub fn new(now: Time) -> Self {
        Self { pending: after(now, &AFTER_START), fast_polling_until: now, refused_writes: 0 }
    }

    pub fn demoted(&mut self, now: Time) {
        (self.pending, self.fast_polling_until) = (after(now, &AFTER_DEMOTION), now + FAST_POLLING_TIME);
    }

    pub fn polls_fast(&self, now: Time) -> bool {
        now < self.fast_polling_until
    }

    /// Takes a replica's count of `READONLY` and `MOVED` errors, and returns whom to disconnect.
    pub fn step(&mut self, now: Time, refused_writes: u64) -> Option<Disconnect> {
        let has_refused = std::mem::replace(&mut self.refused_writes, refused_writes) != refused_writes;
        let is_due = self.pending.extract_if(.., |at| *at <= now).count() > 0;
        if is_due || (has_refused && !self.pending.is_empty()) {
            Some(Disconnect::AllClients)
        } else {
            has_refused.then_some(Disconnect::Writers)
        }
    }
}
