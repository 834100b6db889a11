//! The operator's metrics. Those that controller-runtime has too go by its names, so that its dashboards work.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use larder_telemetry::series::Snapshot;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};

use super::{Kind, Labels, Outcome, tally::Tally};

const RESULTS: [&str; 4] = ["success", "requeue_after", "requeue", "error"];

pub struct Metrics {
    registry: Mutex<Registry>,
    reconciles: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
    workers: Family<Labels, Gauge>,
    active: Family<Labels, Gauge>,
    depth: Family<Labels, Gauge>,
    adds: Family<Labels, Counter>,
    retries: Family<Labels, Counter>,
    waits: Family<Labels, Histogram>,
    work: Family<Labels, Histogram>,
    events: Family<Labels, Counter>,
    repairs: Family<Labels, Counter>,
    conflicts: Family<Labels, Counter>,
    pub leading: Gauge,
    pub resources: Tally,
}

pub fn durations() -> Family<Labels, Histogram> {
    // With a bound at 2 s, which is the objective for a reconcile and the limit for a webhook.
    const BOUNDS: [f64; 14] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0];
    Family::new_with_constructor(|| Histogram::new(BOUNDS))
}

fn add<M: Metric + Clone>(registry: &Mutex<Registry>, name: &str, help: &str, metric: M) -> M {
    registry.lock().unwrap_or_else(PoisonError::into_inner).register(name, help, metric.clone());
    metric
}

fn of_kind(kind: Kind) -> Labels {
    vec![("kind", kind.to_string())]
}

fn of_controller(name: &str) -> Labels {
    vec![("controller", name.into())]
}

fn of_queue(name: &str) -> Labels {
    vec![("controller", name.into()), ("name", name.into())]
}

impl Default for Metrics {
    fn default() -> Self {
        let to = Mutex::default();
        let metrics = Self {
            reconciles: add(&to, "controller_runtime_reconcile", "Reconciles, by result", Family::default()),
            errors: add(&to, "controller_runtime_reconcile_errors", "Reconciles that failed", Family::default()),
            seconds: add(&to, "controller_runtime_reconcile_time_seconds", "The time of a reconcile", durations()),
            workers: add(&to, "controller_runtime_max_concurrent_reconciles", "Workers", Family::default()),
            active: add(&to, "controller_runtime_active_workers", "Workers in a reconcile", Family::default()),
            depth: add(&to, "workqueue_depth", "Resources that wait for a worker", Family::default()),
            adds: add(&to, "workqueue_adds", "Resources that were queued", Family::default()),
            retries: add(&to, "workqueue_retries", "Resources queued again after a failure", Family::default()),
            waits: add(&to, "workqueue_queue_duration_seconds", "The wait for a worker", durations()),
            work: add(&to, "workqueue_work_duration_seconds", "The time with a worker", durations()),
            events: add(&to, "larder_watch_events", "Watch events, queued or filtered", Family::default()),
            repairs: add(&to, "larder_drift_repairs", "Children repaired after others' changes", Family::default()),
            conflicts: add(&to, "larder_status_conflicts", "Status writes that met a newer version", Family::default()),
            leading: add(&to, "leader_election_master_status", "1 if this replica leads", Gauge::default()),
            resources: Tally::default(),
            registry: to,
        };
        // A counter that first appears as 1 has no rate.
        Kind::CHILDREN.into_iter().for_each(|kind| drop(metrics.repairs.get_or_create(&of_kind(kind))));
        Kind::ROOTS.into_iter().for_each(|kind| drop(metrics.conflicts.get_or_create(&of_kind(kind))));
        metrics
    }
}

impl Metrics {
    pub fn add<M: Metric + Clone + Default>(&self, name: &str, help: &str) -> M {
        self.add_with(name, help, M::default())
    }

    pub fn add_with<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        add(&self.registry, name, help, metric)
    }

    pub fn encode(&self) -> String {
        let mut snapshot = Snapshot::default();
        if self.leading.get() == 1 {
            self.resources.describe(&mut snapshot);
        }
        let (untraced, dropped) = (larder_telemetry::untraced_lines(), larder_telemetry::dropped_lines());
        snapshot.add_one(
            "larder_log_lines_without_trace_id_total",
            "Lines of a reconcile in no trace",
            Some(untraced as f64),
        );
        snapshot.add_one("larder_log_lines_dropped_total", "Lines lost to a slow reader", Some(dropped as f64));
        snapshot.encode(&self.registry.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn of_result(&self, controller: &str, result: &str) -> Counter {
        self.reconciles.get_or_create(&[of_controller(controller), vec![("result", result.into())]].concat()).clone()
    }

    pub(super) fn has_workers(&self, controller: &str, workers: usize) {
        self.workers.get_or_create(&of_controller(controller)).set(workers as i64);
        self.depth.get_or_create(&of_queue(controller)).set(0);
        drop(self.errors.get_or_create(&of_controller(controller)));
        RESULTS.into_iter().for_each(|result| drop(self.of_result(controller, result)));
    }

    pub(super) fn queued(&self, controller: &str, depth: usize) {
        self.adds.get_or_create(&of_queue(controller)).inc();
        self.depth.get_or_create(&of_queue(controller)).set(depth as i64);
    }

    pub(super) fn taken(&self, controller: &str, depth: usize, waited: Duration) {
        self.depth.get_or_create(&of_queue(controller)).set(depth as i64);
        self.waits.get_or_create(&of_queue(controller)).observe(waited.as_secs_f64());
        self.active.get_or_create(&of_controller(controller)).inc();
    }

    pub(super) fn reconciled(&self, controller: &str, result: &Outcome, took: Duration) {
        let [success, later, race, error] = RESULTS;
        let outcome = match result {
            Ok(None) => success,
            Ok(Some(_)) => later,
            Err(failure) if failure.error.is_race() => race,
            Err(_) => error,
        };
        self.of_result(controller, outcome).inc();
        self.active.get_or_create(&of_controller(controller)).dec();
        self.seconds.get_or_create(&of_controller(controller)).observe(took.as_secs_f64());
        self.errors.get_or_create(&of_controller(controller)).inc_by((outcome == error).into());
        self.work.get_or_create(&of_queue(controller)).observe(took.as_secs_f64());
        self.retries.get_or_create(&of_queue(controller)).inc_by(result.is_err().into());
    }

    pub(super) fn watched(&self, kind: Kind, result: &str) {
        self.events.get_or_create(&vec![("kind", kind.to_string()), ("result", result.into())]).inc();
    }

    pub fn repaired(&self, kind: Kind) {
        self.repairs.get_or_create(&of_kind(kind)).inc();
    }

    pub fn status_conflict(&self, kind: Kind) {
        self.conflicts.get_or_create(&of_kind(kind)).inc();
    }
}
