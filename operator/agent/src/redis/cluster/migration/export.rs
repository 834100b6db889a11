//! The source's part in a move.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Error, Result, bail};
use larder_link::Link;
use larder_protocol::{
    launch::AGENT_PORT,
    shards::{
        MigrationMethod, MigrationRequest, SlotMigration,
        agent::{ClusterOp, Export, ExportStep},
    },
    standby::move_marker,
    wire::{Frame, Hello, VERSION},
};
use redis::{aio::MultiplexedConnection, cmd};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{atomic, context::TaskContext, key_by_key, libraries};
use crate::{
    error_chain::one_line,
    redis::cluster::commands::{pipeline, read_view, set_slots},
};

/// The target gives up on a source that it does not hear from.
const SYNC_INTERVAL: Duration = Duration::from_millis(500);
/// How long gossip gets to tell an exporting engine that the target has the slots.
const GOSSIP_TIME: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(20);

struct Source<'a> {
    context: &'a TaskContext,
    engine: MultiplexedConnection,
    migration: SlotMigration,
    password: String,
    target: IpAddr,
    link: Link,
    /// The target has said that it serves the slots.
    is_claimed: bool,
}

pub async fn run(
    context: &TaskContext,
    mut engine: MultiplexedConnection,
    migration: SlotMigration,
    password: String,
) -> Result<()> {
    let target = read_view(&mut engine).await?.find(&migration.to).and_then(|node| node.address);
    let target = target.context("the engine does not know the target's address")?;
    let hello = Hello { version: VERSION, pod: None };
    let connected = Link::connect((target, AGENT_PORT).into(), &context.credentials, &hello).await;
    let (link, _) = connected.context("cannot reach the target's agent")?;
    let mut machine = Export::new(migration.clone(), password.clone());
    let mut source = Source { context, engine, migration, password, target, link, is_claimed: false };
    loop {
        let result = match machine.current() {
            ExportStep::Finish(result) => return result.clone().map_err(Error::msg),
            step => source.execute(step).await,
        };
        machine.step(result.map_err(|error| one_line(&error)), &context.ownership());
    }
}

impl Source<'_> {
    async fn execute(&mut self, step: &ExportStep) -> Result<()> {
        let context = self.context;
        match step {
            ExportStep::Ask(request @ MigrationRequest::Prepare { .. }) => {
                context.unless_stopped(ask(&mut self.link, request)).await
            }
            ExportStep::Ask(request) => {
                if *request == MigrationRequest::Commit {
                    self.mark_stream().await?;
                }
                let answer = timeout(context.patience(), ask(&mut self.link, request)).await;
                answer.context("the target has not answered in time")??;
                self.is_claimed = *request == MigrationRequest::Claim;
                Ok(())
            }
            ExportStep::Record(ownership) => context.record(ownership).await,
            ExportStep::Copy => context.unless_stopped(self.copy()).await,
            ExportStep::Release { forced } => {
                let result = self.release(*forced).await;
                sleep(if result.is_ok() { Duration::ZERO } else { RETRY }).await;
                result
            }
            ExportStep::Resume => {
                // The engine refuses commands during a script, and must not stay paused.
                while self.resume().await.is_err() {
                    sleep(RETRY).await;
                }
                Ok(())
            }
            ExportStep::Finish(_) => Ok(()),
        }
    }

    /// Tells a standby that the keys may be deleted from here on.
    async fn mark_stream(&mut self) -> Result<()> {
        let data_id = self.context.group.borrow().standby.as_ref().and_then(|standby| standby.data_id.clone());
        let Some(marker) = data_id.map(|id| move_marker(&id, self.context.ownership().version)) else { return Ok(()) };
        Ok(cmd("DEBUG").arg(&["REPLICATE", "PING", &marker]).exec_async(&mut self.engine).await?)
    }

    async fn copy(&mut self) -> Result<()> {
        let Self { context, engine, migration, password, target, link, .. } = self;
        let done = Notify::new();
        let keys = async {
            let mut remote = context.remote(*target, password).await?;
            libraries::copy(engine, &mut remote).await?;
            match migration.method {
                MigrationMethod::Export => atomic::export(context, engine, migration, password).await?,
                _ => key_by_key::copy(context, remote, *target, &migration.slots, password).await?,
            }
            done.notify_one();
            anyhow::Ok(())
        };
        let syncs = async {
            while timeout(SYNC_INTERVAL, done.notified()).await.is_err() {
                ask(link, &MigrationRequest::Sync).await?;
            }
            Ok(())
        };
        tokio::try_join!(keys, syncs).map(drop)
    }

    /// Unlike an engine that hears of a new owner, this one keeps the keys. They may be needed again.
    async fn release(&mut self, forced: bool) -> Result<()> {
        let exports = self.migration.method == MigrationMethod::Export;
        let limit = Instant::now() + if self.is_claimed { GOSSIP_TIME } else { Duration::ZERO };
        loop {
            let view = read_view(&mut self.engine).await?;
            let held = self.migration.slots.within(&view.me.slots);
            if held.is_empty() || (exports && !forced) {
                return Ok(());
            }
            if Instant::now() < limit {
                sleep(Duration::from_millis(2)).await;
                continue;
            }
            let mut commands = pipeline(&[ClusterOp::DeleteSlots(held.clone())]);
            self.context.gate.hold_for_move(true);
            // In Valkey this is a write, and the target tells every node at once anyway.
            if !forced && !key_by_key::is_valkey(&mut self.engine).await? {
                set_slots(&mut commands, &held, &["NODE", &self.migration.to]);
            }
            return Ok(commands.atomic().exec_async(&mut self.engine).await?);
        }
    }

    async fn resume(&mut self) -> Result<()> {
        if self.migration.method == MigrationMethod::Export {
            atomic::cancel(&mut self.engine).await?;
        }
        let mut pause = self.context.pause.lock().await;
        pause.moving = false;
        pause.apply(&mut self.engine).await?;
        self.context.gate.hold_for_move(false);
        Ok(())
    }
}

async fn ask(link: &mut Link, request: &MigrationRequest) -> Result<()> {
    link.send(&Frame::MigrationRequest(request.clone())).await?;
    loop {
        match link.receive().await.context("the connection to the target has ended")? {
            Frame::MigrationResponse(None) => return Ok(()),
            Frame::MigrationResponse(Some(cause)) => bail!("the target refuses: {cause}"),
            _ => {}
        }
    }
}
