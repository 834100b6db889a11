//! What the controllers stand on: the API, a cache of it, queues, the lead, traces and metrics.

mod api;
mod cache;
mod cause;
mod error;
pub mod http;
mod kind;
mod leader;
mod line;
mod metrics;
mod narration;
pub mod otlp;
mod pacing;
mod packed;
mod queue;
mod sink;
mod story;
mod tally;
mod untyped;
pub mod watch;

pub use api::{Api, Deletion};
pub use cache::{Cache, Object};
pub use cause::{Action, Cause, Opens, Watched};
pub use error::{Error, Result};
pub use kind::{Key, Kind};
pub use larder_telemetry::series::Labels;
pub use leader::{LEASE as LEADER_LEASE, Leadership};
pub use metrics::{Metrics, durations};
pub use narration::{Voice, step};
pub use queue::{Again, Failure, Outcome, Queue};
pub use sink::{Change, Sink};
pub use story::Standing;

/// Unpredictable bytes, in hex.
pub fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Error::Internal("no random numbers are available".into()))?;
    Ok(hex::encode(bytes))
}
