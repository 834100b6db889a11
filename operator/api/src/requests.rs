//! One-off requests, and pausing. They are annotations, so that GitOps tools neither revert nor repeat them.
//!
//! The operator carries out a request once for each value of its annotation, and records that value in the status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// `POD@TOKEN`: make this pod the primary, without losing a write.
pub const SWITCHOVER: &str = "cache.larder.dev/switchover";
/// `POD@TOKEN`: make this pod the primary of a RedisCluster that has none, even if data is lost.
pub const PROMOTE: &str = "cache.larder.dev/promote";
/// `TOKEN`: restart every pod, one at a time.
pub const RESTART: &str = "cache.larder.dev/restart";
/// `TIME`: the loss of data at this time, as `status.dataLoss` gives it, has been dealt with.
pub const ACKNOWLEDGE_LOSS: &str = "cache.larder.dev/acknowledge-loss";
/// `ID`: copy the source of `spec.follow` again, although it now has the unrelated history with this replication ID.
pub const ACCEPT_SOURCE: &str = "cache.larder.dev/accept-source";
/// `true`: once `spec.follow` is removed, take writes even if the source's last ones cannot be copied.
pub const FORCE_CUT_OVER: &str = "cache.larder.dev/force-cut-over";
/// `true`: the operator changes no child. Failover and the routing of writes still work.
pub const PAUSED: &str = "cache.larder.dev/paused";

/// The pod that a request names.
pub fn target(request: &str) -> &str {
    request.split_once('@').map_or(request, |(pod, _)| pod)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Requests {
    /// The last request for a switchover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switchover: Option<RequestStatus>,
    /// The last request for a forced promotion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promote: Option<RequestStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RequestStatus {
    /// The value of the annotation that made the request.
    pub token: String,
    /// Accepted while the request is in progress, and then Done or Refused.
    pub outcome: RequestOutcome,
    /// What was done and what may have been lost, or why the request was refused.
    pub message: String,
    /// The epoch in which the request was accepted. If the primary changes first, the request is not carried out.
    pub epoch: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RequestOutcome {
    Accepted,
    Done,
    Refused,
}

impl Requests {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
