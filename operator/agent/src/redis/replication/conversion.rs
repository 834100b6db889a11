//! Rewrites the append-only file before a pod restarts in cluster mode.
//!
//! The file may have writes to other databases, even if their keys are gone. In cluster mode, `SELECT` would fail, and those
//! writes would go to database 0.

use redis::{aio::MultiplexedConnection, cmd};

use crate::redis::engine::info::Info;

#[derive(Default)]
pub struct FileRewriter {
    /// A rewrite was asked for after the last key outside database 0 was seen.
    requested: bool,
}

impl FileRewriter {
    /// Call this with each sample. Returns whether an engine in cluster mode could load the files.
    pub async fn step(&mut self, engine: &mut MultiplexedConnection, wanted: bool, info: &Info) -> bool {
        if !wanted || info.has_other_databases() || info.is_loading() {
            self.requested = false;
            return false;
        }
        if info.is_rewriting() {
            return false;
        }
        if !info.any(&["aof_enabled"]) || (self.requested && info.text("aof_last_bgrewrite_status") == Some("ok")) {
            return true;
        }
        // The engine's own rewrite, or a full sync, makes up for one that has failed.
        if !self.requested {
            // A replica refuses this while its link is down.
            self.requested = cmd("BGREWRITEAOF").exec_async(engine).await.is_ok();
        }
        false
    }
}
