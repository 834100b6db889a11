//! Runs Memcached.

mod connection;
mod metrics;
mod options;
mod supervisor;
mod tls;

pub use supervisor::{MemcachedArgs, run};
