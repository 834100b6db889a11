//! Nothing that Larder does destroys the last copy of the data, and no loss is silent.

mod changes;
mod disks;
mod losses;
mod memory;
mod restores;
mod stalls;

use larder_e2e::{RedisCluster, eventually};
use redis::cmd;

/// The `run_id` of each pod's engine.
fn engines(cache: &RedisCluster) -> Vec<String> {
    cache.pod_instances().keys().map(|pod| eventually("an engine", || cache.try_info(pod, "run_id"))).collect()
}

fn key_count(cache: &RedisCluster) -> usize {
    cmd("DBSIZE").query(&mut cache.client()).unwrap()
}
