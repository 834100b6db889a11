//! What a RedisCluster's status remembers about its changes of primary and about lost data, since Events expire.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrimaryChange {
    /// When the new primary took over.
    #[schemars(extend("format" = "date-time"))]
    pub time: String,
    /// The epoch that it began.
    pub epoch: i64,
    /// The number of its shard, if the cache has shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<i32>,
    /// The pod that was the primary before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The new primary.
    pub to: String,
    /// The reason of the Event that announced the change, such as FailedOver or HandedOver.
    pub reason: String,
    /// Why the primary changed, in words.
    pub cause: String,
    /// Which acknowledged writes may be missing since.
    pub possible_loss: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DataLoss {
    /// When the cache went on without the data. To acknowledge the loss, set the annotation
    /// `cache.larder.dev/acknowledge-loss` to this value.
    #[schemars(extend("format" = "date-time"))]
    pub time: String,
    /// The epoch in which that happened.
    pub epoch: i64,
    /// The kind of loss.
    pub reason: LossReason,
    /// What happened, in words.
    pub message: String,
    /// True once a user has acknowledged this loss.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub acknowledged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LossReason {
    AllCopiesLost,
    StaleCopyPromoted,
    ForcedPromotion,
    ShardLost,
    StandbyPromoted,
}

impl LossReason {
    /// The reason of the condition DataLost.
    pub fn code(self) -> &'static str {
        match self {
            Self::AllCopiesLost => "AllCopiesLost",
            Self::StaleCopyPromoted => "StaleCopyPromoted",
            Self::ForcedPromotion => "ForcedPromotion",
            Self::ShardLost => "ShardLost",
            Self::StandbyPromoted => "StandbyPromoted",
        }
    }
}
