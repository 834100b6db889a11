//! Has every pod download the file, until the cluster has its first primary.

use std::{collections::BTreeSet, time::Duration};

use larder_api::{
    backup::{RedisBackupStatus, Restore, Store},
    follow::Origin,
    status::Phase,
};
use larder_protocol::{
    shards::Slots,
    transfer::{File, Part, Progress, Task, Verb},
    wire::{Frame, Report},
};
use serde::Deserialize;

use super::Intake;
use crate::{
    reconcile::{Pass, Problem, Problems},
    redis::{Redis, observe::Observed},
    runtime::Kind,
    store,
    workload::Pod,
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
        let Some(task) = prepare(pass, restore, intake, problems).await else { return };
        reports().for_each(|(pod, report)| self.assign(pass, pod, report, task.clone(), problems));
    }

    /// The first pod of each shard loads that shard's file.
    pub(super) async fn restore_shards(
        &self,
        pass: &Pass,
        restore: &Restore,
        seen: &Observed,
        intake: &mut Intake,
        problems: &mut Problems,
    ) {
        let firsts =
            seen.shards.iter().map(|(index, shard)| Some((*index, shard.pod(0)?, seen.report(shard.pod(0)?)?)));
        let firsts: Option<Vec<_>> = firsts.collect();
        let has_volumes = firsts.iter().flatten().any(|(_, _, report)| report.kept_volume);
        if seen.formed || has_volumes {
            intake.origin = Some(if has_volumes { Origin::RestoreSkipped } else { Origin::Restored });
            return;
        }
        let Some((task, firsts)) = prepare(pass, restore, intake, problems).await.zip(firsts) else { return };
        let mut loaded = Vec::new();
        for (index, pod, report) in &firsts {
            let task = store::with_part(task.clone(), Part::Shard(*index));
            if let (Some(Progress::Done(file)), Some(_)) = (report.tasks.get(&task.id), &report.node) {
                loaded.push(file.as_ref().map(|file| (pod.name.clone(), file)));
            }
            self.assign(pass, pod, report, task, problems);
        }
        let files = || loaded.iter().flatten();
        let folders =
            BTreeSet::from_iter(files().map(|(_, file)| file.name.rsplit_once('/').map(|(folder, _)| folder)));
        if folders.len() > 1 {
            problems.found.push(Problem::new(FAILED, "a newer backup has come meanwhile; name one backup's folder"));
        } else if loaded.len() == firsts.len() {
            let slots = |file: &File| file.shard.as_ref().map_or(Slots::all(), |share| share.slots.clone());
            intake.shares = Some(files().map(|(pod, file)| (pod.clone(), slots(file))).collect());
        }
    }

    fn assign(&self, pass: &Pass, pod: &Pod, report: &Report, task: Task, problems: &mut Problems) {
        if let Some(Progress::Failed(words)) = report.tasks.get(&task.id) {
            problems
                .found
                .push(Problem::new(FAILED, format!("{} cannot restore {}: {words}", pod.name, task.work.url)));
        }
        self.agents.send(&pass.owner.key, &pod.uid, Frame::Task(task.into()));
    }
}

async fn prepare(pass: &Pass, restore: &Restore, intake: &mut Intake, problems: &mut Problems) -> Option<Task> {
    intake.restoring = true;
    problems.look_again(REPEAT);
    let task = match store_of(pass, restore) {
        Ok(store) => problems.check(store::task(pass, Verb::Restore, &store, None).await)?,
        Err(fault) => Err(fault),
    };
    let task = task.map_err(|fault| problems.found.push(fault)).ok()?;
    intake.change = Some(Problem::new("Restoring", format!("the pods are loading {}", task.work.url)));
    Some(task)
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
