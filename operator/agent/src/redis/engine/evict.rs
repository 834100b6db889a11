//! Disconnects clients that want a primary from an engine that is none.
//!
//! Once is not enough: a client reconnects faster than the Service changes and lands on the same pod. Most libraries
//! then keep that connection, and fail with READONLY for ever or, worse, publish to nobody.

use std::time::Duration;

use redis::{RedisResult, aio::MultiplexedConnection, cmd};
use tokio::time::Instant;

use super::accounts;

/// When all clients are disconnected again, in seconds after a demotion. The Service has moved by then.
const AFTER_DEMOTION: [u64; 2] = [2, 10];
/// The run before a new one may have been the primary.
const AFTER_START: [u64; 1] = [3];
/// For this long after a demotion, refusals are looked for between samples too.
const VIGIL: Duration = Duration::from_secs(2);

/// These write through other commands.
const INDIRECT_WRITERS: [&str; 4] = ["exec", "eval", "evalsha", "fcall"];

pub struct Evictor {
    /// While one is to come, any client may have come through the write Service.
    sweeps: Vec<Instant>,
    vigil_ends: Instant,
    refused: u64,
}

fn from_now(seconds: &[u64]) -> Vec<Instant> {
    seconds.iter().map(|seconds| Instant::now() + Duration::from_secs(*seconds)).collect()
}

async fn disconnect(engine: &mut MultiplexedConnection, kind: &str) -> RedisResult<()> {
    let mut kills = redis::pipe();
    for user in accounts::of_applications(engine).await? {
        kills.cmd("CLIENT").arg(&["KILL", "TYPE", kind, "USER", &user]).ignore();
    }
    kills.exec_async(engine).await
}

impl Default for Evictor {
    fn default() -> Self {
        Self { sweeps: from_now(&AFTER_START), vigil_ends: Instant::now(), refused: 0 }
    }
}

impl Evictor {
    pub fn is_vigilant(&self) -> bool {
        Instant::now() < self.vigil_ends
    }

    pub async fn after_demotion(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        (self.sweeps, self.vigil_ends) = (from_now(&AFTER_DEMOTION), Instant::now() + VIGIL);
        disconnect(engine, "normal").await?;
        disconnect(engine, "pubsub").await
    }

    /// To be called on a replica, with its count of refused writes.
    pub async fn check(&mut self, engine: &mut MultiplexedConnection, refused: u64) -> RedisResult<()> {
        let has_refused = std::mem::replace(&mut self.refused, refused) != refused;
        let is_due = self.sweeps.extract_if(.., |at| *at <= Instant::now()).count() > 0;
        if is_due || (has_refused && !self.sweeps.is_empty()) {
            disconnect(engine, "normal").await
        } else if has_refused {
            disconnect_writers(engine).await
        } else {
            Ok(())
        }
    }
}

/// Leaves readers alone.
async fn disconnect_writers(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    let writers: Vec<String> = cmd("ACL").arg(&["CAT", "write"]).query_async(engine).await?;
    let clients: String = cmd("CLIENT").arg(&["LIST", "TYPE", "normal"]).query_async(engine).await?;
    let mut kills = redis::pipe();
    for client in clients.lines() {
        let field = |name| client.split(' ').find_map(|pair| pair.strip_prefix(name));
        if let Some((id, last)) = field("id=").zip(field("cmd="))
            && (INDIRECT_WRITERS.contains(&last) || writers.iter().any(|writer| writer == last))
        {
            kills.cmd("CLIENT").arg(&["KILL", "ID", id]).ignore();
        }
    }
    if kills.is_empty() { Ok(()) } else { kills.exec_async(engine).await }
}
