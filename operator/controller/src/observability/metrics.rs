//! The operator's metrics. Where controller-runtime has the same metric, it has that name, so its dashboards work.

use std::{
    fmt::Display,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use larder_telemetry::series::{Labels, MetricSet};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};

use super::resource_metrics::ResourceMetrics;

/// How a reconcile ended, as controller-runtime counts it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReconcileOutcome {
    Success,
    RequeueAfter,
    /// It lost a race, and is repeated.
    Requeue,
    Error,
}

/// The `result` label of each [`ReconcileOutcome`], in order.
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
    pub resources: ResourceMetrics,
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

fn of_kind(kind: impl Display) -> Labels {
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
        Self {
            reconciles: add(&to, "controller_runtime_reconcile", "Reconciles, by result", Family::default()),
            errors: add(&to, "controller_runtime_reconcile_errors", "Reconciles that failed", Family::default()),
            seconds: add(&to, "controller_runtime_reconcile_time_seconds", "The time of a reconcile", durations()),
            workers: add(&to, "controller_runtime_max_concurrent_reconciles", "Workers", Family::default()),
            active: add(&to, "controller_runtime_active_workers", "Workers in a reconcile", Family::default()),
            depth: add(&to, "workqueue_depth", "Resources that wait for a worker", Family::default()),
            adds: add(&to, "workqueue_adds", "Resources that were queued", Family::default()),
            retries: add(&to, "workqueue_retries", "Resources queued again after a failure", Family::default()),
            waits: add(&to, "workqueue_queue_duration_seconds", "The wait for a worker", durations()),
            work: add(
                &to,
                "workqueue_work_duration_seconds",
                "The time that a worker spent on a resource",
                durations(),
            ),
            events: add(&to, "larder_watch_events", "Watch events, queued or filtered", Family::default()),
            repairs: add(&to, "larder_drift_repairs", "Children repaired after others' changes", Family::default()),
            conflicts: add(
                &to,
                "larder_status_conflicts",
                "Status writes that failed with a conflict",
                Family::default(),
            ),
            leading: add(&to, "leader_election_master_status", "1 if this replica leads", Gauge::default()),
            resources: ResourceMetrics::default(),
            registry: to,
        }
    }
}

impl Metrics {
    /// Starts the counters of these kinds at 0, since a counter that first appears as 1 has no rate.
    pub fn declare_kinds(&self, roots: &[impl Display], children: &[impl Display]) {
        children.iter().for_each(|kind| drop(self.repairs.get_or_create(&of_kind(kind))));
        roots.iter().for_each(|kind| drop(self.conflicts.get_or_create(&of_kind(kind))));
    }

    pub fn add<M: Metric + Clone + Default>(&self, name: &str, help: &str) -> M {
        self.add_with(name, help, M::default())
    }

    pub fn add_with<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        add(&self.registry, name, help, metric)
    }

    pub fn encode(&self) -> String {
        let mut snapshot = MetricSet::default();
        if self.leading.get() == 1 {
            self.resources.describe(&mut snapshot);
        }
        let (untraced, dropped) = (larder_telemetry::untraced_lines(), larder_telemetry::dropped_lines());
        snapshot.add_one(
            "larder_log_lines_without_trace_id_total",
            "Log lines of a reconcile that had no trace ID",
            Some(untraced as f64),
        );
        snapshot.add_one(
            "larder_log_lines_dropped_total",
            "Log lines dropped because the log was read too slowly",
            Some(dropped as f64),
        );
        snapshot.encode(&self.registry.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn of_result(&self, controller: &str, result: &str) -> Counter {
        self.reconciles.get_or_create(&[of_controller(controller), vec![("result", result.into())]].concat()).clone()
    }

    pub fn set_workers(&self, controller: &str, workers: usize) {
        self.workers.get_or_create(&of_controller(controller)).set(workers as i64);
        self.active.get_or_create(&of_controller(controller)).set(0);
        self.depth.get_or_create(&of_queue(controller)).set(0);
        drop(self.errors.get_or_create(&of_controller(controller)));
        RESULTS.into_iter().for_each(|result| drop(self.of_result(controller, result)));
    }

    pub fn queued(&self, controller: &str, depth: usize) {
        self.adds.get_or_create(&of_queue(controller)).inc();
        self.depth.get_or_create(&of_queue(controller)).set(depth as i64);
    }

    pub fn dequeued(&self, controller: &str, depth: usize, waited: Duration) {
        self.depth.get_or_create(&of_queue(controller)).set(depth as i64);
        self.waits.get_or_create(&of_queue(controller)).observe(waited.as_secs_f64());
        self.active.get_or_create(&of_controller(controller)).inc();
    }

    pub fn reconciled(&self, controller: &str, outcome: ReconcileOutcome, took: Duration) {
        self.of_result(controller, RESULTS[outcome as usize]).inc();
        self.active.get_or_create(&of_controller(controller)).dec();
        self.seconds.get_or_create(&of_controller(controller)).observe(took.as_secs_f64());
        self.errors.get_or_create(&of_controller(controller)).inc_by((outcome == ReconcileOutcome::Error).into());
        self.work.get_or_create(&of_queue(controller)).observe(took.as_secs_f64());
        let is_retried = matches!(outcome, ReconcileOutcome::Requeue | ReconcileOutcome::Error);
        self.retries.get_or_create(&of_queue(controller)).inc_by(is_retried.into());
    }

    /// The failed reconciles of these controllers.
    pub fn errors_of(&self, controllers: &[&str]) -> u64 {
        controllers.iter().map(|controller| self.errors.get_or_create(&of_controller(controller)).get()).sum()
    }

    pub fn watched(&self, kind: impl Display, result: &str) {
        self.events.get_or_create(&vec![("kind", kind.to_string()), ("result", result.into())]).inc();
    }

    pub fn repaired(&self, kind: impl Display) {
        self.repairs.get_or_create(&of_kind(kind)).inc();
    }

    pub fn status_conflict(&self, kind: impl Display) {
        self.conflicts.get_or_create(&of_kind(kind)).inc();
    }
}
