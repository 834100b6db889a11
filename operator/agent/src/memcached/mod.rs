//! Runs Memcached.

mod connection;
mod metrics;
mod supervisor;
mod tls;

pub use supervisor::{MemcachedArgs, run};
