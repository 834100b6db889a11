//! The commands of atomic slot migration. Valkey *exports* from the source, and Redis *imports* into the target.

use anyhow::{Context, Result};
use larder_protocol::shards::{
    SlotMigration,
    agent::{JobState, StepOutput},
};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use crate::redis::engine::info::{ReplyMap, map_text};

pub async fn start_export(engine: &mut MultiplexedConnection, migration: &SlotMigration) -> RedisResult<()> {
    let mut start = cmd("CLUSTER");
    start.arg(&["MIGRATESLOTS", "SLOTSRANGE"]).arg(migration.slots.ranges()).arg("NODE").arg(&migration.to);
    start.exec_async(engine).await
}

pub async fn poll_export(engine: &mut MultiplexedConnection) -> Result<StepOutput> {
    let Some(jobs) = list_jobs(engine, &["GETSLOTMIGRATIONS"]).await? else { return Ok(StepOutput::Busy) };
    // The newest job comes first.
    let job = jobs.iter().find(|job| map_text(job, "operation") == "EXPORT").context("the engine lists no export")?;
    Ok(StepOutput::Job(JobState { state: map_text(job, "state"), error: map_text(job, "message") }))
}

pub async fn cancel_export(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    cmd("CLUSTER").arg("CANCELSLOTMIGRATIONS").exec_async(engine).await
}

/// Returns the import's ID.
pub async fn start_import(engine: &mut MultiplexedConnection, migration: &SlotMigration) -> RedisResult<String> {
    cmd("CLUSTER").arg(&["MIGRATION", "IMPORT"]).arg(migration.slots.ranges()).query_async(engine).await
}

pub async fn poll_import(engine: &mut MultiplexedConnection, id: &str) -> Result<StepOutput> {
    let Some(jobs) = list_jobs(engine, &["MIGRATION", "STATUS", "ID", id]).await? else { return Ok(StepOutput::Busy) };
    let job = jobs.first().context("the engine lists no import")?;
    Ok(StepOutput::Job(JobState { state: map_text(job, "state"), error: map_text(job, "last_error") }))
}

pub async fn cancel_import(engine: &mut MultiplexedConnection, id: &str) -> RedisResult<()> {
    cmd("CLUSTER").arg(&["MIGRATION", "CANCEL", "ID", id]).exec_async(engine).await
}

/// Returns `None` while the engine is running a script.
async fn list_jobs(engine: &mut MultiplexedConnection, subcommand: &[&str]) -> RedisResult<Option<Vec<ReplyMap>>> {
    match cmd("CLUSTER").arg(subcommand).query_async(engine).await {
        Err(error) if error.code() == Some("BUSY") => Ok(None),
        reply => reply.map(Some),
    }
}
