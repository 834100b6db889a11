//! Children that are changed by hand.

use larder_e2e::{Memcached, RedisCluster, TestEnv, Writer, WriterOptions, consistently, eventually, operator};
use serde_json::{Value, json};

#[test]
fn edits_are_undone_and_logged() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let _pages = Memcached::ready(&env, "pages", json!({"replicas": 1}));
    cache.fill();
    let before = cache.pod_instances();
    for (kind, name, pointer, edit) in [
        ("service", "shop-redis", "/spec/selector", json!({"app": "other"})),
        ("service", "shop-redis", "/spec/ports/0/port", json!(6380)),
        ("service", "shop-redis-ro", "/spec/type", json!("NodePort")),
        ("service", "shop-redis-ro", "/metadata/labels", json!({})),
        ("secret", "shop-redis", "/data/password", json!("b3RoZXI=")),
        ("secret", "shop-redis-system", "/data/replication-password", json!("b3RoZXI=")),
        ("secret", "shop-redis-system", "/data/settings.json", json!("e30=")),
        ("statefulset", "shop-redis", "/spec/template/spec/containers/0/image", json!("other")),
        ("statefulset", "pages-memcached", "/spec/replicas", json!(2)),
        ("role", "shop-redis", "/rules/0/verbs", json!(["*"])),
        ("poddisruptionbudget", "shop-redis", "/spec/minAvailable", json!(2)),
    ] {
        let original = env.get(kind, name).pointer(pointer).unwrap().clone();
        let patch = json!([{"op": "replace", "path": pointer, "value": edit}]).to_string();
        env.kubectl(&["patch", kind, name, "--type=json", "--patch", &patch]);
        env.wait_for_field(kind, name, pointer, &original);
    }
    cache.wait_ready();
    cache.assert_filled();
    redis::cmd("SET").arg("a").arg(1).exec(&mut cache.client()).unwrap();
    assert_eq!(cache.pod_instances(), before);
    let logs = operator::logs_about(&env.namespace);
    for path in [".spec.selector", ".spec.template.spec.containers[cache].image", ".data.password"] {
        assert!(
            logs.lines().any(|line| line.contains("repaired drift") && line.contains(path)),
            "{path} is not in:\n{logs}"
        );
    }
}

#[test]
fn every_deleted_child_comes_back_and_the_data_stays() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({}));
    cache.fill();
    let (password, children, before) = (cache.password(), cache.children(), cache.pod_instances());
    let mut doomed = vec!["delete"];
    let is_doomed =
        |child: &&String| !["pod/", "statefulset/", "serviceaccount/"].iter().any(|kind| child.starts_with(kind));
    doomed.extend(children.iter().filter(is_doomed).map(String::as_str));
    env.kubectl(&doomed);
    eventually("every child", || {
        (cache.children() == children).then_some(()).ok_or(anyhow::anyhow!("{:?}", cache.children()))
    });
    env.wait_for_field("lease", "shop-redis", "/spec/holderIdentity", &json!(cache.primary()));
    cache.wait_ready();
    assert_eq!((cache.password(), cache.epoch(), cache.pod_instances()), (password, 1, before.clone()));

    // Its pods all stop at once, and the primary waits for one of their successors.
    let writer = Writer::start(&cache, WriterOptions::default());
    env.kubectl(&["delete", "statefulset", "shop-redis"]);
    cache.wait_replaced(&before);
    writer.finish().assert_nothing_lost(&cache);
    cache.assert_filled();
}

#[test]
fn pods_whose_account_was_deleted_keep_serving_and_say_that_they_cannot_fail_over() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let writer = Writer::start(
        &cache,
        WriterOptions { timeout: std::time::Duration::from_secs(10), ..WriterOptions::default() },
    );
    env.kubectl(&["delete", "serviceaccount", "shop-redis"]);
    assert_eq!(cache.wait_for_events("DriftRepaired"), ["ServiceAccount shop-redis was deleted"]);
    // The pods' tokens became invalid with the ServiceAccount, and only the kubelet can issue new ones.
    cache.wait_for_reason("FailoverReady", "ApiServerUnreachable");
    assert_eq!(writer.finish().failures, [""; 0]);
}

#[test]
fn other_spellings_and_others_fields_cause_no_write() {
    let env = TestEnv::shared();
    let spec = json!({"replicas": 1, "resources": {"limits": {"memory": 268435456, "cpu": "0.5"}}, "storage": {"size": "1024Mi"}});
    let cache = RedisCluster::ready(&env, "shop", spec);
    let before = cache.pod_instances();
    assert_eq!(
        env.get("statefulset", "shop-redis")["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"],
        "268435456"
    );

    let writes = || {
        env.operator_writes()
            .into_iter()
            .filter(|write| !write.contains("/events") && !write.contains("/status"))
            .collect::<Vec<_>>()
    };
    let settled = writes();
    let foreign = json!({"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}});
    env.patch("service", "shop-redis", foreign.clone());
    env.patch("statefulset", "shop-redis", json!({"spec": {"template": foreign}}));
    let respelt = json!({"spec": {"template": {"spec": {"containers": [{"name": "cache", "resources": {"limits": {"memory": "256Mi"}}}]}}}});
    env.kubectl(&["patch", "statefulset", "shop-redis", "--patch", &respelt.to_string()]);
    consistently(3, "the operator writes nothing", || {
        (writes() == settled).then_some(()).ok_or(anyhow::anyhow!("{:?}", &writes()[settled.len()..]))
    });

    cache.reconfigure(json!({"resources": {"limits": {"memory": "256Mi", "cpu": "500m"}}, "storage": {"size": "1Gi"}}));
    assert_eq!(cache.pod_instances(), before);
    assert_eq!(env.get("service", "shop-redis")["metadata"]["labels"]["team"], Value::from("a"));
}
