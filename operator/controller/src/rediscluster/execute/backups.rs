//! Creates and deletes the RedisBackups that a cluster makes of itself: on a schedule, before its deletion, and before a
//! restore.

use kube::api::ObjectMeta;
use larder_api::{
    backup::{DeletionPolicy, FILES_FINALIZER, RedisBackup, RedisBackupSpec, SCHEDULED_LABEL},
    names::NAME_LABEL,
};

use super::results::Results;
use crate::{
    kubernetes::{Event, Owner, Reason, Writer, finalizers_with},
    rediscluster::{
        plan::{BACKUP_FAILING, Disposal, LastBackup, SchedulePlan, last_backup_failing},
        snapshot::BackupState,
    },
    runtime::{Kind, Propagation, Result},
};

/// Returns the reason if the API server refuses to create the backup, as it does in a namespace that is being deleted.
pub async fn last_backup(writer: &Writer<'_>, owner: &Owner, action: &LastBackup) -> Result<Option<Reason>> {
    match action {
        LastBackup::Create(name) => match create(writer, owner, name, false, "the cluster is being deleted").await {
            Err(error) if error.is_rejection() => Ok(Some(last_backup_failing(name, &error.to_string()))),
            other => other.map(|()| None),
        },
        LastBackup::Retry(failed) => delete(writer, failed, "it has failed, and is made again").await.map(|()| None),
    }
}

pub async fn keep_schedule(writer: &Writer<'_>, owner: &Owner, plan: &SchedulePlan, results: &mut Results) {
    if let Some(name) = &plan.start {
        let created = create(writer, owner, name, true, "it is on the schedule").await;
        results.started_scheduled_backup = results.problems.check_or_warn(BACKUP_FAILING, created).is_some();
    }
    for (backup, disposal) in &plan.expired {
        results.problems.check_or_warn(BACKUP_FAILING, expire(writer, backup, *disposal).await);
    }
}

/// The backup gets no owner, so that it outlives the cluster.
pub async fn create(writer: &Writer<'_>, owner: &Owner, name: &str, is_scheduled: bool, why: &str) -> Result<()> {
    let mut backup = RedisBackup::new(
        name,
        RedisBackupSpec { cluster_name: owner.key.name.clone(), when_deleted: DeletionPolicy::Retain },
    );
    let labels = backup.metadata.labels.insert([(NAME_LABEL.into(), owner.key.name.clone())].into());
    labels.extend(is_scheduled.then(|| (SCHEDULED_LABEL.into(), owner.uid.clone())));
    backup.metadata = owner.with_common(backup.metadata);
    // The response is not stored: the watch must deliver it as news, which wakes the RedisBackup controller.
    match writer.api(why).create(Kind::RedisBackup, &writer.key(name), &backup).await {
        Err(error) if error.code() == Some(409) => {}
        created => {
            created?;
            writer.publish(Event::normal("BackupStarted", format!("RedisBackup {name}: {why}"))).await;
        }
    }
    Ok(())
}

async fn expire(writer: &Writer<'_>, backup: &BackupState, disposal: Disposal) -> Result<()> {
    const WHY: &str = "newer backups take its place";
    let (key, api) = (writer.key(&backup.name), writer.api(WHY));
    // It is read afresh, since a user may just have removed the label in order to keep it.
    let Some(RedisBackup { metadata, spec, .. }) = api.get(&key).await? else { return Ok(()) };
    let is_scheduled = metadata.labels.is_some_and(|all| all.get(SCHEDULED_LABEL) == Some(&writer.owner().uid));
    if !is_scheduled || metadata.deletion_timestamp.is_some() {
        return Ok(());
    }
    if disposal == Disposal::DeleteWithFiles {
        let finalizers = Some(finalizers_with(&metadata.finalizers.unwrap_or_default(), FILES_FINALIZER, true));
        let patch = RedisBackup {
            metadata: ObjectMeta { resource_version: metadata.resource_version, finalizers, ..ObjectMeta::default() },
            spec: RedisBackupSpec { when_deleted: DeletionPolicy::Delete, ..spec },
            status: None,
        };
        api.patch(Kind::RedisBackup, &key, &patch).await?;
    }
    delete(writer, backup, WHY).await
}

async fn delete(writer: &Writer<'_>, backup: &BackupState, why: &str) -> Result<()> {
    writer
        .api(why)
        .delete(Kind::RedisBackup, &writer.key(&backup.name), &backup.uid, Propagation::Cascade)
        .await
        .map(drop)
}
