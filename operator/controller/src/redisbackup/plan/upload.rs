//! Follows a backup that has begun, and repeats each task until its agent reports on it.

use std::time::Duration;

use larder_api::{
    backup::{BackupShard, BackupStore},
    status::Phase,
};
use larder_protocol::backup::{BackupFile, FileShard, SHARD_FILE_PREFIX, ShardScope, StoreOperation, TaskState};

use super::progress::{Plan, Progress, REPEAT};
use crate::{
    agents::{Connection, tasks::task_id},
    kubernetes::Reason,
    redisbackup::{snapshot::Snapshot, sources::BackupSources},
};

/// Returns `None` if the pod has gone. Another then starts over in a new folder, since the first may still be writing.
pub fn of_one_pod(
    snapshot: &Snapshot,
    sources: &BackupSources,
    store: &BackupStore,
    plan: &mut Plan,
) -> Option<Progress> {
    let uid = snapshot.previous.pod_uid.as_ref()?;
    let state = sources.progress(uid, &task_id(StoreOperation::BackUp, store, None));
    if let Some(TaskState::Done(Some(file))) = state {
        (plan.record.bytes, plan.record.sha256) = (Some(file.bytes as i64), Some(file.sha256.clone()));
        return Some(Progress::new(Phase::Ready, "Complete", format!("{} bytes are in {}", file.bytes, store.url)));
    }
    let pod = sources.staying(uid)?;
    let uploading = Progress::uploading(&pod.name, &store.url);
    Some(match state {
        Some(TaskState::Failed(error)) => failed(format!("{}: {error}", pod.name)),
        Some(_) => uploading,
        None => match send(snapshot, store, uid, None, plan) {
            Err(reason) => Progress { phase: Phase::Pending, reason },
            Ok(()) if pod.connection == Some(Connection::Down) => {
                Progress::new(Phase::Running, "PodUnreachable", format!("{} cannot be reached", pod.name))
            }
            Ok(()) => uploading,
        },
    })
}

/// All shards upload a file at once. Then the first writes the manifest, which makes the backup complete.
pub fn of_shards(snapshot: &Snapshot, sources: &BackupSources, store: &BackupStore, plan: &mut Plan) -> Progress {
    let (uploading, mut files) = (Progress::uploading("each shard", &store.url), Vec::new());
    plan.requeue_after = Some(REPEAT);
    for (place, shard) in snapshot.previous.shards.iter().enumerate() {
        let part = Some(ShardScope::File(file_name(shard)));
        match sources.progress(&shard.pod_uid, &task_id(StoreOperation::BackUp, store, part.clone())) {
            Some(TaskState::Done(Some(file))) => files.push((file.clone(), &shard.slots)),
            _ if sources.staying(&shard.pod_uid).is_none() => {
                if let Some(pod) = sources.best_of(shard.index as u32) {
                    plan.record.shards[place] =
                        BackupShard { pod: pod.name.clone(), pod_uid: pod.uid.clone(), ..shard.clone() };
                    plan.requeue_after = Some(Duration::ZERO);
                }
            }
            Some(TaskState::Failed(error)) => return failed(format!("{}: {error}", shard.pod)),
            Some(_) => {}
            None => {
                if let Err(reason) = send(snapshot, store, &shard.pod_uid, part, plan) {
                    return Progress { phase: Phase::Running, reason };
                }
            }
        }
    }
    let owners = sources.slots.as_ref().and_then(|layout| layout.owners.as_ref());
    let Some(owners) = owners.filter(|_| files.len() == snapshot.previous.shards.len()) else { return uploading };
    // A resharding waits for a running backup, but the two may have begun in the same instant.
    if !owners.values().eq(files.iter().map(|(_, slots)| *slots)) {
        return failed("slots were moved during the backup".into());
    }
    let (of, bytes) = (files.len() as u32, files.iter().map(|(file, _)| file.bytes).sum::<u64>());
    let spread = spread_seconds(files.iter().map(|(file, _)| file));
    let with_share = |(index, (file, slots)): (u32, (BackupFile, &String))| BackupFile {
        shard: Some(FileShard { index, of, slots: slots.parse().unwrap_or_default() }),
        ..file
    };
    let (first, manifest) =
        (&snapshot.previous.shards[0], Some(ShardScope::Manifest((0..).zip(files).map(with_share).collect())));
    match sources.progress(&first.pod_uid, &task_id(StoreOperation::BackUp, store, manifest.clone())) {
        Some(TaskState::Done(_)) => {
            (plan.record.bytes, plan.record.spread_seconds) = (Some(bytes as i64), spread);
            let apart = spread.map_or(String::new(), |seconds| format!(", taken less than {seconds} s apart,"));
            Progress::new(Phase::Ready, "Complete", format!("{bytes} bytes of {of} shards{apart} are in {}", store.url))
        }
        Some(TaskState::Failed(error)) => failed(format!("{}: {error}", first.pod)),
        Some(TaskState::Running) => uploading,
        None => send(snapshot, store, &first.pod_uid, manifest, plan)
            .map_or_else(|reason| Progress { phase: Phase::Running, reason }, |()| uploading),
    }
}

/// The times are whole seconds, so they can be up to one more apart than they show.
fn spread_seconds<'a>(files: impl Iterator<Item = &'a BackupFile>) -> Option<i64> {
    let times = files.map(|file| file.taken_at).collect::<Option<Vec<_>>>()?;
    Some((times.iter().max()? - times.iter().min()? + 1) as i64)
}

/// It includes the pod's UID, since a pod that was replaced may still be writing its own file.
fn file_name(shard: &BackupShard) -> String {
    format!("{SHARD_FILE_PREFIX}{}-{}.rdb", shard.index, shard.pod_uid.split('-').next().unwrap_or_default())
}

fn send(
    snapshot: &Snapshot,
    store: &BackupStore,
    uid: &str,
    part: Option<ShardScope>,
    plan: &mut Plan,
) -> Result<(), Reason> {
    plan.requeue_after.get_or_insert(REPEAT);
    let task = plan.credentials(snapshot, store)?.task(StoreOperation::BackUp, store, part);
    plan.tasks.push((uid.into(), task));
    Ok(())
}

fn failed(cause: String) -> Progress {
    Progress::new(Phase::Failed, "BackupFailed", cause)
}
