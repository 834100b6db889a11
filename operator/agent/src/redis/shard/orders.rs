//! Carries out the orders that take a command or two, one after the other, each after a fresh look at the engine.

use std::time::Duration;

use anyhow::{Context, Result};
use larder_protocol::{
    launch::{BUS_PORT, REDIS_PORT},
    shards::{Method, Order, Slots, Succession, View},
};
use larder_telemetry::event;
use redis::{aio::MultiplexedConnection, cmd, pipe};
use tokio::{sync::mpsc, time::Instant};
use tracing::{Instrument, Span, info, warn};

use crate::redis::{
    Event, Events,
    engine::{self, Info},
};

/// The operator repeats what it has yet to see done. An engine would begin anew each time.
const DONE_FOR: Duration = Duration::from_secs(1);
/// A handover that fails leaves the primary paused for ten seconds.
const HANDOVER_DONE_FOR: Duration = Duration::from_secs(12);
const BACKLOG: usize = 8;

pub struct Orders {
    /// With no order, it is the search for stray keys.
    queue: mpsc::Sender<(Option<Order>, Span)>,
    recent: Vec<(Order, Instant)>,
}

impl Orders {
    pub fn start(events: Events) -> Self {
        let (queue, mut next) = mpsc::channel::<(Option<Order>, Span)>(BACKLOG);
        tokio::spawn(async move {
            while let Some((order, span)) = next.recv().await {
                if let Err(error) = carry_out(order.as_ref()).instrument(span.clone()).await {
                    let what = order.map_or("looking for stray keys".into(), |order| order.to_string());
                    span.in_scope(|| {
                        warn!(event = event::TOPOLOGY, error = crate::causes::explain(&error), "failed in {what}")
                    });
                }
                let _ = events.send(Event::Obeyed);
            }
        });
        Self { queue, recent: Vec::new() }
    }

    pub fn give(&mut self, order: Order, span: Span) {
        self.recent.retain(|(_, until)| Instant::now() < *until);
        if self.recent.iter().all(|(recent, _)| *recent != order) {
            let is_handover = matches!(order, Order::Succeed { how: Succession::Handover, .. });
            self.recent.push((order.clone(), Instant::now() + if is_handover { HANDOVER_DONE_FOR } else { DONE_FOR }));
            let _ = self.queue.try_send((Some(order), span));
        }
    }

    /// To be called when it has become a primary.
    pub fn mark_strays(&mut self, span: Span) {
        self.recent.clear();
        let _ = self.queue.try_send((None, span));
    }
}

pub async fn look(engine: &mut MultiplexedConnection) -> Result<View> {
    View::parse(&cmd("CLUSTER").arg("NODES").query_async::<String>(engine).await?)
        .context("CLUSTER NODES is unreadable")
}

pub async fn set_slots(engine: &mut MultiplexedConnection, slots: &Slots, state: &[&str]) -> Result<()> {
    let mut commands = pipe();
    slots.iter().for_each(|slot| _ = commands.cmd("CLUSTER").arg("SETSLOT").arg(slot).arg(state));
    Ok(if slots.is_empty() { Ok(()) } else { commands.exec_async(engine).await }?)
}

async fn carry_out(order: Option<&Order>) -> Result<()> {
    let engine = &mut engine::connect_anew().await?;
    let view = look(engine).await?;
    let Some(order) = order else { return mark_strays(engine, &view).await };
    let (me, mut commands) = (&view.me, pipe());
    match order {
        Order::Meet(addresses) => addresses.iter().for_each(|address| {
            commands.cmd("CLUSTER").arg("MEET").arg(address.to_string()).arg(REDIS_PORT).arg(BUS_PORT);
        }),
        Order::Forget(ids) => ids.iter().filter(|id| view.find(id).is_some_and(|it| !it.answers)).for_each(|id| {
            commands.cmd("CLUSTER").arg("FORGET").arg(id);
        }),
        Order::Claim(slots) if me.follows.is_none() && slots.iter().all(|slot| view.owner_of(slot).is_none()) => {
            commands.cmd("CLUSTER").arg("ADDSLOTSRANGE").arg(slots.ranges()).cmd("CLUSTER").arg("BUMPEPOCH");
        }
        Order::Follow(id) if me.slots.is_empty() && me.follows.as_ref() != Some(id) => {
            // Keys of slots that it does not own are left over from an earlier time as a primary.
            if me.follows.is_none() {
                commands.cmd("FLUSHALL").arg("ASYNC");
            }
            commands.cmd("CLUSTER").arg("REPLICATE").arg(id);
        }
        Order::Abandon(id) if me.follows.as_ref() == Some(id) => _ = commands.cmd("CLUSTER").arg(&["RESET", "HARD"]),
        Order::Succeed { of, how } if me.follows.as_ref() == Some(of) => {
            let info = Info(cmd("INFO").arg("replication").query_async(engine).await?);
            let linked =
                info.text("master_link_status") == Some("up") && view.my_primary().is_some_and(|it| it.answers);
            if linked == (*how == Succession::Handover) {
                commands.cmd("CLUSTER").arg("FAILOVER").arg((!linked).then_some("TAKEOVER"));
            }
        }
        Order::Unmark(slots) => {
            slots.iter().for_each(|slot| _ = commands.cmd("CLUSTER").arg("SETSLOT").arg(slot).arg("STABLE"))
        }
        _ => {}
    }
    if !commands.is_empty() {
        let event = if matches!(order, Order::Succeed { .. }) { event::ELECTION } else { event::TOPOLOGY };
        info!(event, "{order}");
        commands.exec_async(engine).await?;
    }
    Ok(())
}

/// In Redis, a replica of the target of a move has the keys that arrived, but not the marks. No client would find them.
async fn mark_strays(engine: &mut MultiplexedConnection, view: &View) -> Result<()> {
    if Info(cmd("INFO").arg("server").query_async(engine).await?).method() != Method::KeyByKey {
        return Ok(());
    }
    for owner in view.peers.iter().filter(|peer| !peer.slots.is_empty()) {
        let mut counts = pipe();
        owner.slots.iter().for_each(|slot| _ = counts.cmd("CLUSTER").arg("COUNTKEYSINSLOT").arg(slot));
        let counts: Vec<u64> = counts.query_async(engine).await?;
        let strays: Slots =
            owner.slots.iter().zip(counts).filter(|(_, keys)| *keys > 0).map(|(slot, _)| slot).collect();
        if !strays.is_empty() {
            info!(event = event::TOPOLOGY, "found keys of the half-moved slots {strays}");
            set_slots(engine, &strays, &["IMPORTING", &owner.id]).await?;
        }
    }
    Ok(())
}
