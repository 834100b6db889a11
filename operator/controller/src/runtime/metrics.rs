//! The operator's metrics. Those that controller-runtime has too go by its names, so that its dashboards work.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use super::{Key, Kind, Outcome};

pub type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Mutex<Registry>,
    reconciles: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
    depth: Family<Labels, Gauge>,
    repairs: Family<Labels, Counter>,
    older_agents: Gauge,
    with_older_agent: Mutex<BTreeSet<(Kind, Key)>>,
    pub leading: Gauge,
}

pub fn durations() -> Family<Labels, Histogram> {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 16)))
}

fn add<M: Metric + Clone>(registry: &Mutex<Registry>, name: &str, help: &str, metric: M) -> M {
    registry.lock().unwrap_or_else(PoisonError::into_inner).register(name, help, metric.clone());
    metric
}

impl Default for Metrics {
    fn default() -> Self {
        let to = Mutex::default();
        Self {
            reconciles: add(&to, "controller_runtime_reconcile", "Reconciles, by result", Family::default()),
            errors: add(&to, "controller_runtime_reconcile_errors", "Reconciles that failed", Family::default()),
            seconds: add(&to, "controller_runtime_reconcile_time_seconds", "The time of a reconcile", durations()),
            depth: add(&to, "workqueue_depth", "Resources that wait for a worker", Family::default()),
            repairs: add(&to, "larder_drift_repairs", "Children repaired after others' changes", Family::default()),
            older_agents: add(&to, "larder_caches_with_older_agent", "Caches with another agent", Gauge::default()),
            leading: add(&to, "leader_election_master_status", "1 if this replica leads", Gauge::default()),
            with_older_agent: Mutex::default(),
            registry: to,
        }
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
        let (mut text, registry) = (String::new(), self.registry.lock().unwrap_or_else(PoisonError::into_inner));
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }

    pub(super) fn reconciled(&self, controller: &str, result: &Outcome, took: Duration) {
        let outcome = match result {
            Ok(None) => "success",
            Ok(Some(_)) => "requeue_after",
            Err(failure) if failure.error.is_race() => "requeue",
            Err(_) => "error",
        };
        let mut labels = vec![("controller", controller.to_owned())];
        self.seconds.get_or_create(&labels).observe(took.as_secs_f64());
        self.errors.get_or_create(&labels).inc_by((outcome == "error").into());
        labels.push(("result", outcome.into()));
        self.reconciles.get_or_create(&labels).inc();
    }

    pub(super) fn queue_depth(&self, name: &str, depth: usize) {
        self.depth.get_or_create(&vec![("name", name.into())]).set(depth as i64);
    }

    pub fn repaired(&self, kind: Kind) {
        self.repairs.get_or_create(&vec![("kind", kind.to_string())]).inc();
    }

    pub fn has_older_agent(&self, kind: Kind, key: &Key, older: bool) {
        let mut caches = self.with_older_agent.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = if older { caches.insert((kind, key.clone())) } else { caches.remove(&(kind, key.clone())) };
        self.older_agents.set(caches.len() as i64);
    }
}
