//! Measures keys and the container's memory for a [`ReplySizeCheck`].

use std::sync::{Mutex, MutexGuard, PoisonError};

use larder_protocol::gate::{ReplySize, ReplySizeCheck, Routing};
use redis::{aio::MultiplexedConnection, pipe};
use tokio::sync::watch;

use crate::redis::{clock, engine::cgroup::MemoryCgroup};

pub struct ReplySizeGuard {
    engine: watch::Receiver<Option<MultiplexedConnection>>,
    cgroup: Option<MemoryCgroup>,
    check: Mutex<ReplySizeCheck>,
}

impl ReplySizeGuard {
    pub fn new(engine: watch::Receiver<Option<MultiplexedConnection>>) -> Self {
        let cgroup = MemoryCgroup::find();
        let check = cgroup.as_ref().map(|cgroup| ReplySizeCheck::new(cgroup.limit)).unwrap_or_default();
        Self { engine, cgroup, check: check.into() }
    }

    fn check(&self) -> MutexGuard<'_, ReplySizeCheck> {
        self.check.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_needed(&self, routing: Routing) -> bool {
        self.cgroup.as_ref().is_some_and(|cgroup| self.check().is_needed(clock::now(), routing, || cgroup.used()))
    }

    /// True also if the engine cannot say, since it then refuses the client's command too.
    pub async fn fits(&self, database: u32, key: &[u8]) -> bool {
        let (Some(cgroup), Some(mut engine)) = (&self.cgroup, self.engine.borrow().clone()) else { return true };
        let mut query = pipe();
        // By default, the engine would estimate the size from the first five elements.
        query.cmd("SELECT").arg(database).ignore().cmd("MEMORY").arg("USAGE").arg(key).arg(&["SAMPLES", "0"]);
        let Ok((Some(key_bytes),)) = query.query_async::<(Option<u64>,)>(&mut engine).await else { return true };
        let used_bytes = cgroup.used();
        let size = self.check().judge(clock::now(), key_bytes, used_bytes);
        if size == (ReplySize::TooLarge { should_log: true }) {
            tracing::warn!(
                key_bytes,
                used_bytes,
                "disconnected a client that asked for all of a key: the reply cannot fit"
            );
        }
        size == ReplySize::Fits
    }
}
