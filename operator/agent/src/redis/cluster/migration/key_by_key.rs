//! Copies slots with `MIGRATE … COPY`, while the source goes on serving them.
//!
//! The engine reports each key that changes meanwhile. Those are copied again, and the last of them in a pause of writes.

use std::{
    collections::{BTreeMap, HashSet},
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Result, bail, ensure};
use larder_protocol::{
    launch::PEER_PORT,
    shards::{Slots, agent::key_batches, slot_of},
};
use redis::{PushInfo, PushKind, RedisResult, Value, aio::MultiplexedConnection, cmd, pipe};

use super::{
    context::{TaskContext, local},
    purge::key_counts,
};
use crate::redis::{
    cluster::pause::{pause, unpause},
    engine::{acl::MOVE_USER, connection::without_timeouts, info::Info},
};

type Key = Vec<u8>;

/// `GETKEYSINSLOT` has no cursor, so a slot with more keys than this is scanned instead.
const MAX_LISTED: u64 = 20_000;
/// Few enough that a `MIGRATE` in a pause fits into one of the engine's reads, so that no client gets a turn.
const KEYS_AT_ONCE: usize = 128;
/// Changed keys are copied without a pause up to this often, until few are left.
const PASSES: usize = 4;
const FEW: usize = 32;
const PAUSED_PASSES: usize = 8;
/// `MIGRATE` blocks the source, so it gives up after this plus a time for its size, at 20 MB/s.
const TIMEOUT_MS: u64 = 1500;
const BYTES_PER_MS: u64 = 20_000;

#[derive(Default)]
struct Changes {
    keys: HashSet<Key>,
    /// The source was flushed, or some changes were missed.
    is_broken: bool,
}

struct Copier<'a> {
    context: &'a TaskContext,
    engine: MultiplexedConnection,
    remote: MultiplexedConnection,
    target: IpAddr,
    password: &'a str,
    changes: Arc<Mutex<Changes>>,
    /// The engine reports no change that a consumer group makes, so each stream is copied in the pause.
    streams: HashSet<Key>,
    is_paused: bool,
}

/// Returns when the target has every key, and writes are paused.
pub async fn copy(
    context: &TaskContext,
    remote: MultiplexedConnection,
    target: IpAddr,
    slots: &Slots,
    password: &str,
) -> Result<()> {
    let changes = Arc::new(Mutex::default());
    let (shared, watched) = (changes.clone(), slots.clone());
    let config = without_timeouts().set_push_sender(move |push| {
        note_changes(&mut lock(&shared), &watched, push);
        Ok::<_, ()>(())
    });
    let mut engine = local(password, config).await?;
    cmd("CLIENT").arg(&["TRACKING", "on", "BCAST"]).exec_async(&mut engine).await?;
    let mut copier =
        Copier { context, engine, remote, target, password, changes, streams: HashSet::new(), is_paused: false };
    let flushes = copier.target_flushes().await?;
    for (slot, count) in key_counts(&mut copier.engine, slots).await? {
        copier.copy_slot(slot, count).await?;
    }
    copier.copy_changes().await?;
    ensure!(copier.target_flushes().await? == flushes, "the target was flushed");
    Ok(())
}

fn lock(changes: &Mutex<Changes>) -> MutexGuard<'_, Changes> {
    changes.lock().unwrap_or_else(PoisonError::into_inner)
}

fn note_changes(changes: &mut Changes, slots: &Slots, push: PushInfo) {
    match (push.kind, push.data.into_iter().next()) {
        (PushKind::Invalidate, Some(Value::Array(keys))) => {
            let keys =
                keys.into_iter().filter_map(|key| if let Value::BulkString(key) = key { Some(key) } else { None });
            changes.keys.extend(keys.filter(|key| slots.contains(slot_of(key))));
        }
        _ => changes.is_broken = true,
    }
}

pub async fn is_valkey(engine: &mut MultiplexedConnection) -> RedisResult<bool> {
    Ok(Info(cmd("INFO").arg("server").query_async(engine).await?).text("valkey_version").is_some())
}

impl Copier<'_> {
    async fn copy_slot(&mut self, slot: u16, count: u64) -> Result<()> {
        if count <= MAX_LISTED {
            let mut list = cmd("CLUSTER");
            let keys: Vec<Key> =
                list.arg("GETKEYSINSLOT").arg(slot).arg(u32::MAX).query_async(&mut self.engine).await?;
            return self.send(&keys).await;
        }
        let mut cursor = 0;
        loop {
            let mut keys: Vec<Key>;
            (cursor, keys) =
                cmd("SCAN").arg::<u64>(cursor).arg(&["COUNT", "1000"]).query_async(&mut self.engine).await?;
            keys.retain(|key| slot_of(key) == slot);
            self.send(&keys).await?;
            if cursor == 0 {
                return Ok(());
            }
        }
    }

    async fn copy_changes(&mut self) -> Result<()> {
        for _ in 0..PASSES {
            if lock(&self.changes).keys.len() > FEW {
                let keys = self.take_changes().await?;
                self.replace(keys).await?;
            }
        }
        let mut pause = self.context.pause.lock().await;
        (pause.moving, self.is_paused) = (true, true);
        pause.apply(&mut self.engine).await?;
        drop(pause);
        // A write can slip in, since the pause is lifted for each `MIGRATE`.
        let mut writes = None;
        for _ in 0..PAUSED_PASSES {
            let now = self.write_count().await?;
            if writes.replace(now) == Some(now) {
                return Ok(());
            }
            let mut keys = self.take_changes().await?;
            keys.extend(self.streams.drain());
            self.replace(keys).await?;
        }
        bail!("the keys keep changing while writes are paused")
    }

    async fn write_count(&mut self) -> Result<u64> {
        let info = Info(cmd("INFO").arg("persistence").query_async(&mut self.engine).await?);
        Ok(info.number("rdb_changes_since_last_save"))
    }

    async fn target_flushes(&mut self) -> Result<Vec<String>> {
        let info = Info(cmd("INFO").arg("commandstats").query_async(&mut self.remote).await?);
        Ok(info.0.lines().filter(|line| line.contains("flush") && !line.contains('|')).map(String::from).collect())
    }

    async fn take_changes(&mut self) -> Result<HashSet<Key>> {
        // The engine sends the changes after the replies of the same turn.
        for _ in 0..2 {
            cmd("PING").exec_async(&mut self.engine).await?;
        }
        let mut changes = lock(&self.changes);
        ensure!(!changes.is_broken, "the source was flushed");
        Ok(std::mem::take(&mut changes.keys))
    }

    /// Deletes the target's copies first, since the source may no longer have a key.
    async fn replace(&mut self, keys: HashSet<Key>) -> Result<()> {
        let mut by_slot = BTreeMap::<_, Vec<_>>::new();
        for chunk in Vec::from_iter(keys).chunks(1024) {
            let mut deletions = pipe();
            chunk.iter().for_each(|key| _ = deletions.cmd("ASKING").cmd("UNLINK").arg(key));
            deletions.exec_async(&mut self.remote).await?;
            chunk.iter().for_each(|key| by_slot.entry(slot_of(key)).or_default().push(key.clone()));
        }
        for keys in by_slot.values() {
            self.send(keys).await?;
        }
        Ok(())
    }

    /// The keys must be of one slot.
    async fn send(&mut self, keys: &[Key]) -> Result<()> {
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let mut queries = pipe();
            keys.iter().for_each(|key| _ = queries.cmd("TYPE").arg(key).cmd("MEMORY").arg("USAGE").arg(key));
            let answers: Vec<(String, Option<u64>)> = queries.query_async(&mut self.engine).await?;
            let mut sized = Vec::new();
            for (key, (kind, size)) in keys.iter().zip(answers) {
                let is_stream = kind == "stream";
                self.streams.extend(is_stream.then(|| key.clone()));
                sized.extend(size.filter(|_| self.is_paused || !is_stream).map(|size| (key, size)));
            }
            let mut left = &sized[..];
            for (count, bytes) in key_batches(sized.iter().map(|(_, size)| *size)) {
                self.migrate(Vec::from_iter(left[..count].iter().map(|(key, _)| *key)), bytes).await?;
                left = &left[count..];
            }
        }
        Ok(())
    }

    async fn migrate(&mut self, keys: Vec<&Key>, bytes: u64) -> Result<()> {
        let mut migrate = cmd("MIGRATE");
        migrate.arg(self.target.to_string()).arg(PEER_PORT).arg("").arg(0).arg(TIMEOUT_MS + bytes / BYTES_PER_MS);
        migrate.arg(&["COPY", "REPLACE", "AUTH2", MOVE_USER, self.password, "KEYS"]).arg(keys);
        if !self.is_paused {
            return Ok(migrate.exec_async(&mut self.engine).await?);
        }
        // The engine counts it as a write.
        let state = self.context.pause.lock().await;
        ensure!(!state.fenced, "this pod is no longer the primary");
        Ok(pipe().add_command(unpause()).add_command(migrate).add_command(pause()).exec_async(&mut self.engine).await?)
    }
}
