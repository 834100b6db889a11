//! `kubectl larder`.

use std::process::Command;

use anyhow::ensure;
use larder_e2e::{Memcached, RedisCluster, TestEnv, eventually, items, text};
use larder_lab::Run;
use serde_json::{Value, json};

#[test]
fn each_request_returns_when_it_has_been_carried_out() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let larder = |arguments: &[&str]| env.plugin(arguments).read();
    let refusal = |arguments: &[&str]| larder(arguments).unwrap_err().to_string();
    let (replica, before) = (cache.replicas().remove(0), cache.pod_instances());

    assert!(larder(&["switchover", "shop", "--to", &replica]).unwrap().contains("Done: a handover"));
    assert_eq!(cache.primary(), replica);
    let progress = larder(&["switchover", "shop", "-o", "json"]).unwrap();
    let last: Value = serde_json::from_str(progress.lines().last().unwrap()).unwrap();
    assert!(last["done"] == true && cache.primary() != replica, "{progress}");
    assert!(refusal(&["switchover", "absent", "--to", &replica]).contains("\"absent\" not found"));
    assert!(refusal(&["promote", "shop", "--to", &replica]).contains("add --force"));
    assert!(refusal(&["promote", "shop", "--to", "nobody", "--force"]).contains("has no pod"));

    larder(&["pause", "shop"]).unwrap();
    assert!(refusal(&["restart", "shop", "--timeout-seconds=2"]).contains("the request still stands"));
    assert_eq!(cache.pod_instances(), before);
    larder(&["resume", "shop"]).unwrap();
    larder(&["restart", "shop"]).unwrap();
    assert!(cache.pod_instances().iter().all(|(pod, now)| before[pod] != *now));
    cache.check_ready().unwrap();
}

#[test]
fn status_the_client_and_a_report_work_with_the_users_own_rights() {
    let env = TestEnv::shared();
    let variable = json!({"spec": {"containers": [{"name": "cache", "env": [{"name": "KEY", "value": "hunter2"}]}]}});
    let cache = RedisCluster::create(&env, "shop", json!({"replicas": 2, "podTemplate": variable}));
    let unplaced = json!({"replicas": 1, "podTemplate": {"spec": {"nodeSelector": {"no": "node"}}}});
    Memcached::create(&env, "pages", unplaced).wait_for_reason("Ready", "Unschedulable");
    cache.wait_ready();
    cache.fill();
    let larder = |arguments: &[&str]| env.plugin(arguments).read();

    let status = eventually("the replica to acknowledge", || {
        let status: Value = serde_json::from_str(&larder(&["status", "shop", "-o", "json"])?)?;
        ensure!(items(&status["pods"]).iter().any(|pod| pod["role"] == "replica" && pod["lagBytes"] == 0), "{status}");
        Ok(status)
    });
    assert_eq!((&status["problems"], &status["unknown"]), (&json!([]), &json!([])));
    for pod in items(&status["pods"]) {
        let name = text(&pod["name"]);
        assert_eq!((pod["role"] == "primary", &pod["keys"]), (name == cache.primary(), &json!(1001)));
        assert_eq!(pod["node"], format!("node{}", env.node_of(&name)));
        assert!((Some(100_000)..pod["memoryLimitBytes"].as_u64()).contains(&pod["memoryBytes"].as_u64()), "{pod}");
    }
    let stuck = larder(&["status", "pages"]).unwrap();
    assert!(stuck.contains("Not ready: pages-memcached-0 cannot be scheduled"), "{stuck}");
    assert!(larder(&["switchover", "pages"]).unwrap_err().to_string().contains("has no primary"));

    assert_eq!(larder(&["cli", "shop", "--", "SET", "a key", "$(x) y"]).unwrap().trim(), "OK");
    assert_eq!(env.plugin(&["cli", "shop"]).feed("GET 'a key'\n").unwrap().trim(), "$(x) y");

    env.kubectl(&["create", "role", "reader", "--verb=get,list", "--resource=redisclusters,pods"]);
    env.kubectl(&["create", "rolebinding", "reader", "--role=reader", "--user=reader"]);
    let less = eventually("the right", || larder(&["status", "shop", "--as=reader"]));
    assert!(less.contains("primary") && less.contains("Cannot read the metrics of shop-redis-0"), "{less}");
    for command in ["pause", "cli", "trace"] {
        let refusal = larder(&[command, "shop", "--as=reader"]).unwrap_err().to_string();
        assert!(refusal.contains("User \"reader\" cannot"), "{refusal}");
    }

    let folder = tempfile::tempdir().unwrap();
    let report = || env.plugin(&["report", "--file=report.tar.gz", &env.since_start()]).current_dir(&folder).read();
    report().unwrap();
    assert!(report().unwrap_err().to_string().contains("exists"));
    let tar = |arguments: &[&str]| {
        Command::new("tar").current_dir(&folder).args(["-zf", "report.tar.gz"]).args(arguments).read().unwrap()
    };
    let (files, contents) = (tar(&["-t"]), tar(&["-xO"]));
    for file in [
        "shop/resource.json",
        "shop/leases.json",
        "shop-redis-1.log",
        "shop-redis-0.metrics",
        "pages/events.json",
        "trace.txt",
    ] {
        assert!(files.contains(file), "{file} is not among {files}");
    }
    let secrets =
        ["password", "operator-password", "replication-password"].map(|key| env.secret_text("shop-redis-system", key));
    assert!(secrets.iter().all(|secret| !contents.contains(secret)) && !contents.contains("hunter2"));
    let redrawn = env.plugin(&["trace", "-", "shop"]).feed(&contents).unwrap();
    assert!(redrawn.contains("RedisCluster shop added") && redrawn.contains("promoted to primary"), "{redrawn}");
}
