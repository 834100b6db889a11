//! An operator that cannot renew its lead stops acting, and does not exit.

use std::{fs, thread::sleep, time::Duration};

use anyhow::ensure;
use larder_e2e::{RedisCluster, TestEnv, consistently, eventually, operator, text};
use larder_lab::Process;
use serde_json::{Value, json};

fn leads(pod: &Value) -> bool {
    operator::metrics(pod).unwrap().contains("\nleader_election_master_status 1")
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn every_cache_comes_up_under_an_api_server_that_stalls_for_longer_than_the_lead_lasts() {
    let env = TestEnv::exclusive();
    let processes = env.lab.processes().unwrap();
    let api_server: &Process = processes.iter().find(|it| it.is_called("kube-apiserver")).unwrap();
    let (leader, instances, mut caches) = (operator::leader(), operator::pod_instances(), Vec::new());
    for round in 0..3 {
        caches.extend((0..2).map(|it| RedisCluster::create(&env, &format!("c{round}{it}"), json!({"replicas": 2}))));
        api_server.freeze().unwrap();
        sleep(Duration::from_secs(11));
        let has_led = leads(&leader);
        api_server.thaw().unwrap();
        assert!(!has_led, "it still leads, with no renewal");
        sleep(Duration::from_secs(2));
    }
    caches.iter().for_each(|cache| cache.wait_ready());
    assert_eq!(operator::pod_instances(), instances, "an operator has restarted");
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn a_replaced_leader_writes_nothing_and_can_lead_again() {
    let env = TestEnv::exclusive();
    let (cache, first) = (RedisCluster::ready(&env, "shop", json!({"replicas": 2})), operator::leader());
    let name = text(&first["metadata"]["name"]);
    let process = env.lab.pod_processes(operator::NAMESPACE, &name, "larder-operator").unwrap().remove(0).process;
    let writes = || {
        let log = fs::read_to_string(env.lab.audit_log()).unwrap();
        let own = log.lines().filter(|line| line.contains(&env.namespace) && line.contains(&name));
        // Every pod routes, whether or not it leads.
        Vec::from_iter(
            own.filter_map(operator::audited_write).filter(|write| !write.contains("/services/second-redis?")),
        )
    };

    // It wakes up with this change waiting on its watch, and with its renewal overdue.
    process.freeze().unwrap();
    let before = writes();
    eventually("the other pod to lead", || {
        ensure!(operator::lease_holder()?.is_some_and(|holder| holder != name));
        cache.env.try_apply(&larder_e2e::Resource::manifest("RedisCluster", "second", json!({"replicas": 1})))
    });
    cache.reconfigure(json!({"config": {"maxmemory-policy": "allkeys-lru"}}));
    process.thaw().unwrap();
    consistently(6, "the old leader does nothing", || {
        ensure!(!before.is_empty() && writes() == before, "{:?}", &writes()[before.len()..]);
        ensure!(!leads(&first) && process.is_running());
        Ok(())
    });
    assert_eq!(cache.setting("maxmemory-policy"), "allkeys-lru");

    // A new pod might win the Lease, so none may start.
    operator::kubectl(&["cordon", "node1", "node2", "node3"]).unwrap();
    operator::kubectl(&["delete", "pod", &operator::lease_holder().unwrap().unwrap()]).unwrap();
    cache.reconfigure(json!({"config": {"maxmemory-policy": "volatile-ttl"}}));
    assert!(leads(&first) && writes() != before && process.is_running());
    assert_eq!(cache.setting("maxmemory-policy"), "volatile-ttl");
}
