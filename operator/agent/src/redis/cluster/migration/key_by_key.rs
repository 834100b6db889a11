//! Copies slots with `MIGRATE … COPY`, while the source goes on serving them.
//!
//! The engine reports each key that changes meanwhile. Those are copied again, and the last of them in a pause of writes.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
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
use crate::redis::engine::{
    acl::MOVE_USER,
    connection::without_timeouts,
    info::{Info, ReplyMap},
    role::{pause, unpause},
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
    /// The engine does not report every change of a stream. So each has the summary that it had before it was copied.
    streams: HashMap<Key, Option<u64>>,
    hasher: RandomState,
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
    let (streams, hasher, is_paused) = Default::default();
    let mut copier = Copier { context, engine, remote, target, password, changes, streams, hasher, is_paused };
    let flushes = copier.target_flushes().await?;
    let mut counts = key_counts(&mut copier.engine, slots).await?.into_iter().peekable();
    while let Some((first, mut count)) = counts.next() {
        // Small slots share their round trips.
        let mut together = vec![first];
        while let Some((slot, more)) = counts.next_if(|(_, more)| count + more <= KEYS_AT_ONCE as u64) {
            together.push(slot);
            count += more;
        }
        if count <= MAX_LISTED { copier.copy_listed(&together).await? } else { copier.copy_scanned(first).await? }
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
    async fn copy_listed(&mut self, slots: &[u16]) -> Result<()> {
        let mut lists = pipe();
        slots.iter().for_each(|slot| _ = lists.cmd("CLUSTER").arg("GETKEYSINSLOT").arg(slot).arg(u32::MAX));
        let keys: Vec<Vec<Key>> = lists.query_async(&mut self.engine).await?;
        self.send(&keys.concat()).await
    }

    async fn copy_scanned(&mut self, slot: u16) -> Result<()> {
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
            keys.extend(self.changed_streams().await?);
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

    /// A hash of each stream's `XINFO`. There is none if it has consumer groups, whose work does not show there.
    async fn summaries(&mut self, streams: &[Key]) -> Result<Vec<Option<u64>>> {
        let mut summaries = Vec::new();
        for streams in streams.chunks(KEYS_AT_ONCE) {
            let mut queries = pipe();
            streams.iter().for_each(|key| _ = queries.cmd("XINFO").arg("STREAM").arg(key));
            let answers: Vec<RedisResult<ReplyMap>> = queries.ignore_errors().query_async(&mut self.engine).await?;
            summaries.extend(answers.into_iter().map(|answer| {
                let fields = answer.ok().filter(|fields| fields.get("groups") == Some(&Value::Int(0)))?;
                let changing = ["length", "last-generated-id", "max-deleted-entry-id", "entries-added"];
                Some(self.hasher.hash_one(format!("{:?}", changing.map(|name| fields.get(name)))))
            }));
        }
        Ok(summaries)
    }

    async fn changed_streams(&mut self) -> Result<Vec<Key>> {
        let (keys, before): (Vec<_>, Vec<_>) = self.streams.clone().into_iter().unzip();
        let changes =
            self.summaries(&keys).await?.into_iter().zip(before).map(|(now, then)| now.is_none() || now != then);
        Ok(keys.into_iter().zip(changes).filter_map(|(key, has_changed)| has_changed.then_some(key)).collect())
    }

    /// Deletes the target's copies first, since the source may no longer have a key.
    async fn replace(&mut self, keys: HashSet<Key>) -> Result<()> {
        let mut keys = Vec::from_iter(keys);
        keys.sort_by_cached_key(|key| slot_of(key));
        for chunk in keys.chunks(1024) {
            let mut deletions = pipe();
            chunk.iter().for_each(|key| _ = deletions.cmd("ASKING").cmd("UNLINK").arg(key));
            deletions.exec_async(&mut self.remote).await?;
        }
        self.send(&keys).await
    }

    /// The keys of one slot should be adjacent.
    async fn send(&mut self, keys: &[Key]) -> Result<()> {
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let mut queries = pipe();
            keys.iter().for_each(|key| _ = queries.cmd("TYPE").arg(key).cmd("MEMORY").arg("USAGE").arg(key));
            let answers: Vec<(String, Option<u64>)> = queries.query_async(&mut self.engine).await?;
            let streams =
                keys.iter().zip(&answers).filter(|(_, (kind, _))| kind == "stream").map(|(key, _)| key.clone());
            let streams = Vec::from_iter(streams);
            let summaries = self.summaries(&streams).await?;
            self.streams.extend(streams.into_iter().zip(summaries));
            let is_due = |key: &Key| self.is_paused || self.streams.get(key) != Some(&None);
            let sized =
                keys.iter().zip(answers).filter_map(|(key, (_, size))| Some((key, size?)).filter(|_| is_due(key)));
            let sized = Vec::from_iter(sized);
            // One at a time: in a pipeline, each would wait out its own timeout if the target were gone.
            for mut left in sized.chunk_by(|one, other| slot_of(one.0) == slot_of(other.0)) {
                for (count, bytes) in key_batches(left.iter().map(|(_, size)| *size)) {
                    self.migrate(Vec::from_iter(left[..count].iter().map(|(key, _)| *key)), bytes).await?;
                    left = &left[count..];
                }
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
