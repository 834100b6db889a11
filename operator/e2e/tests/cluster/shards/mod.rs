//! Clusters in the engine's cluster mode.

pub mod bus;
mod conversion;
mod day_two;
mod failover;
mod follow;
mod healing;
mod placement;
mod resharding;

use std::time::Duration;

use anyhow::ensure;
use larder_e2e::{ShardedCluster, WriterOptions, eventually};

/// This writer waits out any pause, so each failure that it records is an error that an application would see.
const LONG_TIMEOUT: WriterOptions = WriterOptions {
    node: None,
    waits_for_replica: false,
    keeps_connection: true,
    timeout: Duration::from_secs(20),
    is_early: false,
};
/// This writer soon gives up on a pod that has gone, and asks the others.
const SHORT_TIMEOUT: WriterOptions = WriterOptions { timeout: Duration::from_secs(1), ..LONG_TIMEOUT };

/// Waits until some slots have moved, and some have not.
#[track_caller]
fn wait_until_resharding(cache: &ShardedCluster, shards: u64) {
    eventually("a resharding to be under way", || {
        let progress = cache.status()["resharding"].take();
        ensure!(progress["shards"] == shards && progress["moved"].as_u64() > Some(0), "{progress}");
        Ok(())
    });
}
