//! Has every pod download the file, until the cluster has its first primary.

use std::time::Duration;

use larder_api::{
    backup::{RedisBackupStatus, Restore, Store},
    follow::Origin,
    status::Phase,
};
use larder_protocol::{
    transfer::{Progress, Verb},
    wire::Frame,
};
use serde::Deserialize;

use super::Intake;
use crate::{
    backup::store,
    reconcile::{Pass, Problem, Problems},
    redis::{Redis, observe::Observed},
    runtime::Kind,
};

const FAILED: &str = "RestoreFailed";
/// An agent tries again only when it is asked again, and no watch reports on a RedisBackup here.
const REPEAT: Duration = Duration::from_secs(5);

impl Redis {
    pub(super) async fn restore(
        &self,
        pass: &Pass,
        restore: &Restore,
        seen: &Observed,
        intake: &mut Intake,
        problems: &mut Problems,
    ) {
        let reports = || seen.workload.pods.iter().filter_map(|pod| Some((pod, seen.report(pod)?)));
        if seen.record.epoch > 0 {
            let primary = seen.primary().and_then(|primary| seen.report(primary));
            intake.origin = primary.map(|it| if it.kept_volume { Origin::RestoreSkipped } else { Origin::Restored });
            return;
        }
        intake.restoring = true;
        problems.look_again(REPEAT);
        let task = match store_of(pass, restore) {
            Ok(store) => problems.check(store::task(pass, Verb::Restore, &store).await),
            Err(fault) => Some(Err(fault)),
        };
        let Some(task) = task.and_then(|task| task.map_err(|fault| problems.found.push(fault)).ok()) else { return };
        intake.change = Some(Problem::new("Restoring", format!("the pods are loading {}", task.work.url)));
        for (pod, report) in reports() {
            if let Some(Progress::Failed(words)) = report.tasks.get(&task.id) {
                problems
                    .found
                    .push(Problem::new(FAILED, format!("{} cannot restore {}: {words}", pod.name, task.work.url)));
            }
            self.agents.send(&pass.owner.key, &pod.uid, Frame::Task(task.clone().into()));
        }
    }
}

fn store_of(pass: &Pass, restore: &Restore) -> Result<Store, Problem> {
    let name = restore.backup_name.as_deref().unwrap_or_default();
    restore.store.clone().map(Ok).unwrap_or_else(|| {
        let fault = |fault| Problem::new(FAILED, format!("RedisBackup {name}, named in spec.restore, {fault}"));
        let backup = pass.context.cache.get(Kind::RedisBackup, &pass.owner.key.sibling(name));
        let status = RedisBackupStatus::deserialize(&backup.ok_or(fault("does not exist"))?.value()["status"]);
        status.ok().filter(|it| it.phase == Some(Phase::Ready)).and_then(|it| it.store).ok_or(fault("is not complete"))
    })
}
