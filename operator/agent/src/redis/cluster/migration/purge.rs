//! Deletes the keys of slots that the shard does not own: those that it has handed on, or an unfinished copy.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use larder_protocol::shards::{SLOTS, Slots, agent::ClusterOp};
use redis::{RedisResult, aio::MultiplexedConnection, cmd, pipe};
use tokio::time::{Instant, sleep};

use super::{context::TaskContext, key_by_key::is_valkey};
use crate::redis::cluster::commands::{apply, read_view, set_slots};

const KEYS_AT_ONCE: usize = 512;
const GOSSIP_TIME: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

/// It waits until each slot has an owner, since the keys of one that has none may be all that is left of it.
pub async fn foreign_slots(context: &TaskContext, mut engine: MultiplexedConnection) -> Result<()> {
    // The engine ignores gossip about the slots that an interrupted task has left open.
    let left_open = read_view(&mut engine).await?.left_open();
    set(&mut engine, &left_open, &["STABLE"]).await?;
    let (foreign, limit) = (Slots::all().without(&context.ownership().slots), Instant::now() + GOSSIP_TIME);
    while !foreign.without(&read_view(&mut engine).await?.slots_of_peers()).is_empty() {
        ensure!(Instant::now() < limit, "the engine does not know the owner of every slot");
        sleep(POLL).await;
    }
    delete_keys(&mut engine, &foreign).await
}

/// The slots that have keys, and how many.
pub async fn key_counts(engine: &mut MultiplexedConnection, slots: &Slots) -> RedisResult<Vec<(u16, u64)>> {
    let mut found = Vec::new();
    // In parts, so that the engine's clients do not wait for all of it.
    for part in Vec::from_iter(slots.iter()).chunks(256) {
        let mut queries = pipe();
        part.iter().for_each(|slot| _ = queries.cmd("CLUSTER").arg("COUNTKEYSINSLOT").arg(slot));
        let counts: Vec<u64> = queries.query_async(engine).await?;
        found.extend(part.iter().copied().zip(counts).filter(|(_, count)| *count > 0));
    }
    Ok(found)
}

/// Lets a client that sends `ASKING` use these slots.
///
/// Valkey takes the slots by itself as soon as the node that is named as their source stops claiming them. So it is given the
/// placeholder, which never speaks. Redis accepts its own ID.
pub async fn open(engine: &mut MultiplexedConnection, slots: &Slots) -> Result<()> {
    let source = if is_valkey(engine).await? {
        apply(engine, &[ClusterOp::MeetPlaceholder]).await?;
        read_view(engine).await?.placeholder.context("the engine has dropped the placeholder")?.id
    } else {
        cmd("CLUSTER").arg("MYID").query_async(engine).await?
    };
    set(engine, slots, &["IMPORTING", &source]).await
}

async fn set(engine: &mut MultiplexedConnection, slots: &Slots, state: &[&str]) -> Result<()> {
    // Valkey waits for its replicas after each of these commands, and stops answering in a long pipeline of them.
    let at_once = if is_valkey(engine).await? { 1 } else { SLOTS };
    for part in Vec::from_iter(slots.iter()).chunks(at_once) {
        set_slots(&mut pipe(), &part.iter().copied().collect(), state).exec_async(engine).await?;
    }
    Ok(())
}

pub async fn delete_keys(engine: &mut MultiplexedConnection, slots: &Slots) -> Result<()> {
    let filled: Slots = key_counts(engine, slots).await?.into_iter().map(|(slot, _)| slot).collect();
    if is_valkey(engine).await? {
        for slot in filled.iter() {
            cmd("CLUSTER").arg("FLUSHSLOT").arg(slot).arg("ASYNC").exec_async(engine).await?;
        }
        return Ok(());
    }
    open(engine, &filled).await?;
    for slot in filled.iter() {
        loop {
            let keys: Vec<Vec<u8>> =
                cmd("CLUSTER").arg("GETKEYSINSLOT").arg(slot).arg(KEYS_AT_ONCE).query_async(engine).await?;
            if !keys.is_empty() && pipe().cmd("ASKING").cmd("UNLINK").arg(&keys).exec_async(engine).await.is_err() {
                // In an open slot, a command with several keys is refused if one of them has expired.
                let mut each = pipe();
                keys.iter().for_each(|key| _ = each.cmd("ASKING").cmd("UNLINK").arg(key));
                each.exec_async(engine).await?;
            }
            if keys.len() < KEYS_AT_ONCE {
                break;
            }
        }
    }
    set(engine, &filled, &["STABLE"]).await
}
