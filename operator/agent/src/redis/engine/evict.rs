//! Disconnects clients that want a primary from an engine that is none.
//!
//! Once is not enough: a client reconnects faster than the Service changes, lands on the same pod, and most
//! libraries then keep that connection and fail with READONLY for ever.

use std::time::Duration;

use redis::{RedisResult, aio::MultiplexedConnection, cmd};
use tokio::time::Instant;

/// For this long after a demotion, any client may have come through the write Service.
const AFTERMATH: Duration = Duration::from_secs(10);
/// For this long, refusals are looked for between samples too.
const VIGIL: Duration = Duration::from_secs(3);

/// These write through other commands.
const INDIRECT_WRITERS: [&str; 4] = ["exec", "eval", "evalsha", "fcall"];

#[derive(Default)]
pub struct Evictor {
    demoted_at: Option<Instant>,
    refused: u64,
}

impl Evictor {
    pub fn is_vigilant(&self) -> bool {
        self.demoted_at.is_some_and(|at| at.elapsed() < VIGIL)
    }

    pub async fn after_demotion(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        self.demoted_at = Some(Instant::now());
        for kind in ["normal", "pubsub"] {
            cmd("CLIENT").arg(&["KILL", "TYPE", kind, "SKIPME", "yes"]).exec_async(engine).await?;
        }
        Ok(())
    }

    /// Acts if the count of refused writes has changed.
    pub async fn check(&mut self, engine: &mut MultiplexedConnection, refused: u64) -> RedisResult<()> {
        if std::mem::replace(&mut self.refused, refused) == refused {
            return Ok(());
        }
        if self.demoted_at.is_some_and(|at| at.elapsed() < AFTERMATH) {
            return cmd("CLIENT").arg(&["KILL", "TYPE", "normal", "SKIPME", "yes"]).exec_async(engine).await;
        }
        // Later on, readers are left alone.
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
}
