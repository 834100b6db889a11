//! The engines' own moves: a snapshot of the slots, then the writes since, then a change of owner in a short pause.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use redis::cmd;
use tokio::time::sleep;

use super::{Fields, Job, text};

const POLL: Duration = Duration::from_millis(25);

impl Job {
    /// In Valkey, on the source.
    pub(super) async fn export(&mut self) -> Result<()> {
        // The source logs in at the target as it would at a primary, and a replica's password is for its own shard only.
        self.accounts.dial_as_operator(&mut self.engine).await?;
        let outcome = self.run_export().await;
        while let Err(error) = self.accounts.dial_as_replica(&mut self.engine).await {
            if error.code() != Some("BUSY") {
                return Err(error.into());
            }
            sleep(POLL).await;
        }
        outcome
    }

    async fn run_export(&mut self) -> Result<()> {
        let mut start = cmd("CLUSTER");
        start.arg(&["MIGRATESLOTS", "SLOTSRANGE"]).arg(self.transfer.slots.ranges()).arg("NODE").arg(&self.transfer.to);
        start.exec_async(&mut self.engine).await?;
        loop {
            sleep(POLL).await;
            let Some(jobs) = self.poll(&["GETSLOTMIGRATIONS"]).await? else { continue };
            // The newest comes first.
            let job = jobs.iter().find(|job| text(job, "operation") == "EXPORT").context("the engine has no job")?;
            match &*text(job, "state") {
                "success" => return Ok(()),
                state @ ("failed" | "cancelled") => bail!("{state}: {}", text(job, "message")),
                _ if self.is_stopping() => {
                    drop(cmd("CLUSTER").arg("CANCELSLOTMIGRATIONS").exec_async(&mut self.engine).await)
                }
                _ => {}
            }
        }
    }

    /// In Redis, on the target.
    pub(super) async fn import(&mut self) -> Result<()> {
        let mut start = cmd("CLUSTER");
        let id: String =
            start.arg(&["MIGRATION", "IMPORT"]).arg(self.transfer.slots.ranges()).query_async(&mut self.engine).await?;
        loop {
            sleep(POLL).await;
            let Some(tasks) = self.poll(&["MIGRATION", "STATUS", "ID", &id]).await? else { continue };
            let task = tasks.first().context("the engine has no task")?;
            let (state, error) = (text(task, "state"), text(task, "last_error"));
            if state == "completed" {
                return Ok(());
            }
            if state == "failed" || state == "canceled" || !error.is_empty() || self.is_stopping() {
                // It would try again for ever, with a source that may be gone.
                cmd("CLUSTER").arg(&["MIGRATION", "CANCEL", "ID", &id]).exec_async(&mut self.engine).await?;
                bail!("{state}: {error}");
            }
        }
    }

    /// Gives nothing while the engine is busy.
    async fn poll(&mut self, words: &[&str]) -> Result<Option<Vec<Fields>>> {
        match cmd("CLUSTER").arg(words).query_async(&mut self.engine).await {
            Err(error) if error.code() == Some("BUSY") => Ok(None),
            answer => Ok(Some(answer?)),
        }
    }
}
