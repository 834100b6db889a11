//! When pods cannot start, status says why, and a corrected spec repairs them.

use larder_e2e::{Memcached, RedisCluster, TestEnv, Writer, WriterOptions};
use serde_json::json;

#[test]
#[ignore = "slow"]
fn a_stuck_rollout_names_its_cause_and_is_superseded() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let (primary, before) = (cache.primary(), cache.pod_instances());
    let writer = Writer::start(&cache, WriterOptions::default());
    let missing = json!({"spec": {"containers": [{"name": "cache", "envFrom": [{"secretRef": {"name": "absent"}}]}]}});
    for (spec, reason, words) in [
        (json!({"version": "9.99"}), "ImagePullFailed", "valkey:9.99"),
        (json!({"version": null, "config": {"loadmodule": "/absent.so"}}), "ContainerCrashing", "/absent.so"),
        (json!({"config": null, "resources": {"requests": {"cpu": 900}}}), "Unschedulable", "Insufficient cpu"),
        (json!({"resources": null, "podTemplate": missing}), "ContainerCannotStart", "secret \"absent\" not found"),
        (
            json!({"podTemplate": {"spec": {"containers": null, "hostPID": true}}}),
            "PodCreationFailed",
            "violates PodSecurity",
        ),
        (json!({"podTemplate": {"spec": {"hostPID": null, "nodeSelectr": {}}}}), "ChildRefused", "nodeSelectr"),
    ] {
        cache.change(spec);
        let message = cache.wait_for_reason("Ready", reason);
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(cache.status()["phase"], "Failed");
    cache.reconfigure(json!({"podTemplate": null}));
    assert_eq!(cache.pod_instances()[&primary], before[&primary], "the primary was never touched");
    writer.finish().assert_nothing_lost(&cache);
}

#[test]
fn a_quota_and_missing_secrets_are_named() {
    let env = TestEnv::shared();
    let mount = json!({"spec": {"volumes": [{"name": "extra", "secret": {"secretName": "extra"}}],
        "containers": [{"name": "cache", "volumeMounts": [{"name": "extra", "mountPath": "/extra"}]}]}});
    env.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight"}, "spec": {"hard": {"pods": 1}}}));
    let pages = Memcached::create(&env, "pages", json!({"replicas": 1, "podTemplate": mount}));
    let cache =
        RedisCluster::create(&env, "shop", json!({"replicas": 1, "auth": {"passwordSecretRef": {"name": "mine"}}}));
    assert!(cache.wait_for_reason("Ready", "PasswordUnavailable").contains("Secret mine"));
    assert!(pages.wait_for_reason("Ready", "PodCannotStart").contains("secret \"extra\" not found"));
    assert!(cache.pods().is_empty(), "no pod starts without a password");

    env.put_secret("mine", "password", b"secret");
    assert!(cache.wait_for_reason("Ready", "PodCreationFailed").contains("exceeded quota: tight"));
    env.kubectl(&["delete", "resourcequota", "tight"]);
    pages.reconfigure(json!({"podTemplate": null}));
    cache.wait_ready();
}

#[test]
fn what_belongs_to_someone_else_is_left_alone() {
    let env = TestEnv::shared();
    env.put_secret("shop-redis", "theirs", b"keep");
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    env.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data-shop-redis-0"}, "spec": claim}));
    // Even with Larder's labels on it.
    let labels = json!({"cache.larder.dev/name": "pages", "cache.larder.dev/kind": "Memcached"});
    env.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "pages-memcached", "labels": labels}, "spec": {"ports": [{"port": 1}]}}));
    let theirs = || [env.get("secret", "shop-redis"), env.get("service", "pages-memcached")];
    let before = theirs();

    let cache = RedisCluster::create(&env, "shop", json!({"replicas": 1, "storage": {"size": "1Gi"}}));
    let pages = Memcached::create(&env, "pages", json!({"replicas": 1}));
    assert!(cache.wait_for_reason("Ready", "NameClash").contains("PersistentVolumeClaim data-shop-redis-0 exists"));
    assert!(pages.wait_for_reason("Ready", "NameClash").contains("Service pages-memcached exists"));
    // With Larder's labels, a claim is taken to hold data of this cluster's.
    env.kubectl(&[
        "label",
        "pvc",
        "data-shop-redis-0",
        "cache.larder.dev/name=shop",
        "cache.larder.dev/kind=RedisCluster",
    ]);
    larder_e2e::eventually("the Secret's turn", || {
        anyhow::ensure!(cache.wait_for_reason("Ready", "NameClash").contains("Secret shop-redis exists"));
        Ok(())
    });
    assert!(cache.status()["binding"].is_null() && cache.pods().is_empty());
    assert!(!env.get("lease", "shop-redis").to_string().contains("fresh"));
    env.kubectl(&["delete", &pages.id(), "--cascade=foreground"]);
    assert_eq!(theirs(), before);

    env.kubectl(&["delete", "secret", "shop-redis"]);
    cache.wait_ready();
}

#[test]
fn malformed_resources_hold_up_no_other() {
    let env = TestEnv::shared();
    let broken = [
        (
            json!({"podTemplate": {"spec": {"containers": "none", "volumes": [7]}, "metadata": {"labels": 3}}}),
            "ChildRefused",
        ),
        (json!({"podTemplate": {"metadata": {"labels": {"not a label": "!"}}}}), "ChildRefused"),
    ];
    let created: Vec<_> = (broken.into_iter().enumerate())
        .map(|(i, (spec, reason))| (RedisCluster::create(&env, &format!("bad{i}"), spec), reason))
        .collect();
    RedisCluster::ready(&env, "good", json!({"replicas": 1})).fill();
    for (cache, reason) in created {
        cache.wait_for_reason("Degraded", reason);
        assert!(cache.pods().is_empty());
    }
}

#[test]
fn a_resource_that_is_held_back_says_that_it_is_terminating() {
    let env = TestEnv::shared();
    let pages = Memcached::ready(&env, "pages", json!({"replicas": 0}));
    env.patch("memcached", "pages", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    env.kubectl(&["delete", &pages.id(), "--wait=false"]);
    env.wait_for_field("memcached", "pages", "/status/phase", &json!("Terminating"));
    env.patch("memcached", "pages", json!({"metadata": {"finalizers": null}}));
}
