//! The status of a RedisCluster that has shards.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each agent reports on every node, so what the operator holds grows with the square.
pub const MAX: u32 = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShardStatus {
    /// The shard's number, which is in the names of its pods.
    pub index: i32,
    /// The pod that takes its writes. Absent while there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub primary: Option<String>,
    /// The hash slots that it owns or, with no primary, last owned. For example `0-99,200`.
    pub slots: String,
    /// When it was last found that no pod had the data of its slots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub data_lost_at: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resharding {
    /// The number of shards that it leads to.
    pub shards: i32,
    /// How many slots have to move in all.
    pub slots: i32,
    /// How many of them have moved.
    pub moved: i32,
}
