//! The protocol's intervals. Most are a share of the fence time T.

use std::time::Duration;

/// A reading of the process's own monotonic clock.
pub type Time = Duration;

/// How often a node looks again while something is under way.
pub const FAST_TICK: Duration = Duration::from_millis(20);

/// How often a node with no need for the Lease reads it, so that blocked egress shows before it matters.
pub const IDLE_READ_INTERVAL: Duration = Duration::from_secs(30);

/// The pause before a planned handover. kube-proxy syncs at most once a second, and whatever led to the handover
/// has usually just changed an endpoint: without the pause, clients would wait out that second with no primary.
pub const KUBE_PROXY_DELAY: Duration = Duration::from_millis(1200);

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub fence: Duration,
}

impl Timing {
    pub fn from_millis(fence_ms: u64) -> Self {
        Self { fence: Duration::from_millis(fence_ms) }
    }

    /// Between heartbeats, and between samples of the engine. The fence starts one beat before the permit ends.
    pub fn heartbeat_interval(self) -> Duration {
        self.fence / 8
    }

    /// How long others keep still after what may have renewed a permit. The margin covers clocks' rates.
    pub fn election_timeout(self) -> Duration {
        self.fence + self.fence / 4
    }

    /// A replica that is silent for this long leaves the eligible set, in time for the swap to save the permit.
    pub fn replica_timeout(self) -> Duration {
        self.fence / 2
    }

    /// An acknowledgement counts while the replica has all that the primary had this long ago.
    pub fn max_lag(self) -> Duration {
        self.heartbeat_interval() * 6
    }

    /// The tighter lag that admits a replica, so that one at the limit does not flap.
    pub fn max_lag_to_join(self) -> Duration {
        self.heartbeat_interval() * 4
    }

    /// Between reads of the Lease while something depends on it.
    pub fn read_interval(self) -> Duration {
        self.fence / 4
    }

    /// How long a candidate leaves the Lease to a peer with newer data.
    pub fn yield_time(self) -> Duration {
        self.fence * 2
    }
}
