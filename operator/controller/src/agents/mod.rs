//! The operator's connections to the agents in RedisCluster pods. An agent reports when its state changes, so nothing is
//! polled. It gets its settings, commands and bucket tasks over the same connection.

mod connection;
mod registry;
pub mod tasks;

pub use connection::{Connection, SETTLE};
pub use registry::{Agents, Endpoint, PodCommand};
