//! Many RedisClusters of three pods each.

use std::{
    ops::Range,
    sync::Mutex,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use larder_e2e::{AuditLog, CHILD_KINDS, Resource, TestEnv, api, items};
use larder_lab::wait_for;
use serde_json::{Value, json};

use crate::readings::ReconcileHistogram;

/// As many requests at once as the operator has workers by default.
const CONCURRENCY: usize = 16;
pub const WAIT_LIMIT: Duration = Duration::from_secs(3600);
/// Kubernetes's controllers match each pod against all else in its namespace.
pub const IN_A_NAMESPACE: usize = 100;

pub struct ClusterSet<'a> {
    pub envs: &'a [TestEnv],
    numbers: Range<usize>,
    pod_spec: Value,
}

pub fn name(number: usize) -> String {
    format!("c{number:05}x")
}

pub fn in_parallel<T>(numbers: Range<usize>, work: impl Fn(usize) -> Result<T> + Sync) {
    let left = Mutex::new(numbers);
    let taken = || std::iter::from_fn(|| left.lock().unwrap().next());
    thread::scope(|scope| {
        for _ in 0..CONCURRENCY {
            scope.spawn(|| taken().for_each(|number| drop(work(number).unwrap())));
        }
    });
}

pub fn namespaces_for(size: usize) -> Vec<TestEnv> {
    Vec::from_iter((0..size.div_ceil(IN_A_NAMESPACE)).map(|_| TestEnv::unlocked()))
}

impl<'a> ClusterSet<'a> {
    pub fn new(envs: &'a [TestEnv], numbers: Range<usize>, pod_spec: Value) -> Self {
        Self { envs, numbers, pod_spec }
    }

    pub fn size(&self) -> usize {
        self.numbers.len()
    }

    pub fn manifest(&self, number: usize) -> Value {
        let store = json!({"url": "s3://caches/backups"});
        let backup = (number % 2 == 1).then(|| json!({"store": store, "beforeDeletion": true}));
        let spec = json!({"podTemplate": {"spec": self.pod_spec}, "backup": backup});
        Resource::manifest("RedisCluster", &name(number), spec)
    }

    pub fn env_of(&self, number: usize) -> &TestEnv {
        &self.envs[number / IN_A_NAMESPACE]
    }

    /// Asks for one at a time, since lists of them all would take much of the API server's time.
    fn wait_for_each(&self, what: &str, holds: impl Fn(&Value) -> bool) {
        for number in self.numbers.clone() {
            let check = || {
                let status = api::get(&self.env_of(number).namespace, "rediscluster", &name(number))?["status"].take();
                ensure!(holds(&status), "{status}");
                Ok(())
            };
            wait_for(&format!("{} to {what}", name(number)), WAIT_LIMIT, check).unwrap();
        }
    }

    /// Waits until each has a status, which the operator writes after the children.
    pub fn create(&self) {
        in_parallel(self.numbers.clone(), |number| api::create(&self.env_of(number).namespace, &self.manifest(number)));
        self.wait_for_each("have a status", |status| status["observedGeneration"].is_number());
    }

    /// Waits until each is ready, and the operator has been idle for 10 s. Returns how many writes it made until then.
    pub fn wait_converged(&self, audit: &mut AuditLog) -> usize {
        let is_ready = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
        self.wait_for_each("be ready", |status| items(&status["conditions"]).iter().any(is_ready));
        let (mut writes, mut reconciles) = (0, ReconcileHistogram::now().count());
        let check = || {
            sleep(Duration::from_secs(10));
            let (new, before) = (audit.take(), std::mem::replace(&mut reconciles, ReconcileHistogram::now().count()));
            writes += new.len();
            ensure!(new.is_empty() && reconciles == before, "it is still busy; its last write was {:?}", new.last());
            Ok(())
        };
        wait_for("the operator to be idle", WAIT_LIMIT, check).unwrap();
        writes
    }

    /// Adds a label to some clusters, which causes reconciles that have nothing to change.
    pub fn touch_some(&self) {
        for number in self.numbers.clone().take(200) {
            let mut touched = Resource::manifest("RedisCluster", &name(number), json!({}));
            touched["metadata"]["labels"] = json!({"touched": "true"});
            self.env_of(number).server_apply(&touched).unwrap();
            sleep(Duration::from_millis(50));
        }
    }

    /// Deletes the clusters, and returns the seconds until no child is left.
    pub fn delete(&self) -> f64 {
        let started = Instant::now();
        in_parallel(self.numbers.clone(), |it| api::delete(&self.env_of(it).namespace, "rediscluster", &name(it)));
        for (env, kind) in
            self.envs.iter().flat_map(|env| CHILD_KINDS.into_iter().chain(["rediscluster"]).map(move |it| (env, it)))
        {
            let check = || {
                // Every namespace has the account `default`.
                let left = api::count(&env.namespace, kind)? - usize::from(kind == "serviceaccount");
                ensure!(left == 0, "{left} are left");
                Ok(())
            };
            wait_for(&format!("each {kind} to go"), WAIT_LIMIT, check).unwrap();
        }
        started.elapsed().as_secs_f64()
    }
}
