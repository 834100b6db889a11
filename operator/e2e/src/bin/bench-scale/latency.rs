//! Two clusters with running pods, which show how long the operator takes to react while it is busy.

use std::{
    thread::{self, sleep},
    time::{Duration, Instant},
};

use larder_e2e::{RedisCluster, Resource, TestEnv};
use serde_json::json;

const POLL: Duration = Duration::from_millis(25);
const BETWEEN_CHANGES: Duration = Duration::from_secs(3);

pub struct LatencyProbes<'a> {
    changing: RedisCluster<'a>,
    failing: RedisCluster<'a>,
}

/// In seconds.
#[derive(Default)]
pub struct Delays {
    pub change: f64,
    pub routing: Option<f64>,
}

fn seconds_until(done: impl Fn() -> bool) -> f64 {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < Duration::from_secs(900), "the operator does not act");
        sleep(POLL);
    }
    started.elapsed().as_secs_f64()
}

impl<'a> LatencyProbes<'a> {
    pub fn start(env: &'a TestEnv) -> Self {
        let [changing, failing] = [("changing", 1), ("failing", 2)]
            .map(|(name, replicas)| RedisCluster::ready(env, name, json!({"replicas": replicas})));
        Self { changing, failing }
    }

    /// Runs `work`, and meanwhile changes a spec every few seconds. With `fail`, it also kills a primary once.
    pub fn during<T: Send>(&self, fail: bool, work: impl FnOnce() -> T + Send) -> (T, Delays) {
        thread::scope(|scope| {
            let (work, mut delays) = (scope.spawn(work), Delays::default());
            for round in (0..).take_while(|_| !work.is_finished()) {
                sleep(BETWEEN_CHANGES);
                delays.change = delays.change.max(self.change());
                if fail && round == 0 {
                    delays.routing = Some(self.fail());
                }
            }
            (work.join().unwrap(), delays)
        })
    }

    /// Seconds from the API server accepting a spec change until the Service shows it.
    fn change(&self) -> f64 {
        let (cache, mark) = (&self.changing, fastrand::u64(..).to_string());
        let spec = json!({"service": {"annotations": {"mark": mark}}});
        cache.env.server_apply(&Resource::manifest("RedisCluster", &cache.name, spec)).unwrap();
        seconds_until(|| cache.env.get("service", &cache.base)["metadata"]["annotations"]["mark"] == mark)
    }

    /// Kills the primary. Returns the seconds from the Lease naming its successor until the Service selects that pod.
    fn fail(&self) -> f64 {
        let (cache, successor) = (&self.failing, self.failing.replicas().remove(0));
        cache.engine(&cache.primary()).kill().unwrap();
        seconds_until(|| cache.lease_record()["holder"]["pod"] == successor);
        let routed =
            || cache.env.get("service", &cache.base)["spec"]["selector"]["statefulset.kubernetes.io/pod-name"].take();
        seconds_until(|| routed() == successor)
    }
}
