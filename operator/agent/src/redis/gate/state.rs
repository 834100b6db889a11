//! What the event loop, the rounds and all clients share.

use std::{
    io,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    task::Waker,
    thread::available_parallelism,
    time::Duration,
};

use larder_protocol::{
    external::AddressBook,
    failover::FailoverInput,
    gate::{CommandTable, Directory, GateEvent, GateRule, Hold, ReleaseTracker},
    standby::StandbyTopology,
};
use tokio::{
    runtime::{Builder, Handle},
    sync::{Notify, watch},
    time::{Instant, sleep},
};

use super::admission::Admission;
use crate::redis::{
    clock,
    event::{AgentEvent, EventSender},
};

/// The engine runs its commands on one thread, which a few of the gate's can keep busy.
const MAX_THREADS: usize = 4;
/// A handover goes ahead without the replies that take longer.
const DRAIN_LIMIT: Duration = Duration::from_millis(250);

pub struct Gate {
    pub runtime: Handle,
    /// The engine is in cluster mode.
    pub(super) sharded: bool,
    /// Replies wait for the replicas. Otherwise the gate only serves the ports that the engine cannot.
    pub gated: bool,
    /// Wakes the task that runs the rounds.
    pub(super) round_wanted: Notify,
    /// That of the rule. Clients that were passed to another pod watch it, and need not wake for each round.
    pub(super) failover_epoch: watch::Sender<u64>,
    /// The clients whose replies are on their way.
    pub(super) busy_clients: AtomicUsize,
    pub admission: Admission,
    state: Mutex<GateState>,
    events: EventSender,
}

#[derive(Default)]
pub(super) struct GateState {
    pub releases: ReleaseTracker,
    pub commands: Arc<CommandTable>,
    pub directory: Directory,
    /// New clients are those of a standby with shards.
    pub serves_standby: bool,
    /// The agent is about to exit.
    pub closing: bool,
    /// Slots are changing their owner.
    pub moving_slots: bool,
    /// In cluster mode: the engine holds the Lease as a replica of an external source, and so has taken no write.
    pub follows_source: bool,
    waiting: Vec<Waker>,
    wakeups: u64,
}

impl Gate {
    pub fn start(events: EventSender, gated: bool, sharded: bool) -> io::Result<Arc<Self>> {
        let threads = (available_parallelism()?.get() / 2).clamp(1, MAX_THREADS);
        let runtime = Builder::new_multi_thread().worker_threads(threads).thread_name("gate").enable_all().build()?;
        Ok(Arc::new(Self {
            // It runs until the process exits.
            runtime: Box::leak(Box::new(runtime)).handle().clone(),
            sharded,
            gated,
            round_wanted: Notify::new(),
            failover_epoch: watch::Sender::default(),
            busy_clients: AtomicUsize::new(0),
            admission: Admission::new(),
            state: Mutex::default(),
            events,
        }))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, GateState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state, and then wakes the clients that wait for a change.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut GateState) -> T) -> T {
        let mut state = self.lock();
        let result = change(&mut state);
        state.wakeups += 1;
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
        result
    }

    pub fn set_rule(&self, rule: GateRule) {
        let epoch = rule.routing.failover_epoch;
        self.failover_epoch.send_if_modified(|known| std::mem::replace(known, epoch) != epoch);
        let wants_round = self.update(|state| {
            state.releases.rule = rule;
            state.releases.wants_round(clock::now())
        });
        // Most changes only renew the permit, and an idle gate's thread need not wake for those.
        if wants_round {
            self.round_wanted.notify_one();
        }
    }

    pub fn set_addresses(&self, addresses: AddressBook) {
        self.lock().directory.outside = addresses;
    }

    pub fn update_standby_topology(&self, change: impl FnOnce(&mut StandbyTopology)) {
        change(&mut self.lock().directory.standby);
    }

    /// Call this while the ports are closed.
    pub fn set_serves_standby(&self, serves: bool) {
        self.lock().serves_standby = serves;
    }

    pub fn hold_for_move(&self, holds: bool) {
        self.update(|state| state.moving_slots = holds);
    }

    /// Clear this before the engine is promoted.
    pub fn set_follows_source(&self, follows: bool) {
        self.lock().follows_source = follows;
    }

    pub(super) fn report(&self, event: GateEvent) {
        let _ = self.events.send(AgentEvent::Failover(FailoverInput::Gate(event)));
    }

    /// If a handover is holding new commands, waits until the earlier ones are answered.
    pub async fn prepare_for_pause(&self) {
        if self.lock().releases.rule.routing.hold == Some(Hold::Handover) {
            self.drain().await;
        }
    }

    async fn drain(&self) {
        let limit = Instant::now() + DRAIN_LIMIT;
        while self.busy_clients.load(Ordering::SeqCst) > 0 && Instant::now() < limit {
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// Closes each connection between two commands, so that every command that has run gets its reply.
    pub async fn close(&self) {
        self.update(|state| state.closing = true);
        self.drain().await;
    }
}

impl GateState {
    /// Wakes the client at the next change. `registered` is that client's, and keeps it from being listed twice.
    pub fn wake_on_change(&mut self, waker: &Waker, registered: &mut Option<u64>) {
        if registered.replace(self.wakeups) != Some(self.wakeups) {
            self.waiting.push(waker.clone());
        }
    }
}
