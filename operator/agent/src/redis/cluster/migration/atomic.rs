//! Valkey's own migration: the source forks and streams the slots, and then pauses until the target takes them over.
//!
//! The target would do that at once, and the source would delete keys that no replica has yet. So the agent holds the
//! takeover back, ends the import with its keys in place, and claims the slots itself once its Lease has them.

use std::{fmt, time::Duration};

use anyhow::{Result, bail, ensure};
use larder_protocol::shards::{MigrationMethod, SlotMigration};
use redis::{Cmd, RedisResult, aio::MultiplexedConnection, cmd, pipe};
use tokio::time::sleep;

use super::context::TaskContext;
use crate::redis::engine::{
    acl::{MOVE_USER, set_login},
    info::{ReplyMap, map_text},
    refusal::refusal,
};

const POLL: Duration = Duration::from_millis(10);
/// The source is paused, and the target has applied all of its stream.
const GRANTED: &str = "failover-granted";

pub fn hold_takeover() -> Cmd {
    cmd("DEBUG").arg(&["SLOTMIGRATION", "PREVENT-FAILOVER", "1"]).take()
}

fn finish() -> Cmd {
    cmd("CLUSTER").arg(&["SYNCSLOTS", "FINISH"]).take()
}

/// An engine that does not let the agent hold an import back, and end it, copies key by key.
pub async fn choose_method(engine: &mut MultiplexedConnection) -> RedisResult<MigrationMethod> {
    let holds = refusal(&hold_takeover(), engine).await?.is_none();
    // Without arguments it does nothing. An engine that keeps the command to itself gives another error.
    let finishes = holds && refusal(&finish(), engine).await?.is_some_and(|error| error == "syntax error");
    Ok(if finishes { MigrationMethod::Export } else { MigrationMethod::KeyByKey })
}

/// Returns when the target has every key, and writes are paused.
pub async fn export(
    context: &TaskContext,
    engine: &mut MultiplexedConnection,
    migration: &SlotMigration,
    password: &str,
) -> Result<()> {
    set_login(engine, MOVE_USER, password).await?;
    let mut start = cmd("CLUSTER");
    start.arg(&["MIGRATESLOTS", "SLOTSRANGE"]).arg(migration.slots.ranges()).arg("NODE").arg(&migration.to);
    start.exec_async(engine).await?;
    let mut is_paused = false;
    loop {
        match newest_job(engine, "EXPORT").await? {
            Some(job) if job.state == GRANTED && is_paused => return Ok(()),
            // The engine's own pause ends after some seconds, whether or not the target has the slots by then.
            Some(job) if job.state == GRANTED => {
                let mut pause = context.pause.lock().await;
                (pause.moving, is_paused) = (true, true);
                pause.apply(engine).await?;
            }
            Some(job) if job.has_ended() => bail!("{job}"),
            _ => sleep(POLL).await,
        }
    }
}

pub async fn cancel(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    // It is refused if the export has ended.
    refusal(cmd("CLUSTER").arg("CANCELSLOTMIGRATIONS"), engine).await.map(drop)
}

/// Ends the import without a takeover. Its keys then stay, on the replicas too, whatever becomes of the source.
pub async fn keep_keys(engine: &mut MultiplexedConnection) -> Result<()> {
    loop {
        match newest_job(engine, "IMPORT").await? {
            Some(job) if job.state == GRANTED => {
                // The import may have failed since, and would be marked as a success all the same.
                let mut commands = pipe();
                commands.atomic().add_command(list_jobs()).add_command(finish());
                commands.arg(&["STATE", "success", "NAME", &job.name]).ignore();
                let (before,): (Vec<ReplyMap>,) = commands.query_async(engine).await?;
                let job = Job::newest(&before, "IMPORT");
                ensure!(job.state == GRANTED, "{job}");
                return Ok(());
            }
            Some(job) if job.has_ended() => bail!("{job}"),
            _ => sleep(POLL).await,
        }
    }
}

fn list_jobs() -> Cmd {
    cmd("CLUSTER").arg("GETSLOTMIGRATIONS").take()
}

/// `None` while the engine is running a script.
async fn newest_job(engine: &mut MultiplexedConnection, operation: &str) -> RedisResult<Option<Job>> {
    match list_jobs().query_async::<Vec<ReplyMap>>(engine).await {
        Err(error) if error.code() == Some("BUSY") => Ok(None),
        jobs => Ok(Some(Job::newest(&jobs?, operation))),
    }
}

struct Job {
    name: String,
    state: String,
    message: String,
}

impl Job {
    fn newest(jobs: &[ReplyMap], operation: &str) -> Self {
        match jobs.iter().find(|job| map_text(job, "operation") == operation) {
            Some(job) => {
                Self { name: map_text(job, "name"), state: map_text(job, "state"), message: map_text(job, "message") }
            }
            None => Self { name: String::new(), state: "failed".into(), message: "the engine has no such job".into() },
        }
    }

    fn has_ended(&self) -> bool {
        ["success", "failed", "cancelled"].contains(&self.state.as_str())
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.state, self.message)
    }
}
