//! Valkey's own migration: the source forks and streams the slots, and then pauses until the target takes them over.
//!
//! The target would do that at once, and the source would delete keys that no replica has yet. So the agent holds the
//! takeover back, with the only switch that Valkey has for it.

use std::time::Duration;

use anyhow::{Result, bail};
use larder_protocol::shards::{MigrationMethod, SlotMigration};
use redis::{Cmd, RedisResult, aio::MultiplexedConnection, cmd};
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

fn hold(holds: bool) -> Cmd {
    cmd("DEBUG").arg(&["SLOTMIGRATION", "PREVENT-FAILOVER"]).arg(u8::from(holds)).take()
}

/// An engine without that switch copies key by key.
pub async fn choose_method(engine: &mut MultiplexedConnection) -> RedisResult<MigrationMethod> {
    let refused = refusal(&hold(true), engine).await?;
    Ok(if refused.is_none() { MigrationMethod::Export } else { MigrationMethod::KeyByKey })
}

pub async fn hold_takeover(engine: &mut MultiplexedConnection, holds: bool) -> RedisResult<()> {
    hold(holds).exec_async(engine).await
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
            Some((state, _)) if state == GRANTED && is_paused => return Ok(()),
            // The engine's own pause ends after some seconds, whether or not the target has the slots by then.
            Some((state, _)) if state == GRANTED => {
                let mut pause = context.pause.lock().await;
                (pause.moving, is_paused) = (true, true);
                pause.apply(engine).await?;
            }
            Some((state, message)) if has_ended(&state) => bail!("{state}: {message}"),
            _ => sleep(POLL).await,
        }
    }
}

pub async fn cancel(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    // It is refused if the export has ended.
    refusal(cmd("CLUSTER").arg("CANCELSLOTMIGRATIONS"), engine).await.map(drop)
}

/// Lets the target take over. Returns `None` until its import has ended.
pub async fn take_over(engine: &mut MultiplexedConnection) -> RedisResult<Option<Result<(), String>>> {
    let ended = newest_job(engine, "IMPORT").await?.filter(|(state, _)| has_ended(state));
    hold_takeover(engine, ended.is_some()).await?;
    Ok(ended.map(|(state, message)| if state == "success" { Ok(()) } else { Err(message) }))
}

fn has_ended(state: &str) -> bool {
    ["success", "failed", "cancelled"].contains(&state)
}

/// Its state and message. `None` while the engine is running a script.
async fn newest_job(engine: &mut MultiplexedConnection, operation: &str) -> RedisResult<Option<(String, String)>> {
    let jobs: Vec<ReplyMap> = match cmd("CLUSTER").arg("GETSLOTMIGRATIONS").query_async(engine).await {
        Err(error) if error.code() == Some("BUSY") => return Ok(None),
        jobs => jobs?,
    };
    let job = jobs.iter().find(|job| map_text(job, "operation") == operation);
    Ok(Some(job.map_or(("failed".into(), "the engine has no such job".into()), |job| {
        (map_text(job, "state"), map_text(job, "message"))
    })))
}
