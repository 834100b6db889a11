//! A RedisCluster's children, as they should be. No I/O.

pub mod access;
mod config;
mod pods;
pub mod secrets;
pub mod services;

pub use pods::{inputs, pods};
