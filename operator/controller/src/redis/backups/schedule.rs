//! Starts a backup at each time on the schedule, and removes the old ones.

use std::{cmp::Reverse, time::Duration};

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    backup::{Backup, FILES_FINALIZER, SCHEDULED_LABEL, ScheduleStatus},
    names::NAME_LABEL,
    schedule::Schedule,
    status::Phase,
};
use serde_json::json;

use super::{
    Made, create,
    retention::{Fate, fates},
};
use crate::{
    reconcile::{Pass, Problem, Problems, finalizer_patch},
    runtime::{Deletion, Kind, Result},
};

const FAILING: &str = "BackupFailing";
/// A backup wakes its cluster when it ends, but not when it cannot begin.
const LOOK_AGAIN: Duration = Duration::from_secs(15);

/// Gives where the schedule now stands. Times that were missed make one backup, and none starts beside another.
pub async fn keep_schedule(
    pass: &Pass,
    backup: &Backup,
    before: Option<&ScheduleStatus>,
    problems: &mut Problems,
) -> Option<ScheduleStatus> {
    let (text, now, made) = (backup.schedule.as_ref()?, Timestamp::now(), scheduled(pass));
    let schedule = text.parse::<Schedule>().ok()?;
    let stored = before.filter(|before| before.schedule == *text);
    let mut next = stored.and_then(|it| it.next.parse().ok()).or(schedule.after(now))?;
    // A new schedule does not forgive what the old one owed.
    let owed = before.and_then(|it| it.due.parse::<Timestamp>().ok()).filter(|due| *due <= now).unwrap_or(next);
    let newest = made.iter().find(|it| it.status.phase == Some(Phase::Ready));
    let due = newest.filter(|it| it.created >= owed).map_or(Some(owed), |it| schedule.after(it.created))?;

    let is_busy = made.iter().any(|it| !it.status.phase.is_some_and(Phase::ends_a_backup));
    if next <= now || is_busy {
        problems.look_again(LOOK_AGAIN);
    }
    if next <= now && !is_busy {
        let name = format!("{}-{}", pass.owner.key.name, next.strftime("%Y%m%d-%H%M%S"));
        let labels = json!({NAME_LABEL: pass.owner.key.name, SCHEDULED_LABEL: pass.owner.uid});
        let created = create(pass, &name, labels, "it is on the schedule").await;
        next = created.as_ref().ok().and(schedule.after(now)).unwrap_or(next);
        problems.advise(FAILING, created);
    }
    now.duration_until(next).try_into().into_iter().for_each(|time| problems.look_again(time));

    for (old, fate) in made.iter().zip(fates(made.iter().map(|it| it.status.phase), backup.keep as usize)) {
        if fate != Fate::Stays {
            problems.advise(FAILING, retire(pass, old, fate).await);
        }
    }
    let last_word =
        made.iter().find(|it| matches!(it.status.phase, Some(Phase::Pending | Phase::Ready | Phase::Failed)));
    if let Some((backup, ready)) = last_word.and_then(|it| Some((it, it.ready().filter(|ready| !ready.is_true())?))) {
        problems.advice.get_or_insert(Problem::new(FAILING, format!("RedisBackup {}: {}", backup.name, ready.message)));
    }
    let newest = newest.map(|it| it.name.clone());
    Some(ScheduleStatus { schedule: text.clone(), next: next.to_string(), due: due.to_string(), newest })
}

/// The newest first. By UID, so that a new, empty cluster of the same name never pushes out the old one's.
fn scheduled(pass: &Pass) -> Vec<Made> {
    let key = &pass.owner.key;
    let named = pass.context.cache.with_prefix(Kind::RedisBackup, &key.sibling(format!("{}-", key.name)));
    let values = named.iter().filter(|object| !object.deleting).map(|object| (object, object.value()));
    let own = values.filter(|(_, value)| value["metadata"]["labels"][SCHEDULED_LABEL] == pass.owner.uid);
    let mut made: Vec<_> = own.map(|(object, value)| Made::new(object, &value)).collect();
    made.sort_by_key(|it| Reverse((it.created, it.name.clone())));
    made
}

async fn retire(pass: &Pass, old: &Made, fate: Fate) -> Result<()> {
    let (key, api) = (pass.owner.key.sibling(&old.name), pass.context.api.because("newer backups take its place"));
    let Some(live) = api.get(Kind::RedisBackup, &key).await? else { return Ok(()) };
    // A user may just have taken the label off, to keep it.
    let metadata = &live["metadata"];
    if metadata["labels"][SCHEDULED_LABEL] != pass.owner.uid || metadata["deletionTimestamp"].is_string() {
        return Ok(());
    }
    if fate == Fate::GoesWithFiles {
        let mut patch = finalizer_patch(metadata, FILES_FINALIZER, true);
        patch["spec"] = json!({"whenDeleted": "Delete"});
        api.merge(Kind::RedisBackup, &key, &patch).await?;
    }
    api.delete(Kind::RedisBackup, &key, &old.uid, Deletion::WithDependents).await.map(drop)
}
