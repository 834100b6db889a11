//! The target's part in a move.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use anyhow::{Context, Error, Result, bail};
use larder_link::Link;
use larder_protocol::{
    shards::{
        MigrationMethod, MigrationRequest, SlotMigration,
        agent::{Import, ImportStep, plan_claim},
    },
    wire::Frame,
};
use redis::{RedisResult, aio::MultiplexedConnection};
use tokio::time::{sleep, timeout};

use super::{atomic, context::TaskContext, purge};
use crate::{
    error_chain::one_line,
    redis::{
        cluster::commands::{announce, apply, read_view},
        event::ImportRequest,
        gate::wait_for_replicas,
    },
};

const POLL: Duration = Duration::from_millis(2);
/// The replicas may be this far behind while keys are being copied.
const SYNC_LIMIT: Duration = Duration::from_secs(60);

struct Target<'a> {
    context: &'a TaskContext,
    engine: MultiplexedConnection,
    migration: SlotMigration,
    link: Link,
    /// Those that could take over when the move began. One that falls behind must catch up, or the keys would have one copy.
    replicas: BTreeSet<IpAddr>,
}

pub async fn run(context: &TaskContext, engine: MultiplexedConnection, request: ImportRequest) -> Result<()> {
    let ImportRequest { link, migration, .. } = request;
    let mut machine = Import::new(migration.clone(), &context.ownership());
    let replicas = context.group.borrow().replicas.iter().copied().collect();
    let mut target = Target { context, engine, migration, link, replicas };
    loop {
        let result = match machine.current() {
            ImportStep::Finish(result) => {
                if let Err(error) = result {
                    let _ = target.link.send(&Frame::MigrationResponse(Some(error.clone()))).await;
                }
                return result.clone().map_err(Error::msg);
            }
            ImportStep::Answer => target.answer().await.map(Some),
            step => target.execute(step).await.map(|()| None),
        };
        machine.step(result.map_err(|error| one_line(&error)), &context.ownership());
    }
}

impl Target<'_> {
    async fn answer(&mut self) -> Result<MigrationRequest> {
        self.link.send(&Frame::MigrationResponse(None)).await?;
        // Longer than the source waits, so that it has let go of the slots before they are claimed without it.
        let next = timeout(self.context.patience() * 5 / 4, self.link.receive()).await;
        match next.context("the source has fallen silent")?.context("the connection to the source has ended")? {
            Frame::MigrationRequest(request) => Ok(request),
            _ => bail!("the source has sent something other than a request"),
        }
    }

    async fn execute(&mut self, step: &ImportStep) -> Result<()> {
        let context = self.context;
        match step {
            ImportStep::Record(ownership) => context.record(ownership).await,
            ImportStep::Open => context.unless_stopped(self.open()).await,
            ImportStep::Keep if self.migration.method == MigrationMethod::Export => {
                context.unless_stopped(atomic::keep_keys(&mut self.engine)).await
            }
            ImportStep::Sync => {
                let replicas = || self.replicas.iter().chain(&context.group.borrow().replicas).copied().collect();
                let synced = timeout(SYNC_LIMIT, wait_for_replicas(&mut self.engine, replicas));
                context.unless_stopped(async { synced.await.context("a replica does not catch up")? }).await
            }
            ImportStep::Claim => loop {
                // The Lease has decided, so no error is a reason to give up.
                match self.try_claim().await {
                    _ if !context.is_primary() => bail!("this pod is no longer the primary"),
                    Ok(true) => {
                        let _ = self.link.send(&Frame::MigrationResponse(None)).await;
                        return Ok(());
                    }
                    Ok(false) | Err(_) => sleep(POLL).await,
                }
            },
            ImportStep::Keep | ImportStep::Answer | ImportStep::Finish(_) => Ok(()),
        }
    }

    async fn open(&mut self) -> Result<()> {
        let (engine, slots) = (&mut self.engine, &self.migration.slots);
        purge::delete_keys(engine, slots).await?;
        match self.migration.method {
            MigrationMethod::Export => Ok(atomic::hold_takeover().exec_async(engine).await?),
            _ => purge::open(engine, slots).await,
        }
    }

    /// Returns whether the engine serves the slots now.
    async fn try_claim(&mut self) -> RedisResult<bool> {
        let engine = &mut self.engine;
        let view = read_view(engine).await?;
        if view.me.follows.is_some() || !self.context.is_primary() {
            return Ok(false);
        }
        apply(engine, &plan_claim(&view, &self.migration.slots)).await?;
        announce(engine, &view).await.map(|()| true)
    }
}
