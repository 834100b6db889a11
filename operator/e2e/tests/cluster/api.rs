//! What kubectl and Helm show, and what the API server refuses.

use larder_e2e::{Memcached, RedisCluster, Resource, TestEnv, operator};
use larder_lab::Run;
use serde_json::json;

#[test]
fn the_longest_name_and_awkward_metadata_work() {
    let env = TestEnv::shared();
    let name = format!("n{}", "0".repeat(41));
    let metadata = json!({"metadata": {
        "labels": {"app.kubernetes.io/instance": "gitops", "cache.larder.dev/name": "other", "a/b": ""},
        "annotations": {"note": format!("$(X) \"\n\u{1b}[31m{}", "x".repeat(100_000))},
    }});
    let cache = RedisCluster::create(&env, &name, json!({"replicas": 2, "sentinel": {}, "storage": {"size": "1Gi"}}));
    let pages = Memcached::create(&env, &name, json!({"replicas": 1}));
    env.patch("rediscluster", &name, metadata.clone());
    env.patch("memcached", &name, metadata);
    cache.wait_ready();
    pages.wait_ready();
    cache.fill();
    assert_eq!(Memcached::ask(&pages.servers()[0], "set a 0 0 1\r\nb"), ["STORED"]);
    for claim in env.list("persistentvolumeclaim", "") {
        assert!(claim["metadata"]["labels"]["app.kubernetes.io/instance"].is_null());
    }

    let table = env.kubectl(&["get", "larder"]);
    let words: Vec<Vec<&str>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert!(
        words.contains(&vec!["NAME", "ENGINE", "VERSION", "PHASE", "READY", "REPLICAS", "PRIMARY", "AGE"]),
        "{table}"
    );
    assert!(
        words.iter().any(|row| row.get(1..7) == Some(&["valkey", "9.1", "Ready", "2", "2", &cache.primary()])),
        "{table}"
    );
    assert!(words.iter().any(|row| row.get(1..5) == Some(&["1.6", "Ready", "1", "1"])), "{table}");
    assert!(env.kubectl(&["explain", "rediscluster.spec.storage.whenDeleted"]).contains("Whether the volumes are"));
    assert!(env.kubectl(&["get", &pages.id(), "--subresource=scale", "--output=yaml"]).contains(&pages.selector()));
}

#[test]
fn the_schema_refuses_what_cannot_work() {
    let env = TestEnv::shared();
    let refusal =
        |kind, name: &str, spec| env.try_apply(&Resource::manifest(kind, name, spec)).unwrap_err().to_string();
    for name in [&*"n".repeat(43), "a.b", "1st"] {
        for kind in ["RedisCluster", "Memcached"] {
            assert!(
                refusal(kind, name, json!({})).contains("must start with a letter, have no dot, and have at most 42")
            );
        }
    }
    let mut existing = Resource::manifest("RedisCluster", "shop", json!({"storage": {"size": "2Gi"}}));
    existing["metadata"]["annotations"] = json!({"cache.larder.dev/paused": "true"});
    env.apply(&existing);
    for (spec, cause) in [
        (json!({"engine": "redis"}), "engine cannot be changed"),
        (json!({"storage": {"size": 1073741824}}), "a volume cannot shrink"),
        (json!({"storage": {"size": "2Gi", "storageClassName": "fast"}}), "a volume cannot change its class"),
        (json!({"replicas": 0}), "spec.replicas"),
        (json!({"version": 9.1}), "spec.version"),
        (json!({"version": "8.1"}), "is too old for this engine"),
        (json!({"resources": {"limits": {"memory": "512m"}}}), "must be at least 16Mi"),
        (json!({"resources": {"requests": {"cpu": -1}}}), "spec.resources.requests.cpu"),
        (json!({"resources": {"limits": {"memory": "1gb"}}}), "spec.resources.limits.memory"),
    ] {
        let refusal = refusal("RedisCluster", "shop", spec);
        assert!(refusal.contains(cause), "{refusal}");
    }

    let bare = json!({"apiVersion": "cache.larder.dev/v1", "kind": "RedisCluster", "metadata": {"name": "bare"}});
    let defaulted = env
        .command(&["create", "--dry-run=server", "--output=jsonpath={.spec.engine} {.spec.replicas}", "-f", "-"])
        .feed(&bare.to_string());
    assert_eq!(defaulted.unwrap(), "valkey 3");
    env.kubectl(&["apply", "--dry-run=server", "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples")]);
}

#[test]
fn the_chart_renders_the_same_every_time_and_refuses_unknown_values() {
    let render = |values: &[&str]| operator::helm(&[&["template", "larder", operator::CHART], values].concat());
    let values = [
        "--set=namespaces={a,b},engines.redis.images.7\\.4=mirror/redis:7.4.2,podLabels.team=x,nodeSelector.pool=y,imagePullSecrets[0].name=z",
    ];
    let rendered = render(&values).unwrap();
    assert_eq!(rendered, render(&values).unwrap());
    for part in ["redis:7.4=mirror/redis:7.4.2", "team: x", "pool: \"y\"", "name: z", "value: \"a,b\""] {
        assert!(rendered.contains(part), "{part} is not rendered");
    }
    assert!(!render(&[values[0], "--set=webhook.enabled=false"]).unwrap().contains("ClusterRole"));
    assert!(!render(&["--show-only=templates/rbac.yaml"]).unwrap().contains('*'), "no right has a wildcard");
    assert!(render(&["--set=replicaCount=1"]).unwrap_err().to_string().contains("replicaCount"));
}
