//! Turns the append-only file of a pod without a volume on and off, as a [`LocalCopyTracker`] decides.

use larder_protocol::{
    failover::LocalCopy,
    local_copy::{AofSample, CopyDecision, LocalCopyTracker},
};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};
use tokio::task::spawn_blocking;

use crate::redis::{
    clock,
    engine::{data_dir, disconnect, info::Info, refusal::refusal, startup_config::ALL_ADDRESSES, volume},
};

pub struct LocalCopyWriter {
    tracker: LocalCopyTracker,
    /// The engine has `appendonly yes`.
    appending: bool,
    /// The engine listens only on loopback.
    shielded: bool,
    /// The gate holds the clients' commands, so the engine needs no shield.
    gated: bool,
}

impl LocalCopyWriter {
    pub fn new(started_from_copy: bool, disk_limit: Option<u64>, gated: bool) -> Self {
        let tracker = LocalCopyTracker::new(started_from_copy, disk_limit, gated);
        Self { tracker, appending: started_from_copy, shielded: false, gated }
    }

    pub fn state(&self) -> LocalCopy {
        self.tracker.state()
    }

    pub fn observe(&mut self, info: &Info) {
        let has_failed = |field| info.text(field) == Some("err");
        let sample = AofSample {
            enabled: info.any(&["aof_enabled"]),
            rewriting: info.any(&["aof_rewrite_in_progress"]),
            rewrite_scheduled: info.any(&["aof_rewrite_scheduled"]),
            rewrite_failed: has_failed("aof_last_bgrewrite_status"),
            append_failed: has_failed("aof_last_write_status"),
            rewrites: info.number("aof_rewrites"),
            data_bytes: info.data_memory().used,
            file_bytes: info.number("aof_current_size"),
        };
        if let Some(CopyDecision::GiveUp(why)) = self.tracker.observe(clock::now(), sample) {
            log_failure(why);
        }
    }

    pub async fn converge(
        &mut self,
        engine: &mut MultiplexedConnection,
        wanted: bool,
        serving: bool,
    ) -> RedisResult<()> {
        if wanted {
            let disk = spawn_blocking(volume::measure).await.ok().flatten();
            match self.tracker.keep(clock::now(), disk) {
                Some(CopyDecision::Start) => self.start(engine, serving).await?,
                Some(CopyDecision::GiveUp(why)) => log_failure(why),
                None => {}
            }
        } else {
            self.tracker.stop();
        }
        if self.state() != LocalCopy::Saving {
            self.set_shield(engine, false).await?;
        }
        if self.appending && matches!(self.state(), LocalCopy::Off | LocalCopy::Failed) {
            // Without its manifest, a file that no longer gets the writes is never loaded.
            let _ = spawn_blocking(data_dir::remove_manifest).await;
            cmd("CONFIG").arg(&["SET", "appendonly", "no"]).exec_async(engine).await?;
            self.appending = false;
            let _ = spawn_blocking(data_dir::remove_append_only_files).await;
        }
        Ok(())
    }

    async fn start(&mut self, engine: &mut MultiplexedConnection, serving: bool) -> RedisResult<()> {
        self.set_shield(engine, !self.gated).await?;
        // A primary keeps its clients. The one that crashed a replica has to connect anew.
        if self.shielded && !serving {
            disconnect::all_of_type(engine, "normal").await?;
        }
        self.appending = true;
        let refused = refusal(cmd("CONFIG").arg(&["SET", "appendonly", "yes"]), engine).await?;
        refused.iter().for_each(|error| log_failure(error));
        self.tracker.started(clock::now(), refused.is_none());
        Ok(())
    }

    async fn set_shield(&mut self, engine: &mut MultiplexedConnection, on: bool) -> RedisResult<()> {
        if self.shielded != on {
            let addresses = if on { "127.0.0.1".into() } else { ALL_ADDRESSES.join(" ") };
            cmd("CONFIG").arg(&["SET", "bind", &addresses]).exec_async(engine).await?;
            self.shielded = on;
        }
        Ok(())
    }
}

fn log_failure(error: &str) {
    tracing::warn!(error, "cannot keep a copy of the data on this pod's disk");
}
