//! The time to create many clusters, once, with the operator or with a plain client. Their pods are never scheduled, so that
//! both make the same writes.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use kube::Client;
use larder_e2e::{CHILD_KINDS, TestEnv, api, operator, table::without_target, text};
use serde_json::{Value, json};

use crate::cluster_set::{ClusterSet, in_parallel, name, namespaces_for};

/// Kubernetes finishes the deletion of the samples meanwhile.
const REST: Duration = Duration::from_secs(6);

pub fn measure(size: usize, is_plain: bool) {
    operator::leader();
    let (envs, unscheduled) = (namespaces_for(size), json!({"schedulerName": "nobody"}));
    // One with a finalizer, and one without. So neither side is timed on the API server's first use of a kind, either.
    let elsewhere = namespaces_for(2);
    let samples = ClusterSet::new(&elsewhere, 0..2, unscheduled.clone());
    samples.create();
    let writes = [0, 1].map(|number| Writes::of(&elsewhere[0], number));
    samples.delete();
    // Not the lab's administrator, whose requests skip authorisation and flow control.
    let (clusters, client) = (ClusterSet::new(&envs, 0..size, unscheduled), api::operator_client().unwrap());
    if is_plain {
        operator::stop();
    }
    sleep(REST);
    let started = Instant::now();
    match is_plain {
        true => in_parallel(0..size, |number| writes[number % 2].repeat(&clusters, number, &client)),
        false => clusters.create(),
    }
    without_target(&format!("Creating {size} clusters"), started.elapsed().as_secs_f64(), "s");
    // The lab is about to be taken down, which is quicker than deleting its namespaces.
    std::mem::forget(envs);
}

/// What the operator has written for one cluster.
struct Writes {
    resource: Value,
    /// With its Events.
    children: Vec<Value>,
}

impl Writes {
    fn of(env: &TestEnv, number: usize) -> Self {
        let kinds = CHILD_KINDS.into_iter().filter(|kind| *kind != "pod");
        let listed = kinds.flat_map(|kind| {
            let items = env.list(kind, &format!("cache.larder.dev/name={}", name(number)));
            items.into_iter().map(move |it| (kind, it))
        });
        let events = env.list("event", "").into_iter().filter(|it| it["involvedObject"]["name"] == name(number));
        let as_written = |(kind, listed): (&str, Value)| {
            let mut child = env.get(kind, &text(&listed["metadata"]["name"]));
            let written = ["name", "labels", "annotations", "ownerReferences"];
            child["metadata"].as_object_mut().unwrap().retain(|field, _| written.contains(&&**field));
            child.as_object_mut().unwrap().remove("status");
            if let Some(spec) = child.get_mut("spec").filter(|spec| spec["clusterIP"] != "None") {
                spec.as_object_mut().unwrap().retain(|field, _| !field.starts_with("clusterIP"));
            }
            child
        };
        let mut children = Vec::from_iter(listed.chain(events.map(|it| ("event", it))).map(as_written));
        children.sort_by_key(|child| child["kind"] == "StatefulSet");
        Self { resource: env.get("rediscluster", &name(number)), children }
    }

    /// Makes each write once, with the cheapest call for it.
    fn repeat(&self, clusters: &ClusterSet, number: usize, client: &Client) -> anyhow::Result<()> {
        let (namespace, sample) = (&clusters.env_of(number).namespace, &self.resource["metadata"]);
        let mut root = api::create(namespace, &clusters.manifest(number))?;
        if sample["finalizers"].is_array() {
            let patch = json!({"metadata": {"finalizers": sample["finalizers"]}});
            root = api::patch_as(client, namespace, "rediscluster", &name(number), &patch)?;
        }
        let rename = |object: &Value| {
            let replace = |json: String, field| json.replace(&text(&sample[field]), &text(&root["metadata"][field]));
            serde_json::from_str::<Value>(&["name", "namespace", "uid"].into_iter().fold(object.to_string(), replace))
        };
        for child in &self.children {
            api::create_as(client, namespace, &rename(child)?)?;
        }
        root["status"] = rename(&self.resource["status"])?;
        api::replace_status_as(client, namespace, &root).map(drop)
    }
}
