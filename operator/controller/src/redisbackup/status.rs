//! Derives a RedisBackup's status. No I/O.

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    backup::RedisBackupStatus,
    status::{CommonStatus, Condition, Phase},
};

use super::{
    execute::Results,
    plan::{Plan, Progress, removal_failing},
    snapshot::Snapshot,
};
use crate::kubernetes::{ConditionBuilder, Reason, StatusUpdate, transition_events};

/// The reasons that need no attention.
const NORMAL: [&str; 4] = ["Uploading", "Complete", "Resharding", "RemovingFiles"];

/// Returns `None` if status stays as it is.
pub fn status(
    snapshot: &Snapshot,
    plan: &Plan,
    results: &Results,
    now: Timestamp,
) -> Option<StatusUpdate<RedisBackupStatus>> {
    let (previous, generation) = (&snapshot.previous, snapshot.resource.generation);
    let refused =
        results.pod_refusal.as_ref().zip(previous.store.as_ref()).map(|(cause, store)| removal_failing(store, cause));
    let Progress { phase, reason } = refused.or(plan.progress.clone())?;
    let builder = ConditionBuilder { previous: &previous.conditions, generation, now };
    let is_degraded = !NORMAL.contains(&reason.code);
    let conditions = vec![
        builder.build(Condition::READY, phase == Phase::Ready, &reason),
        builder.build(Condition::DEGRADED, is_degraded, &if is_degraded { reason } else { Reason::as_expected() }),
    ];
    let status =
        RedisBackupStatus { phase: Some(phase), observed_generation: generation, conditions, ..plan.record.clone() };
    let common = |it: &RedisBackupStatus| CommonStatus {
        phase: it.phase,
        conditions: it.conditions.clone(),
        ..CommonStatus::default()
    };
    Some(StatusUpdate { events: transition_events(&common(previous), &common(&status)), status, gauges: None })
}
