//! The release's canary gate: tries a new operator in three namespaces while their caches are in use, and promotes it.
//!
//! The arguments are the soak time, and then the new chart with Helm's flags for it.

use larder_e2e::{LiveCaches, Memcached, RedisCluster, TestEnv};
use larder_lab::Run;
use serde_json::json;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (soak, chart) = arguments.split_first().expect("it needs the soak time and the chart");
    let namespaces = [(); 4].map(|()| TestEnv::shared());
    let caches = namespaces.each_ref().map(LiveCaches::start);
    let [unlabelled, labelled @ ..] = &namespaces;
    for env in labelled {
        env.kubectl(&["label", "namespace", &env.namespace, "cache.larder.dev/canary=true"]);
    }
    let canary = |arguments: &[&str]| unlabelled.plugin(&[&["canary", "--timeout-seconds=60"], arguments].concat());
    canary(&["start", "--soak", soak, "--"]).args(chart).run().unwrap();

    // Caches at rest would give the canary nothing to do.
    caches.iter().for_each(LiveCaches::assert_reconciled);
    let created = RedisCluster::ready(&labelled[0], "new", json!({"replicas": 2}));
    created.switch_to(&created.replicas()[0]);
    Memcached::ready(&labelled[1], "new", json!({"replicas": 1})).delete();

    canary(&["status", "--wait"]).run().unwrap();
    canary(&["promote", "--"]).args(chart).run().unwrap();
    caches.iter().for_each(LiveCaches::assert_reconciled);
    caches.into_iter().for_each(LiveCaches::assert_undisturbed);
}
