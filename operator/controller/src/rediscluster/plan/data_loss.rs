//! Notices that data is gone, and that a user has acknowledged it.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    history::{DataLoss, LossReason},
    requests::{self, ACKNOWLEDGE_LOSS, RequestOutcome, Requests},
};
use larder_protocol::{
    record::{LeaseRecord, Loss, PromotionReason},
    roles::Roles,
};

use super::{bootstrap::BootstrapState, slots::unreported_losses, standby};
use crate::{
    kubernetes::timestamp,
    rediscluster::snapshot::{Shards, Snapshot, Topology},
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
        Topology::Sharded(shards) => in_shards(snapshot, shards, requests, now),
    };
    let mut loss = standby::forced_loss(snapshot, now).or(new).or(snapshot.previous.data_loss.clone())?;
    // Only this very time counts, so that no annotation acknowledges a loss in advance.
    loss.acknowledged |= snapshot.resource.annotation(ACKNOWLEDGE_LOSS).map(str::trim) == Some(&loss.time);
    Some(loss)
}

fn in_lease(snapshot: &Snapshot, roles: &Roles, now: Timestamp) -> Option<DataLoss> {
    let previous = &snapshot.previous;
    let has_changed = previous.epoch.is_some() && snapshot.has_unreported_primary(roles);
    let is_new =
        |loss: &DataLoss| previous.data_loss.as_ref().is_none_or(|it| loss.epoch > it.epoch || loss.time > it.time);
    loss_in(roles.record, has_changed, now).map(|loss| describe(loss, now)).filter(is_new)
}

/// `has_changed` says that status has shown an earlier primary, but not this one.
fn loss_in(record: &LeaseRecord, has_changed: bool, now: Timestamp) -> Option<Loss> {
    // The record shows no loss if the Lease was lost too, or if an agent of version 1 wrote it.
    let reason =
        record.reason.filter(|it| has_changed && matches!(it, PromotionReason::Start | PromotionReason::Forced));
    let at = record.claimed_at.unwrap_or(now.as_second() as u64);
    let inferred =
        reason.zip(record.holder_pod()).map(|(reason, pod)| Loss { epoch: record.epoch, at, pod: pod.into(), reason });
    inferred.or(record.last_loss.clone())
}

fn describe(Loss { epoch, at, pod, reason }: Loss, now: Timestamp) -> DataLoss {
    let (reason, message) = match reason {
        PromotionReason::Forced => (LossReason::ForcedPromotion, forced(&pod)),
        PromotionReason::Recovery => {
            (LossReason::StaleCopyPromoted, format!("the newest data was gone, so {pod} went on with an older copy"))
        }
        _ => (LossReason::AllCopiesLost, format!("no pod had the data any more, so {pod} started empty")),
    };
    let time = timestamp(Timestamp::from_second(at as i64).unwrap_or(now));
    DataLoss { time, epoch: epoch as i64, reason, message, acknowledged: false }
}

/// By shard: the losses in the shards' Leases that status does not show yet.
pub fn shard_losses(snapshot: &Snapshot, shards: &Shards, now: Timestamp) -> BTreeMap<u32, Loss> {
    let changed =
        shards.roles.iter().filter(|(index, _)| snapshot.had_slots(**index) && shards.has_unreported_primary(**index));
    let loss = |(index, roles): (&u32, &Roles)| {
        let (record, last_epoch) = (roles.record, snapshot.last_shard_status(*index)?.epoch);
        let is_new = |loss: &Loss| loss.epoch == record.epoch || Some(loss.epoch as i64) > last_epoch;
        Some((*index, loss_in(record, last_epoch.is_some(), now).filter(is_new)?))
    };
    changed.filter_map(loss).collect()
}

fn in_shards(snapshot: &Snapshot, shards: &Shards, requests: &Requests, now: Timestamp) -> Option<DataLoss> {
    let (recorded, mut lost) = (shard_losses(snapshot, shards, now), unreported_losses(snapshot, &shards.cluster));
    lost.extend(recorded.iter().filter(|(_, loss)| loss.reason == PromotionReason::Start).map(|(index, _)| *index));
    let was_accepted = snapshot.previous.requests.promote.iter().any(|it| it.outcome == RequestOutcome::Accepted);
    let promoted = requests.promote.as_ref().filter(|it| was_accepted && it.outcome == RequestOutcome::Done);
    let (reason, message) = if !lost.is_empty() {
        let lost = Vec::from_iter(lost.iter().map(u32::to_string));
        (LossReason::ShardLost, format!("no pod had the data of shard {} any more", lost.join(" and ")))
    } else if let Some(loss) = recorded.into_values().next().map(|loss| describe(loss, now)) {
        (loss.reason, loss.message)
    } else {
        (LossReason::ForcedPromotion, forced(requests::target(&promoted?.token)))
    };
    let epoch = snapshot.previous.epoch.unwrap_or(0);
    Some(DataLoss { time: timestamp(now), epoch, reason, message, acknowledged: false })
}

fn forced(pod: &str) -> String {
    format!("a user forced the promotion of {pod}, so whatever that pod lacked is gone")
}
