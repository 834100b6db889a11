//! Notices that data is gone, and that a user has acknowledged it.

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    history::{DataLoss, LossReason},
    requests::{self, ACKNOWLEDGE_LOSS, RequestOutcome, Requests},
};
use larder_protocol::{
    record::{Loss, PromotionReason},
    roles::Roles,
    shards::ShardedCluster,
};

use super::{bootstrap::BootstrapState, slots::unreported_losses};
use crate::{
    kubernetes::timestamp,
    rediscluster::snapshot::{Snapshot, Topology},
};

/// The latest loss, for `status.dataLoss`.
pub fn latest(
    snapshot: &Snapshot,
    topology: &Topology,
    requests: &Requests,
    bootstrap: &BootstrapState,
    now: Timestamp,
) -> Option<DataLoss> {
    let new = match topology {
        Topology::Unsharded(roles) => in_lease(snapshot, roles, now),
        Topology::Sharded(_) if bootstrap.restoring => None,
        Topology::Sharded(shards) => in_shards(snapshot, &shards.cluster, requests, now),
    };
    let mut loss = new.or(snapshot.previous.data_loss.clone())?;
    // Only this very time counts, so that no annotation acknowledges a loss in advance.
    loss.acknowledged |= snapshot.resource.annotation(ACKNOWLEDGE_LOSS).map(str::trim) == Some(&loss.time);
    Some(loss)
}

fn in_lease(snapshot: &Snapshot, roles: &Roles, now: Timestamp) -> Option<DataLoss> {
    let (record, previous) = (roles.record, &snapshot.previous);
    let describe = |Loss { epoch, at, pod, reason }: Loss| {
        let (reason, message) = match reason {
            PromotionReason::Forced => (LossReason::ForcedPromotion, forced(&pod)),
            PromotionReason::Recovery => (
                LossReason::StaleCopyPromoted,
                format!("the newest data was gone, so {pod} went on with an older copy"),
            ),
            _ => (LossReason::AllCopiesLost, format!("no pod had the data any more, so {pod} started empty")),
        };
        let time = timestamp(Timestamp::from_second(at as i64).unwrap_or(now));
        DataLoss { time, epoch: epoch as i64, reason, message, acknowledged: false }
    };
    // The record shows no loss if the Lease was lost too, or if an agent of version 1 wrote it.
    let has_changed = previous.epoch.is_some() && snapshot.has_unreported_primary(roles);
    let reason =
        record.reason.filter(|it| has_changed && matches!(it, PromotionReason::Start | PromotionReason::Forced));
    let at = record.claimed_at.unwrap_or(now.as_second() as u64);
    let inferred =
        reason.zip(record.holder_pod()).map(|(reason, pod)| Loss { epoch: record.epoch, at, pod: pod.into(), reason });
    let is_new =
        |loss: &DataLoss| previous.data_loss.as_ref().is_none_or(|it| loss.epoch > it.epoch || loss.time > it.time);
    inferred.or(record.last_loss.clone()).map(describe).filter(is_new)
}

fn in_shards(snapshot: &Snapshot, cluster: &ShardedCluster, requests: &Requests, now: Timestamp) -> Option<DataLoss> {
    let lost = Vec::from_iter(unreported_losses(snapshot, cluster).iter().map(u32::to_string));
    let was_accepted = snapshot.previous.requests.promote.iter().any(|it| it.outcome == RequestOutcome::Accepted);
    let promoted = requests.promote.as_ref().filter(|it| was_accepted && it.outcome == RequestOutcome::Done);
    let (reason, message) = if lost.is_empty() {
        (LossReason::ForcedPromotion, forced(requests::target(&promoted?.token)))
    } else {
        (LossReason::ShardLost, format!("no pod had the data of shard {} any more", lost.join(" and ")))
    };
    let epoch = snapshot.previous.epoch.unwrap_or(0);
    Some(DataLoss { time: timestamp(now), epoch, reason, message, acknowledged: false })
}

fn forced(pod: &str) -> String {
    format!("a user forced the promotion of {pod}, so whatever that pod lacked is gone")
}
