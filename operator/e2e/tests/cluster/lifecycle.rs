//! Create, write and read, scale up and down, repair, delete: for both kinds and every engine.

use std::collections::BTreeSet;

use larder_e2e::{Memcached, RedisCluster, Resource, TestEnv, eventually, items, text};
use larder_lab::Run;
use redis::{Value, cmd};
use serde_json::json;

fn scale(cache: &Resource, replicas: usize) {
    cache.env.kubectl(&["scale", &cache.id(), &format!("--replicas={replicas}")]);
    cache.env.kubectl(&["wait", "--for=condition=Ready", &cache.id(), "--timeout=180s"]);
    let status = cache.status();
    assert_eq!(
        (cache.pods().len(), &status["replicas"], &status["readyReplicas"]),
        (replicas, &json!(replicas), &json!(replicas))
    );
    assert_eq!(status["phase"], "Ready");
}

fn replace_deleted(cache: &Resource, kind: &str) {
    let uid = cache.env.get(kind, &cache.base)["metadata"]["uid"].take();
    cache.env.kubectl(&["delete", kind, &cache.base]);
    assert_ne!(eventually("a new child", || cache.env.try_get(kind, &cache.base))["metadata"]["uid"], uid);
}

fn run_lifecycle(spec: serde_json::Value, version: (&str, &str), modules: usize) {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", spec);
    let (status, primary) = (cache.status(), cache.primary());
    assert_eq!(status["binding"]["name"], "shop-redis");
    assert_eq!(cache.condition("FailoverReady").unwrap()["status"], "True");
    assert!(cache.info(&primary, version.0).starts_with(version.1));
    assert_eq!(
        cmd("MODULE")
            .arg("LIST")
            .query::<Vec<Value>>(&mut cache.client())
            .unwrap()
            .iter()
            .filter(|it| format!("{it:?}").contains("lab"))
            .count(),
        modules
    );
    assert_eq!(cache.setting("maxmemory"), (360u64 << 20).to_string());
    assert_eq!(cache.setting("maxmemory-policy"), "noeviction");
    let nodes: BTreeSet<_> = cache.pods().iter().map(|pod| text(&pod["spec"]["nodeName"])).collect();
    assert_eq!(nodes.len(), 3, "each pod has a node of its own");
    let headless = env.get("service", "shop-redis-pods");
    let listed: BTreeSet<_> = items(&headless["spec"]["ports"])
        .iter()
        .filter(|it| it["appProtocol"].is_string())
        .map(|it| it["port"].to_string())
        .collect();
    let open = items(&cache.pods()[0]["spec"]["containers"][0]["ports"])
        .iter()
        .map(|it| it["containerPort"].to_string())
        .collect();
    assert_eq!(listed, open, "a mesh must find every port in the headless Service");

    // A stock client needs nothing but the Secret.
    let valkey_cli = |uri: &str, command: &[&str]| {
        std::process::Command::new("valkey-cli").args(["-e", "-u", uri]).args(command).read()
    };
    let uri = env.secret_text("shop-redis", "uri");
    cache.fill();
    assert_eq!(valkey_cli(&uri, &["SET", "jam", "plum"]).unwrap(), "OK");
    eventually("the read Service to have it", || {
        anyhow::ensure!(valkey_cli(&uri.replace("@shop-redis.", "@shop-redis-ro."), &["GET", "jam"])? == "plum");
        Ok(())
    });
    assert_eq!(env.endpoints("shop-redis"), [primary]);

    let before = cache.pod_instances();
    scale(&cache, 4);
    cache.assert_filled();
    scale(&cache, 1);
    cache.assert_filled();
    assert_eq!(cache.condition("FailoverReady").unwrap()["reason"], "SinglePod");
    assert_eq!(cache.pod_instances()["shop-redis-0"], before["shop-redis-0"], "scaling restarts nothing");

    replace_deleted(&cache, "service");
    cmd("SET").arg("after").arg(1).exec(&mut cache.client()).unwrap();
    for reason in ["Creating", "PrimaryStarted", "Scaling", "Ready", "DriftRepaired"] {
        cache.wait_for_events(reason);
    }
    cache.delete();
}

#[test]
fn valkey_with_an_empty_spec() {
    run_lifecycle(json!({}), ("valkey_version", "9.1"), 0);
}

#[test]
fn redis_8_with_its_images_modules() {
    run_lifecycle(json!({"engine": "redis"}), ("redis_version", "8."), 1);
}

#[test]
fn redis_7() {
    run_lifecycle(json!({"engine": "redis", "version": "7.0"}), ("redis_version", "7.0"), 0);
}

#[test]
fn memcached() {
    let env = TestEnv::shared();
    let cache = Memcached::ready(&env, "pages", json!({"replicas": 2}));
    assert_eq!(env.secret_text("pages-memcached", "type"), "memcached");
    let servers = cache.servers();
    let has_own_key = |server: &String| Memcached::ask(server, &format!("get {server}")).len() == 3;
    for server in &servers {
        assert_eq!(Memcached::ask(server, &format!("set {server} 0 0 3\r\njam")), ["STORED"]);
    }
    assert!(servers.iter().all(has_own_key));
    assert_eq!(Memcached::ask(&servers[1], &format!("get {}", servers[0])), ["END"], "each address is one pod");
    assert_eq!(cache.setting("maxbytes"), 417 << 20);

    scale(&cache, 3);
    assert_eq!(cache.servers()[..2], servers);
    assert_eq!(Memcached::ask(&cache.servers()[2], "set a 0 0 1\r\nb"), ["STORED"]);
    scale(&cache, 1);
    assert_eq!(cache.servers(), servers[..1]);

    replace_deleted(&cache, "service");
    assert!(has_own_key(&servers[0]));
    cache.delete();
}
