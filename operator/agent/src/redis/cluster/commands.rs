//! Runs the short cluster commands one after the other, each against a fresh `CLUSTER NODES`.

use anyhow::{Context, Result};
use larder_protocol::{
    launch::{BUS_PORT, REDIS_PORT},
    shards::{
        ClusterView, FailoverMode, ShardCommand, Slots,
        agent::{ClusterOp, ShardInput, SlotState, plan_command},
    },
};
use larder_telemetry::event;
use redis::{Pipeline, aio::MultiplexedConnection, cmd, pipe};
use tokio::sync::mpsc;
use tracing::{Instrument, Span, info, warn};

use crate::{
    error_chain::one_line,
    redis::{
        engine::{connection::connect_with_mounted_password, info::Info},
        event::{AgentEvent, EventSender},
    },
};

/// Commands beyond this many are dropped. The operator repeats them.
const BACKLOG: usize = 8;

pub enum QueuedCommand {
    Run(ShardCommand),
    ReopenStraySlots,
}

pub struct CommandQueue(mpsc::Sender<(QueuedCommand, Span)>);

impl CommandQueue {
    pub fn start(events: EventSender) -> Self {
        let (queue, mut next) = mpsc::channel::<(QueuedCommand, Span)>(BACKLOG);
        tokio::spawn(async move {
            while let Some((command, span)) = next.recv().await {
                let (result, description) = match &command {
                    QueuedCommand::Run(command) => (run(command).instrument(span.clone()).await, command.to_string()),
                    QueuedCommand::ReopenStraySlots => {
                        (reopen_stray_slots().instrument(span.clone()).await, "looking for half-moved slots".into())
                    }
                };
                if let Err(error) = result {
                    let error = one_line(&error);
                    span.in_scope(|| warn!(event = event::TOPOLOGY, error, "failed while {description}"));
                }
                let _ = events.send(AgentEvent::Shard(ShardInput::CommandFinished));
            }
        });
        Self(queue)
    }

    pub fn push(&self, command: QueuedCommand, span: Span) {
        let _ = self.0.try_send((command, span));
    }
}

pub async fn read_view(engine: &mut MultiplexedConnection) -> Result<ClusterView> {
    let nodes: String = cmd("CLUSTER").arg("NODES").query_async(engine).await?;
    ClusterView::parse(&nodes).context("cannot parse the reply to CLUSTER NODES")
}

/// Sends the operations in one pipeline.
pub async fn apply(engine: &mut MultiplexedConnection, operations: &[ClusterOp]) -> Result<()> {
    let commands = pipeline(operations);
    Ok(if commands.is_empty() { Ok(()) } else { commands.exec_async(engine).await }?)
}

fn pipeline(operations: &[ClusterOp]) -> Pipeline {
    let mut commands = pipe();
    for operation in operations {
        match operation {
            ClusterOp::Meet(ip) => {
                commands.cmd("CLUSTER").arg("MEET").arg(ip.to_string()).arg(REDIS_PORT).arg(BUS_PORT)
            }
            ClusterOp::Forget(id) => commands.cmd("CLUSTER").arg("FORGET").arg(id),
            ClusterOp::AddSlots(slots) => commands.cmd("CLUSTER").arg("ADDSLOTSRANGE").arg(slots.ranges()),
            ClusterOp::BumpEpoch => commands.cmd("CLUSTER").arg("BUMPEPOCH"),
            ClusterOp::FlushAll => commands.cmd("FLUSHALL").arg("ASYNC"),
            ClusterOp::Replicate(id) => commands.cmd("CLUSTER").arg("REPLICATE").arg(id),
            ClusterOp::ResetHard => commands.cmd("CLUSTER").arg(&["RESET", "HARD"]),
            ClusterOp::Failover(FailoverMode::Handover) => commands.cmd("CLUSTER").arg("FAILOVER"),
            ClusterOp::Failover(FailoverMode::Takeover) => commands.cmd("CLUSTER").arg(&["FAILOVER", "TAKEOVER"]),
            ClusterOp::SetSlots(slots, state) => {
                let (state, node) = match state {
                    SlotState::Importing(id) => ("IMPORTING", Some(id)),
                    SlotState::Migrating(id) => ("MIGRATING", Some(id)),
                    SlotState::Node(id) => ("NODE", Some(id)),
                    SlotState::Stable => ("STABLE", None),
                };
                slots
                    .iter()
                    .fold(&mut commands, |it, slot| it.cmd("CLUSTER").arg("SETSLOT").arg(slot).arg(state).arg(node))
            }
        };
    }
    commands
}

async fn run(command: &ShardCommand) -> Result<()> {
    let engine = &mut connect_with_mounted_password().await?;
    let view = read_view(engine).await?;
    let is_failover = matches!(command, ShardCommand::Failover { .. });
    let link_up = is_failover && Info(cmd("INFO").arg("replication").query_async(engine).await?).is_link_up();
    let operations = plan_command(command, &view, link_up);
    if !operations.is_empty() {
        info!(event = if is_failover { event::ELECTION } else { event::TOPOLOGY }, "{command}");
    }
    apply(engine, &operations).await
}

async fn reopen_stray_slots() -> Result<()> {
    let engine = &mut connect_with_mounted_password().await?;
    for owner in read_view(engine).await?.peers.into_iter().filter(|peer| !peer.slots.is_empty()) {
        let mut counts = pipe();
        owner.slots.iter().for_each(|slot| _ = counts.cmd("CLUSTER").arg("COUNTKEYSINSLOT").arg(slot));
        let counts: Vec<u64> = counts.query_async(engine).await?;
        let strays: Slots =
            owner.slots.iter().zip(counts).filter(|(_, keys)| *keys > 0).map(|(slot, _)| slot).collect();
        if !strays.is_empty() {
            info!(event = event::TOPOLOGY, "found keys of the half-moved slots {strays}");
            apply(engine, &[ClusterOp::SetSlots(strays, SlotState::Importing(owner.id))]).await?;
        }
    }
    Ok(())
}
