//! Readings of the operator: memory from the kernel, and times from its metrics.

use larder_e2e::table::mib;
use larder_e2e::{TestEnv, operator, text};
use larder_lab::Process;
use serde_json::Value;

pub fn process(env: &TestEnv, pod: &Value) -> Process {
    let found = env.lab.pod_processes(operator::NAMESPACE, &text(&pod["metadata"]["name"]), "larder-operator");
    found.unwrap().remove(0).process
}

/// The leader's resident memory, including the mapped pages of its executable.
pub fn resident_mib(env: &TestEnv) -> f64 {
    mib(process(env, &operator::leader()).resident_bytes().unwrap())
}

/// The highest resident memory of either replica since it started.
pub fn peak_mib(env: &TestEnv) -> f64 {
    operator::leader();
    mib(operator::pods().unwrap().iter().map(|pod| process(env, pod).peak_bytes().unwrap()).max().unwrap())
}

/// The leader's histogram of RedisCluster reconcile times: each bucket's upper bound and cumulative count.
pub struct ReconcileHistogram(Vec<(f64, f64)>);

impl ReconcileHistogram {
    pub fn now() -> Self {
        let bucket = |line: &str| {
            let labels = line.strip_prefix("controller_runtime_reconcile_time_seconds_bucket")?;
            let bound = labels.split_once("le=\"")?.1.split('"').next()?.parse().ok()?;
            labels.contains("\"rediscluster\"").then_some((bound, labels.rsplit(' ').next()?.parse().ok()?))
        };
        Self(operator::metrics(&operator::leader()).unwrap().lines().filter_map(bucket).collect())
    }

    pub fn count(&self) -> f64 {
        self.0.last().map_or(0.0, |(_, count)| *count)
    }

    pub fn percentile_99_since(&self, before: &Self) -> f64 {
        let all = self.count() - before.count();
        assert!(all > 0.0, "there was no reconcile");
        let mut buckets = self.0.iter().zip(&before.0);
        buckets.find(|((_, now), (_, then))| now - then >= all * 0.99).unwrap().0.0
    }
}
