//! The status while a requested restore deletes the old data.

use k8s_openapi::jiff::Timestamp;
use larder_api::{redis::RedisClusterStatus, status::CommonStatus};

use crate::{
    kubernetes::{ConditionBuilder, Health, Problems, Reason},
    rediscluster::{plan::Plan, snapshot::Snapshot},
};

/// It leaves out the primary, the epoch and the shards. The cluster then starts as a new one, and reports no loss.
pub fn describe(snapshot: &Snapshot, plan: &Plan, problems: &Problems, now: Timestamp) -> RedisClusterStatus {
    let (previous, generation) = (snapshot.previous.clone(), snapshot.resource.generation);
    let health = Health {
        failure: problems.failures.first().cloned(),
        progress: plan.requests.restore.as_ref().map(|request| Reason::new("Restoring", &request.message)),
        ..Health::default()
    };
    let common = CommonStatus {
        phase: Some(health.phase()),
        observed_generation: generation,
        replicas: 0,
        ready_replicas: 0,
        conditions: health.conditions(&ConditionBuilder { previous: &previous.common.conditions, generation, now }),
        ..previous.common.clone()
    };
    RedisClusterStatus {
        common,
        data_loss: previous.data_loss,
        users: previous.users,
        backup: previous.backup,
        requests: plan.requests.clone(),
        ..RedisClusterStatus::default()
    }
}
