//! When pods cannot start, status says why, and the next spec puts it right.

use larder_e2e::{Habit, Memcached, RedisCluster, World, Writer};
use serde_json::json;

#[test]
#[ignore = "slow"]
fn a_stuck_rollout_names_its_cause_and_is_superseded() {
    let world = World::shared();
    let cache = RedisCluster::ready(&world, "shop", json!({"replicas": 2}));
    let (primary, before) = (cache.primary(), cache.incarnations());
    let writer = Writer::start(&cache, Habit::default());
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
    assert_eq!(cache.incarnations()[&primary], before[&primary], "the primary was never touched");
    writer.finish().assert_nothing_lost(&cache);
}

#[test]
fn a_quota_and_missing_secrets_are_named() {
    let world = World::shared();
    let mount = json!({"spec": {"volumes": [{"name": "extra", "secret": {"secretName": "extra"}}],
        "containers": [{"name": "cache", "volumeMounts": [{"name": "extra", "mountPath": "/extra"}]}]}});
    world.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight"}, "spec": {"hard": {"pods": 1}}}));
    let pages = Memcached::create(&world, "pages", json!({"replicas": 1, "podTemplate": mount}));
    let cache =
        RedisCluster::create(&world, "shop", json!({"replicas": 1, "auth": {"passwordSecretRef": {"name": "mine"}}}));
    assert!(cache.wait_for_reason("Ready", "PasswordUnavailable").contains("Secret mine"));
    assert!(pages.wait_for_reason("Ready", "PodCannotStart").contains("secret \"extra\" not found"));
    assert!(cache.pods().is_empty(), "no pod starts without a password");

    world.put_secret("mine", "password", b"secret");
    assert!(cache.wait_for_reason("Ready", "PodCreationFailed").contains("exceeded quota: tight"));
    world.kubectl(&["delete", "resourcequota", "tight"]);
    pages.reconfigure(json!({"podTemplate": null}));
    cache.wait_ready();
}

#[test]
fn what_belongs_to_someone_else_is_left_alone() {
    let world = World::shared();
    world.put_secret("shop-redis", "theirs", b"keep");
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    world.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data-shop-redis-0"}, "spec": claim}));
    // Even with Larder's labels on it.
    let labels = json!({"cache.larder.dev/name": "pages", "cache.larder.dev/kind": "Memcached"});
    world.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "pages-memcached", "labels": labels}, "spec": {"ports": [{"port": 1}]}}));
    let theirs = || [world.get("secret", "shop-redis"), world.get("service", "pages-memcached")];
    let before = theirs();

    let cache = RedisCluster::create(&world, "shop", json!({"replicas": 1, "storage": {"size": "1Gi"}}));
    let pages = Memcached::create(&world, "pages", json!({"replicas": 1}));
    assert!(cache.wait_for_reason("Ready", "NameClash").contains("PersistentVolumeClaim data-shop-redis-0 exists"));
    assert!(pages.wait_for_reason("Ready", "NameClash").contains("Service pages-memcached exists"));
    // With Larder's labels, a claim is taken to hold data of this cluster's.
    world.kubectl(&[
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
    assert!(!world.get("lease", "shop-redis").to_string().contains("fresh"));
    world.kubectl(&["delete", &pages.id(), "--cascade=foreground"]);
    assert_eq!(theirs(), before);

    world.kubectl(&["delete", "secret", "shop-redis"]);
    cache.wait_ready();
}

#[test]
fn malformed_resources_hold_up_no_other() {
    let world = World::shared();
    let broken = [
        (
            json!({"podTemplate": {"spec": {"containers": "none", "volumes": [7]}, "metadata": {"labels": 3}}}),
            "ChildRefused",
        ),
        (json!({"podTemplate": {"metadata": {"labels": {"not a label": "!"}}}}), "ChildRefused"),
    ];
    let created: Vec<_> = (broken.into_iter().enumerate())
        .map(|(i, (spec, reason))| (RedisCluster::create(&world, &format!("bad{i}"), spec), reason))
        .collect();
    RedisCluster::ready(&world, "good", json!({"replicas": 1})).fill();
    for (cache, reason) in created {
        cache.wait_for_reason("Degraded", reason);
        assert!(cache.pods().is_empty());
    }
}

#[test]
fn a_resource_that_is_held_back_says_that_it_is_terminating() {
    let world = World::shared();
    let pages = Memcached::ready(&world, "pages", json!({"replicas": 0}));
    world.patch("memcached", "pages", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    world.kubectl(&["delete", &pages.id(), "--wait=false"]);
    world.wait_for_field("memcached", "pages", "/status/phase", &json!("Terminating"));
    world.patch("memcached", "pages", json!({"metadata": {"finalizers": null}}));
}
