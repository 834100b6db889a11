//! Carries out a move of slots, and does the target's part in another pod's.

mod atomic;
mod key_by_key;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use larder_protocol::{
    shards::{Ask, Method, Node, Order, Transfer},
    wire::MAX_FRAME,
};
use larder_telemetry::event;
use redis::{Value, aio::MultiplexedConnection, cmd, from_redis_value};
use tokio::{task::AbortHandle, time::Instant};
use tracing::{Instrument, info, warn};

use super::{
    orders::{look, set_slots},
    peers::{Call, Peers},
};
use crate::causes::explain;
use crate::redis::{
    Event,
    agent::Agent,
    engine::{self, Accounts, shortened},
};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3);
/// The next move may be another pod's, or there may be none.
const FAILURE_STANDS_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Mover {
    worker: Option<AbortHandle>,
    failure: Option<(String, Instant)>,
    stopping: Arc<AtomicBool>,
}

struct Job {
    transfer: Transfer,
    engine: MultiplexedConnection,
    accounts: Accounts,
    /// The target's engine.
    address: (String, u16),
    stopping: Arc<AtomicBool>,
}

impl Mover {
    /// Whether it is at work, and why the last move failed.
    pub fn state(&self) -> (bool, Option<String>) {
        (
            self.worker.is_some(),
            self.failure.as_ref().filter(|(_, at)| at.elapsed() < FAILURE_STANDS_FOR).map(|(cause, _)| cause.clone()),
        )
    }

    pub fn begin(&mut self, transfer: Transfer, agent: &Agent, node: &Node) {
        let is_resting = self.failure.as_ref().is_some_and(|(_, at)| at.elapsed() < PAUSE_AFTER_FAILURE);
        let driver = if transfer.method == Method::Import { &transfer.to } else { &transfer.from };
        if self.worker.is_some() || is_resting || node.id() != driver {
            return;
        }
        let (peers, port) = (Peers(agent.credentials.borrow().clone()), agent.settings.engine_port());
        let (accounts, stopping, events) = (agent.accounts(), self.stopping.clone(), agent.events.clone());
        let work = async move {
            let mut engine = engine::connect(&accounts.operator_password).await?;
            let view = look(&mut engine).await?;
            // An order that was repeated may come after its move.
            if view.find(&transfer.from).is_none_or(|source| !transfer.slots.without(&source.slots).is_empty()) {
                return Ok(());
            }
            let address = view.find(&transfer.to).and_then(|it| it.address).context("the target is unknown")?;
            info!(event = event::RESHARDING, slots = %transfer.slots, "{}", Order::Move(transfer.clone()));
            let mut job = Job { transfer, engine, accounts, address: (address.to_string(), port), stopping };
            if job.transfer.method == Method::Import {
                return job.import().await;
            }
            let mut target = peers.call(address).await.context("cannot reach the target's agent")?;
            job.share_libraries(&mut target).await?;
            if job.transfer.method == Method::Export { job.export().await } else { job.move_keys(&mut target).await }
        };
        let task = async move { drop(events.send(Event::Moved(work.await))) };
        self.worker = Some(tokio::spawn(task.in_current_span()).abort_handle());
    }

    pub fn end(&mut self, outcome: Result<()>) {
        self.worker = None;
        self.failure = outcome.err().map(|error| (shortened(&explain(&error)), Instant::now()));
        if let Some((error, _)) = &self.failure {
            warn!(event = event::RESHARDING, error, "a move of slots has failed");
        }
    }

    /// It stops as soon as no slot is half moved.
    pub fn wind_down(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Its engine has ended.
    pub fn abort(&mut self) {
        self.worker.take().into_iter().for_each(|worker| worker.abort());
    }
}

impl Job {
    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// Each primary has functions of its own, so a new shard would have none for its keys.
    async fn share_libraries(&mut self, target: &mut Call) -> Result<()> {
        let libraries: Vec<Fields> = cmd("FUNCTION").arg(&["LIST", "WITHCODE"]).query_async(&mut self.engine).await?;
        for library in libraries {
            match text(&library, "library_code") {
                code if code.len() < MAX_FRAME / 2 => target.ask(Ask::Library(code)).await?,
                _ => warn!(
                    event = event::RESHARDING,
                    "the library {} is too large to copy",
                    text(&library, "library_name")
                ),
            }
        }
        Ok(())
    }
}

type Fields = HashMap<String, Value>;

fn text(fields: &Fields, name: &str) -> String {
    fields.get(name).and_then(|value| from_redis_value(value.clone()).ok()).unwrap_or_default()
}

/// Gives the cause of a refusal. A pod that is not `ready` begins nothing.
pub async fn answer(ask: Ask, ready: bool) -> Option<String> {
    let work = async {
        let engine = &mut engine::connect_anew().await?;
        match ask {
            Ask::Library(code) => match cmd("FUNCTION").arg("LOAD").arg(code).exec_async(engine).await {
                Err(error) if error.detail().is_some_and(|words| words.contains("already exists")) => Ok(()),
                loaded => Ok(loaded?),
            },
            Ask::Import { slots, from } => {
                let view = look(engine).await?;
                ensure!(ready || view.marks.iter().any(|mark| slots.contains(mark.slot)), "it is not ready");
                // An engine takes no key of a slot with no owner, and hears of no owner while it imports one.
                let unowned = slots.iter().filter(|slot| view.owner_of(*slot).is_none()).collect();
                set_slots(engine, &unowned, &["NODE", &from]).await?;
                set_slots(engine, &slots, &["IMPORTING", &from]).await
            }
            Ask::Own(slots) => {
                let me = look(engine).await?.me.id;
                set_slots(engine, &slots, &["NODE", &me]).await
            }
        }
    };
    work.await.err().map(|error: anyhow::Error| shortened(&explain(&error)))
}
