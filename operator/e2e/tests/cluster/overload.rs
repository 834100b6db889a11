//! The operator on a machine that has far more work than its cores can do.

use std::{
    fs, hint,
    sync::{Arc, Weak},
    thread::{self, sleep},
    time::Duration,
};

use larder_e2e::{RedisCluster, Resource, TestEnv, Writer, eventually, operator, report, text, wait_while_progressing};
use serde_json::{Value, json};

const LOAD: usize = 60;
const CACHES: usize = 15;
/// Many times as long as the lead lasts without a renewal.
const LEAST_TIME: Duration = Duration::from_secs(120);

/// Keeps threads busy until the result is dropped. They compete with the control plane, and with each node as a whole.
fn busy_threads() -> Arc<()> {
    let alive = Arc::new(());
    for _ in 0..LOAD {
        let alive: Weak<()> = Arc::downgrade(&alive);
        thread::spawn(move || {
            while alive.strong_count() > 0 {
                hint::black_box(());
            }
        });
    }
    alive
}

/// The writes of an operator pod that was not the last to write the leader's Lease, and how many writes there were in all.
fn writes_without_the_lead(env: &TestEnv) -> (Vec<String>, usize) {
    let log = fs::read_to_string(env.lab.audit_log()).unwrap();
    let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut entries = Vec::from_iter(entries.filter(|it| it["user"]["username"] == operator::ACCOUNT));
    entries.sort_by_key(|it| text(&it["requestReceivedTimestamp"]));
    let (mut leader, mut wrong, mut all) = (&Value::Null, Vec::new(), 0);
    for entry in &entries {
        let (pod, uri) =
            (&entry["user"]["extra"]["authentication.kubernetes.io/pod-name"][0], text(&entry["requestURI"]));
        assert!(pod.is_string(), "{entry}");
        let (object, code) = (&entry["objectRef"], entry["responseStatus"]["code"].as_u64());
        if object["name"] == "larder-leader" && matches!(code, Some(200 | 201)) {
            leader = pod;
        } else if object["namespace"] == env.namespace && !uri.contains("larder-routing") {
            // Routing is left out, since every pod does it.
            all += 1;
            wrong.extend((pod != leader).then(|| format!("{pod} {uri}")));
        }
    }
    (wrong, all)
}

#[test]
#[ignore = "slow: it has the machine to itself"]
fn at_a_load_of_60_the_operator_keeps_running_and_every_new_cache_gets_a_status() {
    let env = TestEnv::exclusive();
    let old = RedisCluster::ready(&env, "old", json!({}));
    old.fill();
    let (writer, instances) = (Writer::on_node(&old), operator::pod_instances());

    let load = busy_threads();
    let names = Vec::from_iter((1..CACHES).map(|number| format!("new{number}")));
    for manifest in names.iter().map(|name| Resource::manifest("RedisCluster", name, json!({"replicas": 2}))) {
        eventually("the API server to take a cache", || env.server_apply(&manifest));
    }
    let new = Vec::from_iter(names.iter().map(|name| RedisCluster::existing(&env, name)));
    sleep(LEAST_TIME);
    wait_while_progressing("the first statuses", || {
        sleep(Duration::from_secs(1));
        let found = new.iter().map(|cache| cache.try_get()).collect::<anyhow::Result<Vec<_>>>()?;
        let without = found.iter().filter(|cache| cache["status"].is_null()).count();
        Ok((without > 0).then(|| format!("{without} have none")))
    });
    let average = fs::read_to_string("/proc/loadavg").unwrap();
    drop(load);

    new.iter().chain([&old]).for_each(|cache| cache.wait_ready());
    assert_eq!(operator::pod_instances(), instances, "an operator has restarted");
    let (wrong, all) = writes_without_the_lead(&env);
    assert!(wrong.is_empty() && all > CACHES, "of {all} writes, these came from a pod that did not lead: {wrong:?}");
    old.assert_filled();
    writer.finish().assert_nothing_lost(&old);
    report(&format!("every cache had a status at a load of {}", average.split(' ').next().unwrap()));
}
