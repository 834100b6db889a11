//! Many RedisClusters of three pods each. The pods exist, but are never scheduled.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use kube::Client;
use larder_e2e::{CHILD_KINDS, Resource, TestEnv, api, text};
use larder_lab::wait_for;
use serde_json::{Value, json};

use crate::readings::{AuditLog, ReconcileHistogram};

/// As many requests at once as the operator has workers by default.
const CONCURRENCY: usize = 16;
const WAIT_LIMIT: Duration = Duration::from_secs(1800);

/// Kubernetes's controllers match each pod against all else in its namespace, so ten times the clusters get ten times
/// the namespaces.
pub struct ClusterSet<'a> {
    pub envs: &'a [TestEnv],
    pub size: usize,
    service: Value,
}

fn name(number: usize) -> String {
    format!("c{number:05}x")
}

pub fn in_parallel(count: usize, work: impl Fn(usize) -> Result<Value> + Sync) {
    let next = AtomicUsize::new(0);
    let numbers = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|it| *it < count);
    thread::scope(|scope| {
        for _ in 0..CONCURRENCY {
            scope.spawn(|| numbers().for_each(|number| drop(work(number).unwrap())));
        }
    });
}

impl<'a> ClusterSet<'a> {
    pub fn new(envs: &'a [TestEnv], size: usize) -> Self {
        Self { envs, size, service: Value::Null }
    }

    /// Labels the Services so that kube-proxy ignores them. Its work grows with the square of their number, and only in
    /// a lab does it compete with the control plane for CPU.
    pub fn unproxied(self) -> Self {
        Self { service: json!({"labels": {"service.kubernetes.io/service-proxy-name": "nobody"}}), ..self }
    }

    fn manifest(&self, number: usize) -> Value {
        let store = json!({"url": "s3://caches/backups"});
        let backup = (number % 2 == 1).then(|| json!({"store": store, "beforeDeletion": true}));
        let pods = json!({"spec": {"schedulerName": "nobody"}});
        let spec = json!({"podTemplate": pods, "backup": backup, "service": self.service});
        Resource::manifest("RedisCluster", &name(number), spec)
    }

    fn env_of(&self, number: usize) -> &TestEnv {
        &self.envs[number * self.envs.len() / self.size]
    }

    /// Polls one namespace at a time: polling them all would take a twelfth of the API server's time.
    fn wait_for_count(&self, kind: &str, for_each_cluster: usize, others: usize) {
        for env in self.envs {
            let clusters = (0..self.size).filter(|number| self.env_of(*number).namespace == env.namespace).count();
            let wanted = clusters * for_each_cluster + others;
            let check = || {
                let count = api::count(&env.namespace, kind)?;
                ensure!(count == wanted, "there are {count}");
                Ok(())
            };
            wait_for(&format!("{wanted} of {kind}"), WAIT_LIMIT, check).unwrap();
        }
    }

    /// Waits until all children exist. The StatefulSet is the last of them.
    pub fn create(&self) {
        in_parallel(self.size, |number| api::create(&self.env_of(number).namespace, &self.manifest(number)));
        self.wait_for_count("statefulset", 1, 0);
    }

    /// Waits until the pods exist and the operator has been idle for 10 s. Returns how many writes it made until then.
    pub fn wait_converged(&self, audit: &mut AuditLog) -> usize {
        self.wait_for_count("pod", 3, 0);
        let (mut writes, mut reconciles) = (0, 0.0);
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
        for number in 0..self.size.min(200) {
            let mut touched = Resource::manifest("RedisCluster", &name(number), json!({}));
            touched["metadata"]["labels"] = json!({"touched": "true"});
            self.env_of(number).server_apply(&touched).unwrap();
            sleep(Duration::from_millis(50));
        }
    }

    /// Deletes the clusters, and returns the seconds until no child is left.
    pub fn delete(&self) -> f64 {
        let started = Instant::now();
        in_parallel(self.size, |number| api::delete(&self.env_of(number).namespace, "rediscluster", &name(number)));
        self.wait_for_count("rediscluster", 0, 0);
        // Every namespace has the account `default`.
        CHILD_KINDS.into_iter().for_each(|kind| self.wait_for_count(kind, 0, usize::from(kind == "serviceaccount")));
        started.elapsed().as_secs_f64()
    }

    /// The children of the first cluster, as a client would write them.
    pub fn children(&self) -> Vec<Value> {
        let mut children = Vec::new();
        for kind in CHILD_KINDS.into_iter().filter(|kind| *kind != "pod") {
            for child in self.envs[0].list(kind, &format!("cache.larder.dev/name={}", name(0))) {
                let mut child = self.envs[0].get(kind, &text(&child["metadata"]["name"]));
                let written = ["name", "labels", "annotations", "ownerReferences"];
                child["metadata"].as_object_mut().unwrap().retain(|field, _| written.contains(&&**field));
                child.as_object_mut().unwrap().remove("status");
                if let Some(spec) = child.get_mut("spec").filter(|spec| spec["clusterIP"] != "None") {
                    spec.as_object_mut().unwrap().retain(|field, _| !field.starts_with("clusterIP"));
                }
                children.push(child);
            }
        }
        children.sort_by_key(|child| child["kind"] == "StatefulSet");
        children
    }

    /// Writes each resource and its children with one `POST` each, and no status or Event.
    pub fn create_with_plain_client(&self, children: &[Value], client: &Client) {
        in_parallel(self.size, |number| {
            let namespace = &self.env_of(number).namespace;
            let root = api::create(namespace, &self.manifest(number))?;
            for child in children {
                let child = child.to_string().replace(&name(0), &name(number));
                let mut child: Value = serde_json::from_str(&child.replace(&self.envs[0].namespace, namespace))?;
                child["metadata"]["ownerReferences"][0]["uid"] = root["metadata"]["uid"].clone();
                api::create_as(client, namespace, &child)?;
            }
            Ok(root)
        });
    }
}
