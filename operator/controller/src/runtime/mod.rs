//! What any operator needs, with no knowledge of caches: the API, a cache of it, queues, the lead, and metrics.

mod api;
mod cache;
mod error;
pub mod http;
mod kind;
mod leader;
mod metrics;
mod queue;
mod untyped;
pub mod watch;

pub use api::{Api, Deletion};
pub use cache::{Cache, Object};
pub use error::{Error, Result};
pub use kind::{Key, Kind};
pub use leader::{LEASE as LEADER_LEASE, Leadership};
pub use metrics::{Labels, Metrics, durations};
pub use queue::{Again, Failure, Outcome, Queue};
pub use watch::Change;

/// Unpredictable bytes, in hex.
pub fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Error::Internal("no random numbers are available".into()))?;
    Ok(hex::encode(bytes))
}
