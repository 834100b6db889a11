//! What the validating webhook refuses, and what the controller does with it when the webhook is down.

use std::collections::BTreeMap;

use larder_api::{
    redis::Engine,
    validate::{series::ReleaseSeries, settings},
};
use larder_e2e::{
    Memcached, RedisCluster, Resource, TestEnv, Writer, WriterOptions, eventually, operator, text, webhook,
};
use larder_lab::Run;
use redis::cmd;
use serde_json::{Value, json};

fn nested(levels: usize) -> Value {
    json!({"podTemplate": {"spec": (0..levels).fold(json!(1), |inner, _| json!({"a": inner}))}})
}

#[test]
fn a_mistake_is_refused_with_its_path_and_its_fix() {
    let env = TestEnv::shared();
    for (spec, words) in [
        (
            json!({"config": {"maxmemory-polcy": "a"}}),
            "spec.config[maxmemory-polcy]: valkey has no such setting; did you mean maxmemory-policy?",
        ),
        (
            json!({"config": {"requirepass": "a"}}),
            "spec.config[requirepass]: Larder manages this setting; use spec.auth",
        ),
        (json!({"config": {"hz": "1\nreplicaof a 1"}}), "spec.config[hz]: has a line break"),
        (json!({"config": {"maxmemory": "1gb"}}), "spec.config[maxmemory]: 1gb is above the memory limit of 512 MiB"),
        (nested(200), "spec: has more than 32 levels"),
    ] {
        let refusal = env.try_apply(&Resource::manifest("RedisCluster", "shop", spec)).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }

    let warnings = |object: Value| {
        let mut apply = env.command(&["apply", "--dry-run=server", "--warnings-as-errors", "-f", "-"]);
        apply.feed(&object.to_string()).err().map_or(String::new(), |error| error.to_string())
    };
    let risky = warnings(Resource::manifest("RedisCluster", "shop", json!({"replicas": 1, "resources": {}})));
    assert!(risky.contains("Warning: spec.replicas: with one pod"), "{risky}");
    assert!(risky.contains("Warning: spec.resources.limits.memory: is not set"), "{risky}");
    assert!(warnings(webhook::sample("pages", 1)).contains("Warning: spec.size: with one pod"));
    assert_eq!(warnings(Resource::manifest("RedisCluster", "shop", json!({}))), "");
}

#[test]
fn the_known_settings_and_formats_are_the_engines_own_and_a_downgrade_is_refused() {
    let env = TestEnv::shared();
    let engines = [(Engine::Valkey, "9.0"), (Engine::Valkey, "9.1"), (Engine::Redis, "7.0"), (Engine::Redis, "8.8")];
    let caches = engines.map(|(engine, version)| {
        let name = format!("{}-{}", engine.name(), version.replace('.', "-"));
        RedisCluster::create(&env, &name, json!({"engine": engine, "version": version, "replicas": 1}))
    });
    for (cache, (engine, version)) in caches.iter().zip(engines) {
        cache.wait_ready();
        assert_eq!(cache.status()["engineVersion"], version);
        let mut admin = cache.admin(&cache.pod(0));
        let mut unknown: BTreeMap<String, String> = cmd("CONFIG").arg(&["GET", "*"]).query(&mut admin).unwrap();
        assert!(unknown.len() > 150);
        let mut wrong = unknown.clone();
        wrong.retain(|name, value| {
            settings::is_live(engine, name) && cmd("CONFIG").arg(&["SET", name, value]).exec(&mut admin).is_err()
        });
        assert!(wrong.is_empty(), "{version} does not take these while it runs: {wrong:?}");
        unknown.retain(|name, _| !settings::is_known(engine, name));
        assert!(unknown.is_empty(), "{version}: {unknown:?}");
        // A dump ends with its format and a checksum.
        let (dump,): (Vec<u8>,) = redis::pipe().set("a", 1).ignore().cmd("DUMP").arg("a").query(&mut admin).unwrap();
        assert_eq!(ReleaseSeries::parse(version).unwrap().format(engine), Some(dump[dump.len() - 10].into()));
    }
    let downgrade = |cache: &RedisCluster, version| {
        let patch = json!({"spec": {"version": version}}).to_string();
        env.command(&["patch", &cache.id(), "--dry-run=server", "--type=merge", "--patch", &patch]).read()
    };
    let refusal = downgrade(&caches[3], "7.0").unwrap_err().to_string();
    assert!(refusal.contains("spec.version: redis 7.0 cannot read the data of redis 8.8"), "{refusal}");
    downgrade(&caches[1], "9.0").unwrap();
}

#[test]
fn with_the_webhook_down_an_invalid_spec_changes_nothing_and_the_cache_is_still_healed() {
    let env = TestEnv::exclusive();
    let cache = RedisCluster::create(&env, "shop", json!({"engine": "redis", "replicas": 2, "config": {"hz": 20}}));
    let pages = Memcached::ready(&env, "pages", json!({"replicas": 1}));
    cache.wait_ready();
    let (before, writer) = (cache.pod_instances(), Writer::start(&cache, WriterOptions::default()));

    let outage = webhook::Outage::begin(&env);
    cache.change(json!({"version": "7.0", "replicas": 3}));
    assert!(cache.wait_for_reason("Degraded", "InvalidSpec").contains("spec.version: redis 7.0 cannot read"));
    cache.change(json!({"version": null, "config": {"hz": 30, "replicaof": "a 1"}}));
    assert!(cache.wait_for_reason("Ready", "InvalidSpec").contains("spec.config[replicaof]: Larder manages"));
    pages.change(json!({"replicas": 2, "config": {"maxItemSize": "1Gi"}}));
    let never_valid = [json!({"config": {"save": [1, {"a": null}]}}), nested(200)].into_iter().enumerate();
    let never_valid: Vec<_> =
        never_valid.map(|(i, spec)| RedisCluster::create(&env, &format!("bad{i}"), spec)).collect();
    drop(outage);
    eventually("an Event for each invalid spec", || {
        anyhow::ensure!(cache.wait_for_events("InvalidSpec").len() == 2);
        Ok(())
    });
    assert_eq!((cache.pod_instances(), &cache.status()["phase"]), (before, &json!("Failed")));

    // What the operator heals from is in the cluster, and no malformed resource keeps a new one from starting.
    operator::stop();
    let replica = cache.replicas().remove(0);
    env.kubectl(&["delete", "service/shop-redis-ro", "statefulset/pages-memcached", &format!("pod/{replica}")]);
    operator::start();
    env.wait_for_field("statefulset", "pages-memcached", "/spec/replicas", &json!(1));
    eventually("the read Service and the replica", || {
        anyhow::ensure!(env.endpoints("shop-redis-ro").len() == 2);
        Ok(())
    });
    assert_eq!((cache.setting("hz"), pages.setting("item_size_max")), ("20".into(), 1 << 20));
    for bad in never_valid {
        let reason = "--output=jsonpath={.status.conditions[0].reason}";
        assert_eq!((&*env.kubectl(&["get", &bad.id(), reason]), bad.pods().len()), ("InvalidSpec", 0));
        env.kubectl(&["label", &bad.id(), "metadata=can-still-change"]);
    }

    cache.reconfigure(json!({"config": {"hz": 20, "replicaof": null}}));
    assert!(text(&cache.status()["appliedSpec"]).contains(r#""replicas":3"#));
    writer.finish().assert_nothing_lost(&cache);
}
