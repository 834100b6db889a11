//! The RedisBackups that a cluster makes of itself: on a schedule, and before its deletion.

mod last;
mod retention;
mod schedule;

use k8s_openapi::jiff::Timestamp;
use larder_api::{backup::RedisBackupStatus, status::Condition};
pub use last::hold_deletion;
pub use schedule::keep_schedule;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    reconcile::{Event, Pass},
    runtime::{Kind, Object, Result},
};

struct Made {
    name: String,
    uid: String,
    created: Timestamp,
    status: RedisBackupStatus,
}

impl Made {
    fn new(object: &Object, value: &Value) -> Self {
        Self {
            name: object.key.name.clone(),
            uid: object.uid.clone(),
            created: Timestamp::deserialize(&value["metadata"]["creationTimestamp"]).unwrap_or_default(),
            status: RedisBackupStatus::deserialize(&value["status"]).unwrap_or_default(),
        }
    }

    fn ready(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.name == Condition::READY)
    }
}

/// It has no owner, so that it outlives the cluster.
async fn create(pass: &Pass, name: &str, labels: Value, why: &str) -> Result<()> {
    let (kind, key) = (Kind::RedisBackup, pass.owner.key.sibling(name));
    let backup = json!({
        "apiVersion": kind.resource().api_version,
        "kind": kind.to_string(),
        "metadata": {"name": name, "labels": labels},
        "spec": {"clusterName": pass.owner.key.name},
    });
    match pass.context.api.because(why).create(kind, &key, &backup).await {
        Err(error) if error.code() == Some(409) => {}
        // The watch brings it to the cache, and so wakes its own controller.
        created => {
            created?;
            pass.publish(Event::normal("BackupStarted", format!("RedisBackup {name}: {why}"))).await;
        }
    }
    Ok(())
}
