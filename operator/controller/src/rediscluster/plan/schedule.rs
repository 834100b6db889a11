//! Plans `spec.backup.schedule`: when a backup starts, and which old ones are deleted.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    backup::{BackupConfig, ScheduleStatus},
    history::DataLoss,
    schedule::Schedule,
    status::Phase,
};

use super::retention::{Disposal, disposals};
use crate::{
    kubernetes::{Problems, Reason},
    rediscluster::snapshot::{BackupState, Snapshot},
};

pub const BACKUP_FAILING: &str = "BackupFailing";
/// A backup wakes its cluster when it ends, but not when it is unable to begin.
const POLL: Duration = Duration::from_secs(15);

pub struct SchedulePlan {
    /// The name of the RedisBackup to create.
    pub start: Option<String>,
    pub expired: Vec<(BackupState, Disposal)>,
    status: ScheduleStatus,
    /// The next time on the schedule, once that backup has been created.
    following: Timestamp,
}

impl SchedulePlan {
    pub fn status(&self, started: bool) -> ScheduleStatus {
        let next = if started { self.following.to_string() } else { self.status.next.clone() };
        ScheduleStatus { next, ..self.status.clone() }
    }
}

/// Any number of missed times make one backup, and no backup starts while another is running.
pub fn plan(
    snapshot: &Snapshot,
    backup: &BackupConfig,
    loss: Option<&DataLoss>,
    now: Timestamp,
    problems: &mut Problems,
) -> Option<SchedulePlan> {
    let (text, previous, made) =
        (backup.schedule.as_ref()?, snapshot.previous.backup.as_ref(), &snapshot.backups.scheduled);
    let schedule = text.parse::<Schedule>().ok()?;
    let unchanged = previous.filter(|previous| previous.schedule == *text);
    let next = unchanged.and_then(|it| it.next.parse().ok()).or(schedule.after(now))?;
    // A backup that is overdue stays overdue when the schedule is changed.
    let overdue = previous.and_then(|it| it.due.parse::<Timestamp>().ok()).filter(|due| *due <= now).unwrap_or(next);
    let newest = made.iter().find(|it| it.status.phase == Some(Phase::Ready));
    let due = newest.filter(|it| it.created >= overdue).map_or(Some(overdue), |it| schedule.after(it.created))?;

    let is_busy = made.iter().any(|it| !it.status.phase.is_some_and(Phase::ends_a_backup));
    let start =
        (next <= now && !is_busy).then(|| format!("{}-{}", snapshot.resource.name(), next.strftime("%Y%m%d-%H%M%S")));
    let following = schedule.after(now).unwrap_or(next);
    if next <= now || is_busy {
        problems.requeue_after(POLL);
    }
    let until_next = now.duration_until(if start.is_some() { following } else { next });
    until_next.try_into().into_iter().for_each(|delay| problems.requeue_after(delay));
    problems.warning = problems.warning.take().or_else(|| latest_failure(made));

    // Backups of a cache that has lost its data must not push out the ones that still have it.
    let lost_at = loss.filter(|loss| !loss.acknowledged).and_then(|loss| loss.time.parse::<Timestamp>().ok());
    let expirable = || made.iter().filter(|it| Some(it.created) > lost_at);
    let all = expirable().cloned().zip(disposals(expirable().map(|it| it.status.phase), backup.keep as usize));
    let newest = newest.map(|it| it.name.clone());
    Some(SchedulePlan {
        start,
        expired: all.filter(|(_, disposal)| *disposal != Disposal::Keep).collect(),
        status: ScheduleStatus { schedule: text.clone(), next: next.to_string(), due: due.to_string(), newest },
        following,
    })
}

/// Goes by the newest backup that is not running.
fn latest_failure(made: &[BackupState]) -> Option<Reason> {
    let backup =
        made.iter().find(|it| matches!(it.status.phase, Some(Phase::Pending | Phase::Ready | Phase::Failed)))?;
    let ready = backup.ready_condition().filter(|ready| !ready.is_true())?;
    Some(Reason::new(BACKUP_FAILING, format!("RedisBackup {}: {}", backup.name, ready.message)))
}
