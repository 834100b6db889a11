//! Plans `spec.restore`, and the last stage of a requested restore: which pods download which file, until the cluster has its first primary.

use std::{collections::BTreeSet, time::Duration};

use larder_api::{
    backup::{BackupStore, RestoreConfig},
    follow::DataOrigin,
};
use larder_protocol::{
    backup::{BackupFile, ShardScope, StoreOperation, TaskState},
    shards::Slots,
    wire::AgentReport,
};

use super::bootstrap::BootstrapState;
use crate::{
    agents::tasks::StoreCredentials,
    kubernetes::{Problems, Reason},
    rediscluster::snapshot::{ChildInputs, ReplicationGroup, Snapshot, Topology, restore_store},
    workload::PodState,
};

const FAILED: &str = "RestoreFailed";
/// An agent retries only when it is asked again, and no watch reports that the named RedisBackup has completed.
const REPEAT: Duration = Duration::from_secs(5);

pub fn plan(
    snapshot: &Snapshot,
    inputs: &ChildInputs,
    topology: &Topology,
    state: &mut BootstrapState,
    problems: &mut Problems,
) {
    let Some(restore) = &snapshot.pending_restore() else { return };
    let loaders = loaders(snapshot);
    let origin = |kept_volume| if kept_volume { DataOrigin::RestoreSkipped } else { DataOrigin::Restored };
    match topology {
        Topology::Unsharded(roles) if snapshot.record.epoch > 0 => {
            let primary = roles.primary().and(snapshot.holder_of(&snapshot.groups[0]));
            state.origin = primary.map(|(_, report)| origin(report.kept_volume));
            return;
        }
        Topology::Sharded(_) if snapshot.formed || loaders.iter().any(|it| it.report.kept_volume) => {
            state.origin = Some(origin(loaders.iter().any(|it| it.report.kept_volume)));
            return;
        }
        _ => {}
    }
    state.restoring = true;
    problems.requeue_after(REPEAT);
    let Some((store, credentials)) = problems.require(source(snapshot, restore, inputs)) else { return };
    state.progress = Some(Reason::new("Restoring", format!("the pods are loading {}", store.url)));

    let mut loaded = Vec::new();
    for Loader { pod, report, part } in &loaders {
        let task = credentials.task(StoreOperation::Restore, store, part.clone());
        match report.tasks.get(&task.id) {
            Some(TaskState::Failed(error)) => problems
                .failures
                .push(Reason::new(FAILED, format!("{} cannot restore {}: {error}", pod.name, store.url))),
            Some(TaskState::Done(file)) if report.node.is_some() => loaded.push((*pod, file.as_ref())),
            _ => {}
        }
        state.tasks.push((pod.uid.clone(), task));
    }
    let files = || loaded.iter().filter_map(|(pod, file)| Some((*pod, (*file)?)));
    let folders = BTreeSet::from_iter(files().map(|(_, file)| file.name.rsplit_once('/').map(|(folder, _)| folder)));
    // An agent forgets its download once its shard has a primary.
    let is_loaded = |group: &ReplicationGroup| {
        snapshot.record_of(group).ownership.is_some() || loaded.iter().any(|(pod, _)| pod.name == group.names().pod(0))
    };
    if folders.len() > 1 {
        let message =
            "the shards loaded different backups, since a newer one appeared meanwhile; name one backup's folder";
        problems.failures.push(Reason::new(FAILED, message));
    } else if snapshot.groups.iter().all(is_loaded) {
        let slots = |file: &BackupFile| file.shard.as_ref().map_or(Slots::all(), |share| share.slots.clone());
        state.restored_slots = Some(files().map(|(pod, file)| (pod.name.clone(), slots(file))).collect());
    }
}

/// A pod that downloads a file.
struct Loader<'a> {
    pod: &'a PodState,
    report: &'a AgentReport,
    part: Option<ShardScope>,
}

/// Without shards, every pod that is connected. With shards, the first pod of each, once all of those are connected.
fn loaders(snapshot: &Snapshot) -> Vec<Loader<'_>> {
    if !snapshot.sharded {
        return snapshot.reports().map(|(pod, report)| Loader { pod, report, part: None }).collect();
    }
    let firsts = snapshot.groups.iter().map(|group| {
        let pod = group.workload.pod(0)?;
        Some(Loader { pod, report: snapshot.report(pod)?, part: Some(ShardScope::Shard(group.index())) })
    });
    firsts.collect::<Option<_>>().unwrap_or_default()
}

fn source<'a>(
    snapshot: &'a Snapshot,
    restore: &'a RestoreConfig,
    inputs: &ChildInputs,
) -> Result<(&'a BackupStore, StoreCredentials), Reason> {
    let store = restore_store(restore, &snapshot.backups).ok_or_else(|| {
        let name = restore.backup_name.as_deref().unwrap_or_default();
        let fault = if snapshot.backups.to_restore.is_some() { "is not complete" } else { "does not exist" };
        Reason::new(FAILED, format!("RedisBackup {name}, named in spec.restore, {fault}"))
    })?;
    Ok((store, StoreCredentials::find(store, &inputs.secrets)?))
}
