//! One-off requests, and pausing. They are annotations, so that GitOps tools neither revert nor repeat them.
//!
//! The operator carries out a request once for each value of its annotation, and records that value in the status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backup::BackupStore;

/// `POD@TOKEN`: make this pod the primary, without losing a write.
pub const SWITCHOVER: &str = "cache.larder.dev/switchover";
/// `POD@TOKEN`: make this pod the primary of a RedisCluster that has none, even if data is lost.
pub const PROMOTE: &str = "cache.larder.dev/promote";
/// `BACKUP@UID@TOKEN`: replace all data with this RedisBackup's. The RedisCluster's UID is the confirmation, so that the
/// annotation does nothing in a copy of the manifest.
pub const RESTORE: &str = "cache.larder.dev/restore";
/// `TOKEN`: restart every pod, one at a time.
pub const RESTART: &str = "cache.larder.dev/restart";
/// `TIME`: the loss of data at this time, as `status.dataLoss` gives it, has been dealt with.
pub const ACKNOWLEDGE_LOSS: &str = "cache.larder.dev/acknowledge-loss";
/// `ID`: copy the source of `spec.follow` or `spec.standby`, although its data, which has this ID, is not what was copied.
pub const ACCEPT_SOURCE: &str = "cache.larder.dev/accept-source";
/// `true`: once `spec.follow` is removed, take writes even if the source's last ones cannot be copied.
pub const FORCE_CUT_OVER: &str = "cache.larder.dev/force-cut-over";
/// `TOKEN`: make this standby the source, even if writes are lost. The value is `status.standby.promotionToken`.
pub const FORCE_PROMOTION: &str = "cache.larder.dev/force-promotion";
/// `true`: the operator changes no child. Failover and the routing of writes still work.
pub const PAUSED: &str = "cache.larder.dev/paused";

/// The pod or backup that a request names.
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
    /// The last request for a restore into this cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<RestoreRequestStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestoreRequestStatus {
    /// The value of the annotation that made the request.
    pub token: String,
    /// BackingUp, Clearing, Loading and then Done. Refused means that nothing was changed.
    pub stage: RestoreStage,
    /// What is being done, or why the request was refused.
    pub message: String,
    /// The RedisBackup that has the data from before the restore.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub safety_backup: Option<String>,
    /// The folder that is restored. It is set when the old data begins to be deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<BackupStore>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RestoreStage {
    BackingUp,
    Clearing,
    Loading,
    Done,
    Refused,
}

impl RestoreStage {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Done | Self::Refused)
    }
}

/// Whether a request for a restore is for the resource with this UID.
pub fn confirms(request: &str, uid: &str) -> bool {
    request.split('@').nth(1) == Some(uid)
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
