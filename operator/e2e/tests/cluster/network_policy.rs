//! The NetworkPolicy: what it says, and what it does under a real network plugin.

use std::{
    io::ErrorKind,
    net::{IpAddr, TcpStream},
    time::Duration,
};

use anyhow::{Result, ensure};
use larder_e2e::{Memcached, RedisCluster, ShardedCluster, TestEnv, Writer, WriterOptions, eventually, items, text};
use larder_lab::{Firewall, Run};
use serde_json::json;

#[test]
fn a_network_policy_lists_the_chosen_clients_and_nobody_for_none() {
    let env = TestEnv::shared();
    let clients = json!([{"podSelector": {"matchLabels": {"app": "web"}}}, {"ipBlock": {"cidr": "192.0.2.0/24"}}]);
    let cache = RedisCluster::create(&env, "shop", json!({"replicas": 1, "networkPolicy": {"clients": clients}}));
    let pages = Memcached::ready(&env, "pages", json!({"replicas": 0, "networkPolicy": {}}));
    cache.wait_ready();
    let rules = |name: &str| {
        let json = env.command(&["get", "networkpolicy", name, "--output=jsonpath={.spec.ingress}"]).read()?;
        anyhow::Ok(serde_json::from_str::<serde_json::Value>(&json)?)
    };
    let for_all = json!({"ports": [{"port": 9121, "protocol": "TCP"}]});
    assert_eq!(rules(&pages.base).unwrap(), json!([for_all]));
    let held = rules(&cache.base).unwrap();
    assert_eq!([&held[0]["from"], &held[0]["ports"][0]["port"], &held[3]], [&clients, &json!(6379), &for_all]);

    // The other two rules must find the cache's pods and the operator's.
    for (rule, namespace) in [(1, &*env.namespace), (2, "larder-system")] {
        let labels = items(&held[rule]["from"])[0]["podSelector"]["matchLabels"].as_object().unwrap();
        let selector: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={}", text(value))).collect();
        assert_ne!(env.kubectl(&["--namespace", namespace, "get", "pods", "-oname", "-l", &selector.join(",")]), "");
    }
    cache.reconfigure(json!({"networkPolicy": null}));
    assert!(rules(&cache.base).unwrap_err().to_string().contains("not found"));
}

/// Which of these ports answer a caller on this pod's network.
fn reachable(env: &TestEnv, from: &str, address: IpAddr, ports: &[u16]) -> Result<Vec<u16>> {
    let caller = env.lab.pod_processes(&env.namespace, from, "memcached")?.remove(0);
    let answers = |port: &u16| match TcpStream::connect_timeout(&(address, *port).into(), Duration::from_secs(2)) {
        Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::TimedOut) => false,
        other => other.map(|_| true).unwrap(),
    };
    caller.in_network_namespace(|| ports.iter().copied().filter(answers).collect())
}

#[test]
#[ignore = "builds kube-router"]
fn only_chosen_clients_get_in_and_failovers_and_shards_still_work() {
    let env = TestEnv::exclusive();
    let _firewall = Firewall::start(&env.lab).unwrap();
    // Their pods are only places to call from.
    let [web, stranger] = ["web", "stranger"].map(|app| {
        Memcached::ready(&env, app, json!({"replicas": 1, "podTemplate": {"metadata": {"labels": {"app": app}}}}))
            .pod(0)
    });
    let this_test = format!("{}/32", env.lab.family().unwrap().control_plane());
    let policy =
        json!({"clients": [{"podSelector": {"matchLabels": {"app": "web"}}}, {"ipBlock": {"cidr": this_test}}]});
    let cache = RedisCluster::ready(&env, "shop", json!({"sentinel": {}, "networkPolicy": policy}));
    let pages = Memcached::ready(&env, "pages", json!({"replicas": 1, "networkPolicy": policy}));
    let expect = |from: &str, to: &str, tried: &[u16], open: &[u16]| {
        eventually(&format!("{from} to reach {to} at {open:?} alone"), || {
            let found = reachable(&env, from, env.pod_address(to)?, tried)?;
            ensure!(found == open, "it reaches {found:?}");
            Ok(())
        })
    };
    let ports = [6379, 7379, 9121, 26379];
    for pod in cache.pod_instances().keys() {
        expect(&web, pod, &ports, &[6379, 9121, 26379]);
        expect(&stranger, pod, &ports, &[9121]);
    }
    expect(&web, &pages.pod(0), &[9121, 11211], &[9121, 11211]);
    expect(&stranger, &pages.pod(0), &[9121, 11211], &[9121]);
    let service = env.service_address(&cache.base);
    assert_eq!([&web, &stranger].map(|from| reachable(&env, from, service, &[6379]).unwrap().len()), [1, 0]);

    cache.reconfigure(json!({"networkPolicy": {"clients": [{"ipBlock": {"cidr": this_test}}]}}));
    expect(&web, &cache.primary(), &ports, &[9121]);
    let writer = Writer::start(&cache, WriterOptions { waits_for_replica: true, ..WriterOptions::default() });
    cache.switch_to(&cache.replicas()[0]);
    let epoch = cache.epoch();
    cache.engine(&cache.primary()).kill().unwrap();
    cache.wait_recovered_from(epoch);
    writer.finish().assert_nothing_lost(&cache);
    cache.reconfigure(json!({"networkPolicy": null}));
    expect(&stranger, &cache.primary(), &ports, &ports);

    let sharded = ShardedCluster::ready(&env, "wide", json!({"shards": 2, "replicas": 1, "networkPolicy": policy}));
    sharded.change(json!({"shards": 3}));
    sharded.assert_healthy(3);
    expect(&web, &sharded.primary_of(2), &[6379, 6381, 16379], &[6379]);
}
