//! Plans `spec.backup.schedule`: when a backup starts, and which old ones are deleted.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    backup::{BackupConfig, ScheduleStatus},
    history::DataLoss,
    schedule::{Schedule, time_zone},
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
/// The wait after the first, the second and each further failure in a row.
const RETRY_SECONDS: [u64; 3] = [30, 300, 3600];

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
    let schedule = Schedule::new(text, time_zone(backup.time_zone.as_deref())?).ok()?;
    let unchanged = previous.filter(|previous| previous.schedule == *text && previous.time_zone == backup.time_zone);
    let next = unchanged.and_then(|it| it.next.parse().ok()).or(schedule.after(now))?;
    // A backup that is overdue stays overdue when the schedule is changed.
    let overdue = previous.and_then(|it| it.due.parse::<Timestamp>().ok()).filter(|due| *due <= now).unwrap_or(next);
    let newest = made.iter().find(|it| it.status.phase == Some(Phase::Ready));
    let due = newest.filter(|it| it.created >= overdue).map_or(Some(overdue), |it| schedule.after(it.created))?;

    let is_busy = made.iter().any(|it| !it.status.phase.is_some_and(Phase::ends_a_backup));
    // A failure from before the last scheduled time has a successor, even if the store does not show it yet.
    let retry = retry_time(made).filter(|_| next > now && schedule.after(made[0].created) >= Some(next));
    let time = retry.map_or(next, |retry| retry.min(next));
    let start =
        (time <= now && !is_busy).then(|| format!("{}-{}", snapshot.resource.name(), time.strftime("%Y%m%d-%H%M%S")));
    let following = schedule.after(now).unwrap_or(next);
    if time <= now || is_busy {
        problems.requeue_after(POLL);
    }
    let until_next = now.duration_until(if start.is_some() { following } else { time });
    until_next.try_into().into_iter().for_each(|delay| problems.requeue_after(delay));
    problems.warning = problems.warning.take().or_else(|| latest_failure(made));

    // Backups of a cache that has lost its data must not push out the ones that still have it.
    let lost_at = loss.filter(|loss| !loss.acknowledged).and_then(|loss| loss.time.parse::<Timestamp>().ok());
    // Nor may one expire while it is being restored.
    let expirable = || made.iter().filter(|it| Some(it.created) > lost_at && snapshot.restore_request().is_none());
    let all = expirable().cloned().zip(disposals(expirable().map(|it| it.status.phase), backup.keep as usize));
    let newest = newest.map(|it| it.name.clone());
    Some(SchedulePlan {
        start,
        expired: all.filter(|(_, disposal)| *disposal != Disposal::Keep).collect(),
        status: ScheduleStatus {
            schedule: text.clone(),
            time_zone: backup.time_zone.clone(),
            next: next.to_string(),
            due: due.to_string(),
            newest,
        },
        following,
    })
}

/// When to try again, if the newest backup has failed.
fn retry_time(made: &[BackupState]) -> Option<Timestamp> {
    let failures = made.iter().take_while(|it| it.status.phase == Some(Phase::Failed)).count();
    let seconds = RETRY_SECONDS[..failures.min(RETRY_SECONDS.len())].last()?;
    let changes = made[0].status.conditions.iter().filter_map(|it| it.last_transition_time.parse().ok());
    changes.fold(made[0].created, Timestamp::max).checked_add(Duration::from_secs(*seconds)).ok()
}

/// Goes by the newest backup that is not running.
fn latest_failure(made: &[BackupState]) -> Option<Reason> {
    let backup =
        made.iter().find(|it| matches!(it.status.phase, Some(Phase::Pending | Phase::Ready | Phase::Failed)))?;
    let ready = backup.ready_condition().filter(|ready| !ready.is_true())?;
    Some(Reason::new(BACKUP_FAILING, format!("RedisBackup {}: {}", backup.name, ready.message)))
}
