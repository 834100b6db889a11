//! Every field takes effect when it is set, changed and removed.

use anyhow::ensure;
use larder_e2e::{RedisCluster, TestEnv, Writer, WriterOptions, consistently, eventually};
use redis::cmd;
use serde_json::{Value, json};

#[test]
fn settings_resources_and_the_pod_template_roll_out_and_back() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let writer = Writer::start(&cache, WriterOptions::default());
    let has = |pointer: &str| {
        cache.pods().iter().map(|pod| pod.pointer(pointer).cloned().unwrap_or_default()).collect::<Vec<_>>()
    };

    // Text with characters that are special to a shell, to the kubelet and to the engine's parser.
    let title = "{title} $(LARDER_POD_IP) \"a\" \\n 'b' #";
    cache.reconfigure(json!({
        "config": {"Databases": 20, "syslog-ident": title, "proc-title-template": title},
        "resources": {"limits": {"memory": "256Mi"}},
        "podTemplate": {"metadata": {"labels": {"team": "a", "cache.larder.dev/name": "other"}}, "spec": {
            "securityContext": {"runAsUser": 54321, "runAsGroup": 0},
            "containers": [{"name": "cache", "env": [{"name": "TZ", "value": "UTC"}]}],
        }},
    }));
    assert_eq!(["databases", "syslog-ident", "proc-title-template"].map(|it| cache.setting(it)), ["20", title, title]);
    assert_eq!(cache.setting("maxmemory"), (168u64 << 20).to_string());
    assert_eq!(has("/metadata/labels/team"), ["a", "a"]);
    assert_eq!(has("/spec/securityContext/runAsUser"), [54321, 54321]);

    let (primary, before) = (cache.primary(), cache.pod_instances());
    cache.change(json!({"config": {"Databases": "many"}}));
    let message = cache.wait_for_reason("Ready", "SettingRefused");
    assert!(message.contains("spec.config[databases]: argument couldn't be parsed into an integer"), "{message}");
    env.wait_for_field("rediscluster", "shop", "/status/readyReplicas", &json!(2));
    consistently(3, "the rollout stays halted", || {
        ensure!(cache.primary() == primary && cache.pod_instances()[&primary] == before[&primary]);
        Ok(())
    });

    cache.reconfigure(json!({"config": null, "resources": null, "podTemplate": null}));
    assert_eq!([cache.setting("databases"), cache.setting("maxmemory")], ["16".to_owned(), (360u64 << 20).to_string()]);
    assert_eq!(has("/metadata/labels/team"), [Value::Null, Value::Null]);
    writer.finish().assert_nothing_lost(&cache);
}

#[test]
fn live_settings_are_set_refused_and_undone_with_no_restart() {
    let env = TestEnv::shared();
    let caches = [("valkey", "9.1"), ("redis", "7.0")].map(|(engine, version)| {
        let spec = json!({"engine": engine, "version": version, "replicas": 2, "config": {"hz": 30}});
        RedisCluster::create(&env, engine, spec)
    });
    for cache in &caches {
        cache.wait_ready();
        let (before, writer) = (cache.pod_instances(), Writer::start(cache, WriterOptions::default()));
        let read = || ["hz", "maxmemory", "maxmemory-policy", "save", "activerehashing"].map(|it| cache.setting(it));
        let buffers = || cache.setting("client-output-buffer-limit");
        let (own_buffers, own_memory) = (buffers(), (360u64 << 20).to_string());
        assert_eq!(read(), ["30", &own_memory, "noeviction", "", "yes"]);

        let config = json!({"hz": 20, "maxmemory": "100m", "maxmemory-policy": "allkeys-lru", "save": "900 1",
            "activerehashing": false, "client-output-buffer-limit": "pubsub 1000001 0 0"});
        cache.reconfigure(json!({"config": config}));
        assert_eq!(read(), ["20", "100000000", "allkeys-lru", "900 1", "no"]);
        assert!(buffers().contains("pubsub 1000001 0 0"));

        cache.change(
            json!({"config": {"hz": "fast", "save": null, "client-output-buffer-limit": "normal 1000002 0 0"}}),
        );
        let message = cache.wait_for_reason("Ready", "SettingRefused");
        assert!(message.contains("spec.config[hz]") && message.contains("couldn't be parsed"), "{message}");
        assert_eq!(read(), ["20", "100000000", "allkeys-lru", "", "no"]);
        assert_eq!(buffers(), own_buffers.replace("normal 0 0 0", "normal 1000002 0 0"));

        // Nor does the refused setting keep an engine from starting.
        let replica = cache.replicas().remove(0);
        let run = cache.info(&replica, "run_id");
        cache.engine(&replica).kill().unwrap();
        eventually("the engine to be back", || {
            ensure!(cache.try_info(&replica, "run_id")? != run);
            Ok(())
        });
        assert_eq!(cache.setting("maxmemory-policy"), "allkeys-lru");

        cache.reconfigure(json!({"config": null}));
        assert_eq!(read(), ["10", &own_memory, "noeviction", "", "yes"]);
        assert_eq!((buffers(), cache.pod_instances(), cache.epoch()), (own_buffers, before, 1));
        writer.finish().assert_nothing_lost(cache);
    }
}

#[test]
fn services_and_time_limits_change_with_no_restart() {
    let env = TestEnv::shared();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let before = cache.pod_instances();
    let expect = |kind: &str, note: Value, fence_ms: u64| {
        for name in ["shop-redis", "shop-redis-ro"] {
            let service = env.get("service", name);
            let metadata = &service["metadata"];
            assert_eq!(
                [&service["spec"]["type"], &metadata["annotations"]["a/note"], &metadata["labels"]["team"]],
                [&json!(kind), &note, &note]
            );
        }
        eventually("the fence time", || {
            (cache.lease_record()["fenceMs"] == fence_ms)
                .then_some(())
                .ok_or(anyhow::anyhow!("{}", cache.lease_record()))
        });
        cmd("SET").arg("a").arg(1).exec(&mut cache.client()).unwrap();
    };
    for (kind, note, fence) in [("NodePort", "one", 5), ("LoadBalancer", "two", 3)] {
        let service = json!({"type": kind, "annotations": {"a/note": note}, "labels": {"team": note}});
        cache.reconfigure(json!({"service": service, "failover": {"fenceSeconds": fence}}));
        expect(kind, json!(note), fence * 1000);
    }
    let balancer = json!({"type": "LoadBalancer", "nodePort": 31379, "loadBalancerSourceRanges": ["192.0.2.0/24"], "loadBalancerClass": "example.com/inner"});
    cache.reconfigure(json!({"service": null}));
    cache.reconfigure(json!({"service": balancer}));
    let spec = env.get("service", "shop-redis")["spec"].take();
    assert_eq!(spec["ports"][0]["nodePort"], 31379);
    ["loadBalancerSourceRanges", "loadBalancerClass"].iter().for_each(|field| assert_eq!(spec[field], balancer[field]));
    cache.reconfigure(json!({"service": null, "failover": null}));
    expect("ClusterIP", Value::Null, 2000);
    assert_eq!((cache.pod_instances(), cache.epoch()), (before, 1));
}
