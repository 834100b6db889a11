//! The main loop of an agent in a sharded cluster. It reports what its engine knows and carries out orders.
//!
//! By itself it does only what must not wait for the operator: it finds a successor for a primary that stops, and
//! opens the ports of an engine whose role is certain.

mod gauge;
mod moves;
mod orders;
mod peers;
mod succession;

use std::{fs, path::Path, time::Duration};

use larder_protocol::{
    launch::DATA_DIR,
    shards::{Data, Node, Order, Succession, View},
};
use larder_telemetry::event;
pub use moves::answer;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::{Instant, MissedTickBehavior, interval, sleep_until},
};
use tracing::{Instrument, info, warn};

use self::{gauge::Gauge, moves::Mover, orders::Orders, peers::Peers, succession::Departure};
use super::{
    Args, Event,
    agent::Agent,
    engine::{NODES_FILE, News, Reading},
    restore::Stage,
    stamp::AOF_MANIFEST,
    traces,
};
use crate::probes::Health;

/// The engine is sampled this often, and more often for a while after any change.
const AT_REST: Duration = Duration::from_millis(400);
const ALERT: Duration = Duration::from_millis(50);
const ALERT_FOR: Duration = Duration::from_secs(1);
const CHORES: Duration = Duration::from_secs(1);

struct Shell {
    agent: Agent,
    gauge: Gauge,
    node: Option<Node>,
    orders: Orders,
    mover: Mover,
    departure: Option<Departure>,
    /// By its own file, it has slots and no replica that could have newer data.
    is_alone: bool,
    alert_until: Instant,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let (events, mut inbox) = mpsc::unbounded_channel();
    let mut shell = Shell {
        orders: Orders::start(events.clone()),
        agent: Agent::start(args, events).await?,
        gauge: Gauge::default(),
        node: None,
        mover: Mover::default(),
        departure: None,
        is_alone: false,
        alert_until: Instant::now(),
    };
    shell.before_a_run();
    let (mut chores, mut sampled) = (interval(CHORES), Instant::now());
    chores.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !shell.may_stop() {
        let stage = shell.agent.restore.stage.clone();
        let pause = if Instant::now() < shell.alert_until || shell.departure.is_some() { ALERT } else { AT_REST };
        tokio::select! {
            Some(event) = inbox.recv() => shell.handle(event),
            ended = shell.agent.engine.keep_running(stage != Stage::Over), if stage != Stage::Waiting => {
                if let Some(node) = shell.node.as_ref().filter(|node| node.owns_slots()) {
                    shell.agent.traces.replace(&node.view.me);
                }
                shell.agent.engine_ended(ended, &stage)?;
                shell.before_a_run();
            }
            _ = terminate.recv() => shell.depart(),
            () = sleep_until(sampled + pause) => {
                sampled = Instant::now();
                shell.agent.engine.sample();
            }
            due = chores.tick() => shell.do_chores(due),
        }
        shell.report();
    }
    shell.agent.engine.stop().await;
    Ok(())
}

impl Shell {
    fn peers(&self) -> Peers {
        Peers(self.agent.credentials.borrow().clone())
    }

    fn span(&self) -> tracing::Span {
        traces::span(self.agent.traces.context())
    }

    /// An engine with no data must not come back under the ID that had some: it gets a new one.
    fn before_a_run(&mut self) {
        let data = Path::new(DATA_DIR);
        let last = fs::read_to_string(data.join(NODES_FILE)).ok().and_then(|text| View::parse(&text));
        let last = last.filter(|view| !view.me.slots.is_empty());
        let has_data =
            self.agent.args.persistent && data.join(AOF_MANIFEST).exists() && self.agent.restore.stage == Stage::Over;
        if !has_data {
            let _ = fs::remove_file(data.join(NODES_FILE));
        }
        self.is_alone = has_data && last.as_ref().is_some_and(|view| view.my_replicas().next().is_none());
        if let Some(view) = last {
            tokio::spawn(succession::pass_on(self.peers(), view, Succession::Takeover).instrument(self.span()));
        }
        (self.node, self.gauge) = (None, Gauge::default());
        self.mover.abort();
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Change(change) => self.agent.traces.hear(change),
            Event::Task(task) => self.agent.start_task(*task),
            Event::TaskEnded(id, outcome) => self.agent.end_task(&id, outcome),
            Event::Briefing(briefing) => {
                self.agent.hear(&briefing);
                self.agent.review_restore(None);
            }
            Event::Order(order) => self.obey(order),
            Event::Obeyed => self.be_alert(),
            Event::Moved(outcome) => {
                self.span().in_scope(|| self.mover.end(outcome));
                self.be_alert();
            }
            Event::Engine(number, _) if !self.agent.engine.is_current(number) => {}
            Event::Engine(_, News::Taken(taken)) => self.agent.report_taken(taken),
            Event::Engine(_, News::Busy) => self.gauge.busy = Some(Instant::now()),
            Event::Engine(_, News::Reading(reading)) => self.take(*reading),
            Event::Engine(..)
            | Event::Input(_)
            | Event::Met(_)
            | Event::Follow(..)
            | Event::Following(_)
            | Event::CaughtUp => {}
        }
    }

    fn be_alert(&mut self) {
        self.alert_until = Instant::now() + ALERT_FOR;
        self.agent.engine.sample();
    }

    fn obey(&mut self, order: Order) {
        let Some(node) = self.node.as_ref().filter(|_| self.departure.is_none()) else { return };
        match &order {
            Order::Serve(id) if id == node.id() && node.is_primary() && self.agent.engine.serve() => {
                self.span().in_scope(|| info!(event = event::TOPOLOGY, "{order}"));
                self.be_alert();
            }
            Order::Serve(_) => {}
            Order::Move(transfer) if Some(transfer.shards) == self.agent.settings.shards => {
                self.span().in_scope(|| self.mover.begin(transfer.clone(), &self.agent, node));
            }
            Order::Move(_) => {}
            _ => {
                if let (Order::Succeed { how, .. }, Some(primary)) = (&order, node.view.my_primary()) {
                    self.gauge.asked = Some(*how);
                    self.agent.traces.replace(primary);
                }
                self.orders.give(order, self.span());
            }
        }
    }

    fn take(&mut self, reading: Reading) {
        self.agent.engine.note_answer();
        let timeout = Duration::from_millis(self.agent.settings.node_timeout_ms());
        let Some(mut node) = self.gauge.read(reading, self.node.as_ref(), timeout) else {
            self.node.take_if(|_| self.gauge.loading);
            return;
        };
        (node.moving, node.move_failure) = self.mover.state();
        let before = self.node.take().unwrap_or_default();
        if node != before {
            self.alert_until = Instant::now() + ALERT_FOR;
        }
        if let Some(primary) = before.view.my_primary().filter(|_| node.is_primary() && node.id() == before.id()) {
            self.agent.traces.replace(primary);
            let epoch = node.view.me.epoch;
            self.span().in_scope(|| info!(event = event::PROMOTION, "promoted to primary of epoch {epoch}"));
            self.orders.mark_strays(self.span());
        } else if node.linked && !(before.linked && before.view.me.follows == node.view.me.follows) {
            let primary = node.view.me.follows.as_deref().unwrap_or_default();
            self.span().in_scope(|| info!(event = event::REPLICATION, "in sync with the primary {primary:.8}"));
        } else if before.serving && node.serving && (node.linked || node.is_primary()) && self.departure.is_none() {
            self.agent.traces.settle();
        }
        if node.linked || (self.is_alone && node.owns_slots()) {
            self.agent.engine.serve();
        }
        self.node = Some(node);
    }

    fn do_chores(&mut self, due: Instant) {
        if due.elapsed() > CHORES {
            self.gauge.woke = Some(Instant::now());
        }
        if self.agent.do_chores() {
            self.agent.review_restore(None);
        }
        if self.gauge.is_hung(Duration::from_millis(self.agent.settings.hang_ms), self.node.as_ref()) {
            self.span().in_scope(|| warn!(event = event::CRASH, "killed the engine: it hung"));
            self.agent.engine.kill();
        }
    }

    fn depart(&mut self) {
        if let Some(node) = self.node.as_ref().filter(|node| node.owns_slots()) {
            self.agent.traces.replace(&node.view.me);
        }
        self.agent.traces.asked_to_stop();
        self.mover.wind_down();
        self.departure.get_or_insert_with(|| Departure::new(self.agent.args.handover_time()));
    }

    fn may_stop(&mut self) -> bool {
        let Some(mut departure) = self.departure.take() else { return false };
        let may_stop = self.span().in_scope(|| departure.advance(self.node.as_ref(), &self.agent, self.peers()));
        self.departure = Some(departure);
        may_stop
    }

    fn report(&mut self) {
        let timeout = Duration::from_millis(self.agent.settings.node_timeout_ms());
        let mut status = self.gauge.status(self.node.as_ref());
        status.ready = self.departure.is_none()
            && self.gauge.silence().is_some_and(|time| time < timeout)
            && self.node.as_ref().is_some_and(|it| it.serving && (it.is_primary() || it.data == Data::Fresh));
        self.agent.health.send_replace(Health { live: true, ready: status.ready });
        let traceparent = self.agent.traces.news();
        self.agent.report.send_if_modified(|report| {
            let differs = (&report.status, &report.node, &report.traceparent) != (&status, &self.node, &traceparent);
            if differs {
                (report.status, report.node, report.traceparent) = (status, self.node.clone(), traceparent);
            }
            differs
        });
    }
}
