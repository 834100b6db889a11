//! The backup of a sharded cluster: a file from each shard, all at once, and then the manifest.

use std::time::Duration;

use larder_api::{
    backup::{BackupShard, Store},
    status::Phase,
};
use larder_protocol::transfer::{File, Part, Progress, SHARD_FILE_PREFIX, Share, Verb};

use super::{Backup, REPEAT, Standing, store};
use crate::{reconcile::Problem, redis::Crew, runtime::Result};

/// A pod that was replaced may yet write, so its successor's file has another name.
fn file_name(shard: &BackupShard) -> String {
    format!("{SHARD_FILE_PREFIX}{}-{}.rdb", shard.index, shard.pod_uid.split('-').next().unwrap_or_default())
}

impl Backup<'_> {
    pub(super) async fn continue_with_shards(&mut self, crew: &Crew<'_>, store: &Store) -> Result<Standing> {
        let running = (Phase::Running, Problem::new("Uploading", format!("each shard is writing {}", store.url)));
        let mut files = Vec::new();
        self.again = Some(REPEAT);
        for shard in &mut self.status.shards {
            let part = Some(Part::File(file_name(shard)));
            match crew.progress(&shard.pod_uid, &store::task_id(Verb::BackUp, store, part.clone())) {
                Some(Progress::Done(Some(file))) => files.push((file.clone(), shard.slots.clone())),
                _ if !crew.has(&shard.pod_uid) => {
                    if let Some(pod) = crew.best_of_shard(shard.index as u32) {
                        (shard.pod, shard.pod_uid, self.again) =
                            (pod.name.clone(), pod.uid.clone(), Some(Duration::ZERO));
                    }
                }
                Some(Progress::Failed(words)) => return Ok(failed(format!("{}: {words}", shard.pod))),
                Some(_) => {}
                None => match store::task(self.pass, Verb::BackUp, store, part).await? {
                    Ok(task) => drop(crew.assign(&shard.pod_uid, task)),
                    Err(fault) => return Ok((Phase::Running, fault)),
                },
            }
        }
        let Some(layout) = crew.layout().filter(|_| files.len() == self.status.shards.len()) else {
            return Ok(running);
        };
        // The cluster waits for a backup that it knows of, but the two may have begun in the same instant.
        if !layout.iter().map(|(_, slots)| slots).eq(files.iter().map(|(_, slots)| slots)) {
            return Ok(failed("slots were moved meanwhile".into()));
        }
        let (of, bytes) = (files.len() as u32, files.iter().map(|(file, _)| file.bytes).sum::<u64>());
        let share = |(index, (file, slots)): (u32, (File, String))| File {
            shard: Some(Share { index, of, slots: slots.parse().unwrap_or_default() }),
            ..file
        };
        let (writer, part) = (&self.status.shards[0], Some(Part::Manifest((0..).zip(files).map(share).collect())));
        Ok(match crew.progress(&writer.pod_uid, &store::task_id(Verb::BackUp, store, part.clone())) {
            Some(Progress::Done(_)) => {
                self.status.bytes = Some(bytes as i64);
                (Phase::Ready, Problem::new("Complete", format!("{bytes} bytes of {of} shards are in {}", store.url)))
            }
            Some(Progress::Failed(words)) => failed(format!("{}: {words}", writer.pod)),
            Some(Progress::Running) => running,
            None => match store::task(self.pass, Verb::BackUp, store, part).await? {
                Ok(task) => (crew.assign(&writer.pod_uid, task), running).1,
                Err(fault) => (Phase::Running, fault),
            },
        })
    }
}

/// Where each shard is taken from, or why none can be yet.
pub fn choose(crew: &Crew) -> std::result::Result<Vec<BackupShard>, Problem> {
    if crew.is_resharding() {
        return Err(Problem::new("Resharding", "it waits for the end of a resharding"));
    }
    let unable = || Problem::new("NoPod", "not every shard has a pod that is in sync");
    let source = |(index, slots): (u32, String)| {
        let pod = crew.best_of_shard(index).ok_or_else(unable)?;
        Ok(BackupShard { index: index as i32, slots, pod: pod.name.clone(), pod_uid: pod.uid.clone() })
    };
    crew.layout().ok_or_else(unable)?.into_iter().map(source).collect()
}

fn failed(cause: String) -> Standing {
    (Phase::Failed, Problem::new("BackupFailed", cause))
}
