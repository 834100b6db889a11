//! Plans `spec.standby`. The agents switch roles by themselves; the operator gives them the spec, and moves a standby's slots.

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    history::{DataLoss, LossReason},
    redis::RedisClusterSpec,
    requests::{ACCEPT_SOURCE, FORCE_PROMOTION},
    standby::CurrentRole,
};
use larder_protocol::{
    shards::Slots,
    standby::{StandbyRole, StandbySettings, next_layout_step},
};

use super::{rollout::Rollout, slots, step::DisruptiveStep};
use crate::{
    agents::PodCommand,
    kubernetes::{Problems, Reason, timestamp},
    rediscluster::snapshot::{ChildInputs, ReplicationGroup, Shards, Snapshot},
    tls::link_certificate,
};

#[derive(Default)]
pub struct StandbyPlan {
    pub settings: Option<StandbySettings>,
    /// Why the Secret cannot be used. The last certificate then stays in use.
    pub secret_fault: Option<Reason>,
}

pub fn plan(
    snapshot: &Snapshot,
    spec: &RedisClusterSpec,
    inputs: &ChildInputs,
    rollout: &Rollout,
    now: Timestamp,
    problems: &mut Problems,
) -> StandbyPlan {
    // Removing the field does not make a standby take writes, and status must first record a forced promotion.
    let was_source = snapshot.previous.standby.as_ref().is_none_or(|it| it.role == CurrentRole::Source);
    let is_over = spec.standby.is_none() && snapshot.stays_source() && was_source;
    let Some(initial) = snapshot.initial_standby_role().filter(|_| !is_over) else { return StandbyPlan::default() };
    let found = spec.standby.as_ref().map(|standby| {
        link_certificate(inputs.secrets.get(&standby.secret_name), now, problems).map_err(|fault| {
            let message = format!("Secret {}, named in spec.standby.secretName: {fault:#}", standby.secret_name);
            Reason::new("CertificateUnavailable", message)
        })
    });
    let current = || snapshot.standby_settings()?.certificate.clone();
    let accepted = snapshot.resource.annotation(ACCEPT_SOURCE).into_iter().flat_map(|ids| ids.split(','));
    let settings = StandbySettings {
        wants_source: snapshot.wants_to_be_source() || must_stay_source(snapshot),
        peer: spec.standby.as_ref().and_then(|it| it.peer.clone()).map(|peer| (peer.host, peer.port as u16)),
        certificate: found.clone().and_then(|found| found.ok().or_else(current)),
        forced_term: forced_term(snapshot),
        accepted: accepted.map(|id| id.trim().into()).take(larder_api::shards::MAX as usize).collect(),
        shards: rollout.groups.iter().filter_map(|it| it.group.names().shard()).collect(),
        initial,
    };
    StandbyPlan { settings: Some(settings), secret_fault: found.and_then(Result::err) }
}

/// Each shard stops its writes by itself, so none may begin a switch that another cannot join.
fn must_stay_source(snapshot: &Snapshot) -> bool {
    let lacks_replica = snapshot.groups.iter().any(|group| snapshot.record_of(group).eligible.is_empty());
    snapshot.sharded
        && snapshot.standby_role() == Some(CurrentRole::Source)
        && (lacks_replica || snapshot.has_transfer())
}

fn forced_term(snapshot: &Snapshot) -> Option<u64> {
    let is_unfinished =
        |term: &u64| snapshot.standby_records().any(|it| it.role != StandbyRole::Source && it.term < *term);
    let begun = snapshot.standby_settings().and_then(|settings| settings.forced_term).filter(is_unfinished);
    let request = snapshot.resource.annotation(FORCE_PROMOTION).map(str::trim);
    let asked = snapshot.promotion_token().filter(|(_, token)| request == Some(token)).map(|(term, _)| term);
    // Slots that are on their way between two of a standby's Leases get there first.
    let is_settled = !snapshot.is_standby_copy() || !snapshot.has_transfer();
    begun.or(asked.filter(|_| is_settled)).filter(|_| snapshot.wants_to_be_source())
}

/// The next step in giving a standby's shards the slots that the source's have.
pub fn layout_command(snapshot: &Snapshot) -> Option<PodCommand> {
    let is_forced = snapshot.standby_settings()?.forced_term.is_some();
    if is_forced || !snapshot.is_standby_copy() {
        return None;
    }
    let follows = snapshot.follows_source_layout();
    let shard = |group: &'_ ReplicationGroup| {
        let ownership = snapshot.record_of(group).ownership.clone()?;
        Some((group.index(), ownership, snapshot.standby_report(group).filter(|_| follows)))
    };
    let (index, command) = next_layout_step(&Vec::from_iter(snapshot.groups.iter().filter_map(shard)))?;
    let (pod, _) = snapshot.holder_of(snapshot.group(index)?)?;
    Some(slots::command((pod.name.clone(), command)))
}

/// Removes a shard of a standby that the source no longer has, once the others have its slots.
pub fn shard_removal(snapshot: &Snapshot, shards: &Shards) -> Option<DisruptiveStep> {
    let is_empty = |group: &ReplicationGroup| snapshot.record_of(group).ownership.iter().all(|it| it.slots.is_empty());
    let is_surplus = |it: &&ReplicationGroup| {
        it.workload.exists() && is_empty(it) && slots::is_surplus(snapshot, shards, it.index())
    };
    let is_whole = snapshot.recorded_slots() == Slots::all() && !snapshot.has_transfer();
    let surplus = snapshot.groups.iter().find(is_surplus).filter(|_| is_whole && snapshot.source_shards().is_some())?;
    Some(DisruptiveStep::RemoveShard(surplus.index()))
}

/// A forced promotion that status does not show yet.
pub fn forced_loss(snapshot: &Snapshot, now: Timestamp) -> Option<DataLoss> {
    // In term 0, the cache has never had a source.
    let before = snapshot.previous.standby.as_ref().filter(|before| before.term > 0)?;
    snapshot.standby_records().any(|record| record.forced && record.term as i64 > before.term).then(|| DataLoss {
        time: timestamp(now),
        epoch: snapshot.previous.epoch.unwrap_or(0),
        reason: LossReason::StandbyPromoted,
        message: format!("a user forced this cache to become the source, and it lacks {}", before.possible_loss()),
        acknowledged: false,
    })
}
