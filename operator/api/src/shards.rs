//! The status of a RedisCluster that has shards.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each agent reports on every node, so the operator's memory grows with the square of the number of shards.
pub const MAX: u32 = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShardStatus {
    /// The number of the shard, which also appears in the names of its pods.
    pub index: i32,
    /// The pod that accepts this shard's writes. Absent if there is no primary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub primary: Option<String>,
    /// The epoch of the shard's Lease, which rises with each change of its primary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<i64>,
    /// When that epoch began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub primary_since: Option<String>,
    /// The hash slots that the shard owns, such as `0-99,200`. If it has no primary, the slots that it last owned.
    pub slots: String,
    /// When this shard last lost all its data, because no pod had a copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub data_lost_at: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resharding {
    /// The target number of shards.
    pub shards: i32,
    /// The total number of slots to move.
    pub slots: i32,
    /// The number of slots that have moved so far.
    pub moved: i32,
}
