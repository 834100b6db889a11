//! The RedisBackup controller. Status names the folder and the pod before that pod is asked, so a restart of either
//! side only repeats the question.

mod removal;
mod shards;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    backup::{FILES_FINALIZER, RedisBackupSpec, RedisBackupStatus, Store},
    redis::Retention,
    status::{Condition, Phase},
};
use larder_protocol::transfer::{Progress, Verb};
use serde::Deserialize;

use crate::{
    reconcile::{Judgement, Pass, Problem},
    redis::{Crew, Redis},
    runtime::{Outcome, Result},
    store,
};

/// A task is sent this often, until the agent's report has it.
const REPEAT: Duration = Duration::from_secs(2);

/// A phase, and its cause.
type Standing = (Phase, Problem);

struct Backup<'a> {
    pass: &'a Pass,
    cluster: &'a str,
    /// Absent if there is no such cluster.
    crew: Option<Crew<'a>>,
    status: RedisBackupStatus,
    again: Option<Duration>,
}

pub async fn reconcile(redis: &Redis, pass: Option<Pass>) -> Outcome {
    let Some(mut pass) = pass else { return Ok(None) };
    let Ok(spec) = RedisBackupSpec::deserialize(pass.stored_spec()) else { return Ok(None) };
    let (context, key) = (pass.context.clone(), pass.owner.key.clone());
    let wants_removal = spec.when_deleted == Retention::Delete;
    if !wants_removal || !pass.deleting {
        pass.set_finalizer(FILES_FINALIZER, wants_removal).await?;
    }
    let status: RedisBackupStatus = pass.full_status();
    let has_ended = status.phase.is_some_and(Phase::ends_a_backup);
    let is_at_work = if pass.deleting { pass.has_finalizer(FILES_FINALIZER) } else { !has_ended };
    context.waiters.set(pass.owner.kind, &key, is_at_work.then(|| spec.cluster_name.clone()));
    if !is_at_work {
        context.readers.set(pass.owner.kind, &key, []);
        return Ok(None);
    }

    let cluster = key.sibling(&spec.cluster_name);
    let crew = redis.crew(&context, &cluster);
    let mut backup = Backup { pass: &pass, cluster: &spec.cluster_name, crew, status, again: None };
    let store = backup.status.store.as_ref().or(backup.crew.as_ref().and_then(Crew::store));
    context.readers.set(pass.owner.kind, &key, store.and_then(|store| store.secret_name.clone()));
    let standing = if pass.deleting { backup.remove().await? } else { Some(backup.make().await?) };
    let again = backup.again;
    match standing {
        Some(standing) => {
            let has_ended = standing.0.ends_a_backup();
            backup.report(standing).await?;
            if has_ended {
                redis.wake(cluster, format!("RedisBackup {} has ended", key.name));
            }
            Ok(again)
        }
        None => Ok(pass.set_finalizer(FILES_FINALIZER, false).await.map(|()| None)?),
    }
}

impl Backup<'_> {
    async fn make(&mut self) -> Result<Standing> {
        let pending = |reason, message: String| Ok((Phase::Pending, Problem::new(reason, message)));
        let (cluster, name) = (self.cluster, self.status.pod.clone().unwrap_or_default());
        let Some(crew) = &self.crew.take() else {
            let cause = Problem::new("ClusterNotFound", format!("RedisCluster {cluster} does not exist"));
            return Ok((if self.status.store.is_some() { Phase::Failed } else { Phase::Pending }, cause));
        };
        if let Some(store) = self.status.store.clone().filter(|_| !self.status.shards.is_empty()) {
            return self.continue_with_shards(crew, &store).await;
        }
        let running = |pod: &str, store: &Store| {
            (Phase::Running, Problem::new("Uploading", format!("{pod} is writing {}", store.url)))
        };
        if let Some((uid, store)) = self.status.pod_uid.as_ref().zip(self.status.store.as_ref()) {
            match crew.progress(uid, &store::task_id(Verb::BackUp, store, None)) {
                Some(Progress::Done(Some(file))) => {
                    let done = Problem::new("Complete", format!("{} bytes are in {}", file.bytes, store.url));
                    (self.status.bytes, self.status.sha256) = (Some(file.bytes as i64), Some(file.sha256.clone()));
                    return Ok((Phase::Ready, done));
                }
                // Another pod starts anew, in another folder: this one may yet write to its own.
                _ if !crew.has(uid) => {}
                Some(Progress::Failed(words)) => {
                    return Ok((Phase::Failed, Problem::new("BackupFailed", format!("{name}: {words}"))));
                }
                Some(_) => return Ok(running(&name, store)),
                None => {
                    self.again = Some(REPEAT);
                    return Ok(match store::task(self.pass, Verb::BackUp, store, None).await? {
                        Ok(task) if crew.assign(uid, task.clone()) => running(&name, store),
                        Ok(_) => (Phase::Running, Problem::new("PodUnreachable", format!("{name} cannot be reached"))),
                        Err(fault) => (Phase::Pending, fault),
                    });
                }
            }
        }
        let Some(base) = crew.store() else {
            return pending("NoStore", format!("RedisCluster {cluster} has no spec.backup"));
        };
        if let Err(fault) = store::task(self.pass, Verb::BackUp, base, None).await? {
            return Ok((Phase::Pending, fault));
        }
        let source = if crew.is_sharded() {
            match shards::choose(crew) {
                Ok(shards) => self.status.shards = shards,
                Err(cause) => return Ok((Phase::Pending, cause)),
            }
            "each shard"
        } else {
            let Some(pod) = crew.best_to_back_up() else {
                return pending("NoPod", format!("no pod of RedisCluster {cluster} is in sync"));
            };
            (self.status.pod, self.status.pod_uid) = (Some(pod.name.clone()), Some(pod.uid.clone()));
            &pod.name
        };
        let (owner, time) = (&self.pass.owner, Timestamp::now().strftime("%Y%m%dT%H%M%S%3fZ"));
        let url = format!(
            "{}/{}/{cluster}/{time}-{}",
            base.url.trim_end_matches('/'),
            owner.key.namespace,
            owner.short_uid()
        );
        self.again = Some(Duration::ZERO);
        Ok(running(source, self.status.store.insert(Store { url, ..base.clone() })))
    }

    async fn report(self, (phase, cause): Standing) -> Result<()> {
        let is_usual = ["Uploading", "Complete", "Resharding", removal::REMOVING].contains(&cause.reason);
        let degraded = if is_usual { Problem::new("AsExpected", "nothing needs attention") } else { cause.clone() };
        let judgements =
            [(Condition::READY, phase == Phase::Ready, &cause), (Condition::DEGRADED, !is_usual, &degraded)];
        let common =
            self.pass.judged(phase, judgements.map(|(name, holds, cause)| Judgement::new(name, holds, cause)).into());
        let (observed_generation, conditions) = (common.observed_generation, common.conditions.clone());
        let status = RedisBackupStatus { phase: Some(phase), observed_generation, conditions, ..self.status };
        self.pass.write_status(&status, &common, Vec::new()).await
    }
}
