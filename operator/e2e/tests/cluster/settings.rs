//! Every field takes effect when it is set, changed and removed.

use anyhow::ensure;
use larder_e2e::{Habit, Memcached, RedisCluster, World, Writer, connect, eventually};
use redis::cmd;
use serde_json::{Value, json};

#[test]
fn settings_resources_and_the_pod_template_roll_out_and_back() {
    let world = World::shared();
    let cache = RedisCluster::ready(&world, "shop", json!({"replicas": 2}));
    let writer = Writer::start(&cache, Habit::default());
    let has = |pointer: &str| {
        cache.pods().iter().map(|pod| pod.pointer(pointer).cloned().unwrap_or_default()).collect::<Vec<_>>()
    };

    // Text that a shell, the kubelet or the engine's parser would each make something of.
    let title = "{title} $(LARDER_POD_IP) \"a\" \\n 'b' #";
    cache.reconfigure(json!({
        "config": {"maxmemory-policy": "allkeys-lru", "hz": 20, "lazyfree-lazy-eviction": false, "save": "900 1", "proc-title-template": title},
        "resources": {"limits": {"memory": "256Mi"}},
        "podTemplate": {"metadata": {"labels": {"team": "a", "cache.larder.dev/name": "other"}}, "spec": {
            "securityContext": {"runAsUser": 54321, "runAsGroup": 0},
            "containers": [{"name": "cache", "env": [{"name": "TZ", "value": "UTC"}]}],
        }},
    }));
    let expected = [
        ("maxmemory-policy", "allkeys-lru"),
        ("hz", "20"),
        ("lazyfree-lazy-eviction", "no"),
        ("save", "900 1"),
        ("proc-title-template", title),
    ];
    expected.into_iter().for_each(|(name, value)| assert_eq!(cache.setting(name), value));
    assert_eq!(cache.setting("maxmemory"), (168u64 << 20).to_string());
    assert_eq!(has("/metadata/labels/team"), ["a", "a"]);
    assert_eq!(has("/spec/securityContext/runAsUser"), [54321, 54321]);

    cache.reconfigure(
        json!({"config": {"hz": null, "maxmemory": "100mb"}, "podTemplate": {"metadata": {"labels": {"team": "b"}}}}),
    );
    assert_eq!([cache.setting("hz"), cache.setting("maxmemory")], ["10".to_owned(), (100u64 << 20).to_string()]);
    assert_eq!(has("/metadata/labels/team"), ["b", "b"]);

    cache.reconfigure(json!({"config": null, "resources": null, "podTemplate": null}));
    assert_eq!(
        [cache.setting("maxmemory-policy"), cache.setting("maxmemory")],
        ["noeviction".to_owned(), (360u64 << 20).to_string()]
    );
    assert_eq!(has("/metadata/labels/team"), [Value::Null, Value::Null]);
    writer.finish().assert_nothing_lost(&cache);
}

#[test]
fn services_and_time_limits_change_with_no_restart() {
    let world = World::shared();
    let cache = RedisCluster::ready(&world, "shop", json!({"replicas": 2}));
    let before = cache.incarnations();
    let expect = |kind: &str, note: Value, fence_ms: u64| {
        for name in ["shop-redis", "shop-redis-ro"] {
            let service = world.get("service", name);
            let metadata = &service["metadata"];
            assert_eq!(
                [&service["spec"]["type"], &metadata["annotations"]["a/note"], &metadata["labels"]["team"]],
                [&json!(kind), &note, &note]
            );
        }
        eventually("the fence time", || {
            (cache.record()["fenceMs"] == fence_ms).then_some(()).ok_or(anyhow::anyhow!("{}", cache.record()))
        });
        cmd("SET").arg("a").arg(1).exec(&mut cache.client()).unwrap();
    };
    for (kind, note, fence) in [("NodePort", "one", 5), ("LoadBalancer", "two", 3)] {
        let service = json!({"type": kind, "annotations": {"a/note": note}, "labels": {"team": note}});
        cache.reconfigure(json!({"service": service, "failover": {"fenceSeconds": fence}}));
        expect(kind, json!(note), fence * 1000);
    }
    cache.reconfigure(json!({"service": null, "failover": null}));
    expect("ClusterIP", Value::Null, 2000);
    assert_eq!((cache.incarnations(), cache.epoch()), (before, 1));
}

#[test]
fn any_bytes_work_as_a_password_and_it_changes_with_no_restart() {
    let world = World::shared();
    let cache = RedisCluster::ready(&world, "shop", json!({"replicas": 2}));
    let (before, generated) = (cache.incarnations(), cache.password());
    let expect = |password: &[u8], old: &[u8]| {
        eventually("every pod to take the password", || {
            ensure!(cache.password() == password, "the Secret has another");
            for pod in before.keys() {
                let address = (world.pod_address(pod)?, 6379).into();
                connect(address, "default", password, std::time::Duration::from_secs(5))?;
                ensure!(
                    connect(address, "default", old, std::time::Duration::from_secs(5)).is_err(),
                    "the old one works"
                );
            }
            Ok(())
        });
    };
    let every_byte: Vec<u8> = (0..=255).collect();
    world.put_secret("mine", "key", &every_byte);
    cache.reconfigure(json!({"auth": {"passwordSecretRef": {"name": "mine", "key": "key"}}}));
    expect(&every_byte, &generated);

    let awkward = b"p@ss word/\"%:\n";
    world.put_secret("mine", "key", awkward);
    expect(awkward, &every_byte);
    let mut by_uri = redis::Client::open(world.secret_text("shop-redis", "uri")).unwrap().get_connection().unwrap();
    cmd("SET").arg("a").arg(1).exec(&mut by_uri).unwrap();

    world.kubectl(&["delete", "secret", "mine"]);
    assert!(cache.wait_for_reason("Degraded", "PasswordUnavailable").contains("Secret mine"));
    expect(awkward, b"");

    cache.reconfigure(json!({"auth": null}));
    expect(&generated, awkward);
    assert_eq!(cache.incarnations(), before);
}

#[test]
fn memcached_takes_its_settings_one_pod_at_a_time() {
    let world = World::shared();
    let cache = Memcached::ready(&world, "pages", json!({"replicas": 2}));
    let roll_out = |spec| {
        cache.change(spec);
        eventually("the rollout", || {
            let is_up = |pod: &&Value| {
                pod["status"]["containerStatuses"][0]["ready"] == true && pod["metadata"]["deletionTimestamp"].is_null()
            };
            assert!(cache.pods().iter().filter(is_up).count() >= 1, "both pods were down at once");
            cache.check_ready()
        });
        ["num_threads", "maxconns", "item_size_max", "maxbytes"].map(|name| cache.setting(name))
    };
    let config = json!({"threads": 2, "maxConnections": 512, "maxItemSize": "3M"});
    assert_eq!(
        roll_out(json!({"config": config, "resources": {"requests": {"memory": "128Mi"}}})),
        [2, 512, 3 << 20, 79 << 20]
    );
    let large = format!("set large 0 0 2000000\r\n{}", "x".repeat(2_000_000));
    assert_eq!(Memcached::ask(&cache.servers()[1], &large), ["STORED"]);
    assert_eq!(roll_out(json!({"config": {"threads": 3, "maxItemSize": null}}))[..3], [3, 512, 1 << 20]);
    assert_eq!(roll_out(json!({"config": null, "resources": null})), [4, 1024, 1 << 20, 417 << 20]);
}
