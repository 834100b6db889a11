//! What status tells in one way with shards, and in another without.

use larder_api::redis::RedisClusterStatus;
use larder_protocol::failover::EngineVersion;

use crate::reconcile::{Event, Problem, Verdict};

pub struct Picture {
    pub verdict: Verdict,
    pub failover: (bool, Problem),
    /// In each shard: how many pods there are at most, and how many are ready at least.
    pub pods: usize,
    pub ready: usize,
    pub version: Option<EngineVersion>,
    pub status: RedisClusterStatus,
    pub events: Vec<Event>,
}
