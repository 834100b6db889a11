//! One-off requests and the pause. They are annotations, so that GitOps neither reverts nor replays them.
//!
//! A request is served once for each value of its annotation, and status records the last value served.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// `POD@TOKEN`: make this pod the primary, with nothing lost.
pub const SWITCHOVER: &str = "cache.larder.dev/switchover";
/// `POD@TOKEN`: make this pod the primary of a cluster that has none, whatever is lost.
pub const PROMOTE: &str = "cache.larder.dev/promote";
/// `TOKEN`: restart every pod, one at a time.
pub const RESTART: &str = "cache.larder.dev/restart";
/// `true`: the operator changes no child. Failover and routing go on.
pub const PAUSED: &str = "cache.larder.dev/paused";

/// The pod that a request names.
pub fn target(request: &str) -> &str {
    request.split_once('@').map_or(request, |(pod, _)| pod)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Requests {
    /// The last request for a switchover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switchover: Option<Served>,
    /// The last request for a forced promotion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promote: Option<Served>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Served {
    /// The annotation's value.
    pub token: String,
    /// How it ended, if it has.
    pub outcome: Outcome,
    /// What was done, what may have been lost, or why it was refused.
    pub message: String,
    /// The epoch that it was accepted in. It is never carried out in a later one.
    pub epoch: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    Accepted,
    Done,
    Refused,
}

impl Requests {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
