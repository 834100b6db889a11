//! Clusters in the engine's cluster mode.

mod day_two;
mod healing;
mod resharding;

use std::time::Duration;

use anyhow::ensure;
use larder_e2e::{Habit, Sharded, eventually};

/// It waits out any pause, so a failure is an error that reached the application.
const PATIENT: Habit = Habit { node: None, confirms: false, stubborn: true, timeout: Duration::from_secs(20) };
/// It gives up on a pod that has gone, and asks the others.
const HASTY: Habit = Habit { timeout: Duration::from_secs(1), ..PATIENT };

/// Waits until some slots have moved, and some have not.
#[track_caller]
fn wait_for_the_middle(cache: &Sharded, shards: u64) {
    eventually("a resharding to be under way", || {
        let progress = cache.status()["resharding"].take();
        ensure!(progress["shards"] == shards && progress["moved"].as_u64() > Some(0), "{progress}");
        Ok(())
    });
}
