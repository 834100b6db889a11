//! Picks the folder and the pods for a backup. The next reconcile finds them in status, and sends the tasks.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use larder_api::backup::{BackupShard, BackupStore};

use super::progress::{Plan, Progress};
use crate::{
    kubernetes::Reason,
    redisbackup::{
        snapshot::Snapshot,
        sources::{BackupSources, SlotLayout},
    },
};

/// The error is why the backup cannot begin yet.
pub fn plan(snapshot: &Snapshot, sources: &BackupSources, now: Timestamp, plan: &mut Plan) -> Result<Progress, Reason> {
    let (cluster, owner) = (&snapshot.spec.cluster_name, &snapshot.resource.owner);
    let base =
        sources.store.as_ref().ok_or(Reason::new("NoStore", format!("RedisCluster {cluster} has no spec.backup")))?;
    plan.credentials(snapshot, base)?;
    let who = match &sources.slots {
        Some(layout) => {
            plan.record.shards = pick_shards(sources, layout)?;
            "each shard"
        }
        None => {
            let pod = sources
                .best_of(0)
                .ok_or(Reason::new("NoPod", format!("no pod of RedisCluster {cluster} is in sync")))?;
            (plan.record.pod, plan.record.pod_uid) = (Some(pod.name.clone()), Some(pod.uid.clone()));
            &pod.name
        }
    };
    let (root, time) = (base.url.trim_end_matches('/'), now.strftime("%Y%m%dT%H%M%S%3fZ"));
    let url = format!("{root}/{}/{cluster}/{time}-{}", owner.key.namespace, owner.short_uid());
    plan.requeue_after = Some(Duration::ZERO);
    Ok(Progress::uploading(who, &plan.record.store.insert(BackupStore { url, ..base.clone() }).url))
}

fn pick_shards(sources: &BackupSources, layout: &SlotLayout) -> Result<Vec<BackupShard>, Reason> {
    if layout.resharding {
        return Err(Reason::new("Resharding", "the backup begins when the resharding has ended"));
    }
    let pick = |(index, slots): (&u32, &String)| {
        let pod = sources.best_of(*index)?;
        Some(BackupShard {
            index: *index as i32,
            slots: slots.clone(),
            pod: pod.name.clone(),
            pod_uid: pod.uid.clone(),
        })
    };
    let shards = layout.owners.as_ref().and_then(|owners| owners.iter().map(pick).collect());
    shards.ok_or(Reason::new("NoPod", "not every shard has a pod that is in sync"))
}
