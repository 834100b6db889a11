//! The last backup, which holds up a cluster's deletion.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    backup::LAST_BACKUP_FINALIZER,
    names::NAME_LABEL,
    redis::{RedisClusterSpec, RedisClusterStatus},
    status::{Condition, Phase},
};
use serde_json::json;

use super::{Made, create};
use crate::{
    reconcile::{Pass, Problem, Problems},
    runtime::{Deletion, Kind, Result},
};

const FAILING: &str = "LastBackupFailing";
const RETRY: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// Keeps the finalizer as the spec asks. Gives what a deletion is waiting for.
pub async fn hold_deletion(
    pass: &mut Pass,
    spec: &RedisClusterSpec,
    problems: &mut Problems,
) -> Result<Option<Problem>> {
    let wanted = spec.backup.as_ref().is_some_and(|backup| backup.before_deletion);
    if !pass.deleting || !wanted || !pass.has_finalizer(LAST_BACKUP_FINALIZER) {
        return pass.set_finalizer(LAST_BACKUP_FINALIZER, wanted && !pass.deleting).await.map(|()| None);
    }
    // A cluster that has never had a primary has nothing to lose.
    let has_served = pass.full_status::<RedisClusterStatus>().epoch.is_some();
    let obstacle = if has_served { obstacle(pass).await? } else { None };
    if obstacle.is_none() {
        pass.set_finalizer(LAST_BACKUP_FINALIZER, false).await?;
    }
    problems.look_again(LOOK_AGAIN);
    Ok(obstacle)
}

async fn obstacle(pass: &Pass) -> Result<Option<Problem>> {
    let name = format!("{}-last-{}", pass.owner.key.name, pass.owner.short_uid());
    // A failure stands until the next try has ended.
    let under_way = Some(match pass.status.condition(Condition::READY).filter(|ready| ready.reason == FAILING) {
        Some(ready) => Problem::new(FAILING, &ready.message),
        None => Problem::new("LastBackup", format!("the deletion waits for RedisBackup {name}")),
    });
    let stuck = |cause: &str| {
        let way_out = "set spec.backup.beforeDeletion to false to delete it with no last backup";
        Some(Problem::new(FAILING, format!("{way_out}; RedisBackup {name}: {cause}")))
    };
    let key = pass.owner.key.sibling(&name);
    let Some(object) = pass.context.cache.get(Kind::RedisBackup, &key) else {
        if pass.status.phase != Some(Phase::Terminating) {
            return Ok(under_way);
        }
        return match create(pass, &name, json!({NAME_LABEL: pass.owner.key.name}), "the cluster is being deleted").await
        {
            // So it is in a namespace that is being deleted.
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => Ok(stuck(&error.to_string())),
            other => other.map(|()| under_way),
        };
    };
    let made = Made::new(&object, &object.value());
    let cause = made.ready().map_or("", |ready| &ready.message);
    Ok(match made.status.phase {
        Some(Phase::Ready) => None,
        Some(Phase::Failed) if Timestamp::now().duration_since(made.created).unsigned_abs() > RETRY => {
            let api = pass.context.api.because("it has failed, and is made again");
            api.delete(Kind::RedisBackup, &key, &made.uid, Deletion::WithDependents).await?;
            stuck(cause)
        }
        Some(Phase::Failed | Phase::Pending) => stuck(cause),
        _ => under_way,
    })
}
