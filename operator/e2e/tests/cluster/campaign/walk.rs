//! A random walk through specs. A cluster's state must depend only on its current spec, not on earlier ones.

use anyhow::ensure;
use fastrand::Rng;
use larder_campaign::short_or_long;
use larder_e2e::{RedisCluster, TestEnv, eventually};
use serde_json::{Value, json};

use super::{end_state::assert_becomes_like, rng};

/// A part of the spec, and the values that it may take.
fn choices() -> Vec<(&'static str, Value)> {
    let user = |rules| json!([{"name": "reports", "passwordSecretRef": {"name": "reports"}, "rules": rules}]);
    vec![
        ("/replicas", json!([2, 3, 4])),
        ("/version", json!(["9.0", "9.1"])),
        ("/config/hz", json!([null, 5, 20])),
        ("/config/maxmemory-policy", json!([null, "allkeys-lru"])),
        ("/config/maxmemory", json!([null, "50mb"])),
        ("/config/databases", json!([null, 4])),
        ("/resources/limits/memory", json!(["256Mi", "512Mi"])),
        ("/storage", json!([null, {"size": "1Gi"}])),
        ("/service/type", json!([null, "NodePort"])),
        ("/service/annotations/team", json!([null, "a", "b"])),
        ("/podTemplate/metadata/labels/team", json!([null, "a"])),
        ("/sentinel", json!([null, {"masterName": "a"}, {"masterName": "b"}])),
        ("/users", json!([null, user("~a:* +@read"), user("~* +@write")])),
        ("/failover/hangSeconds", json!([null, 30])),
        ("/networkPolicy", json!([null, {}])),
    ]
}

/// Values that pass the webhook, but cannot work.
fn mistakes() -> Vec<(&'static str, Value)> {
    vec![
        ("/image", json!("registry.lab:5000/no-such-image:1")),
        ("/podTemplate/spec/nodeSelector/disk", json!("none")),
        ("/config/maxmemory-samples", json!("many")),
        ("/auth/passwordSecretRef/name", json!("missing")),
    ]
}

/// A null removes the part.
fn with(spec: &Value, path: &str, new: &Value) -> Value {
    let mut spec = spec.clone();
    let (parents, name) = path.rsplit_once('/').unwrap();
    let parent = parents.split('/').skip(1).fold(&mut spec, |value, key| &mut value[key]);
    parent[name] = new.clone();
    parent.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    spec
}

fn step(spec: &Value, rng: &mut Rng) -> Value {
    let (path, values) = rng.choice(choices()).unwrap();
    let others = values.as_array().unwrap().iter().filter(|it| spec.pointer(path).unwrap_or(&Value::Null) != *it);
    with(spec, path, rng.choice(Vec::from_iter(others)).unwrap())
}

fn set(cache: &RedisCluster, spec: &Value) {
    println!("{spec}");
    cache.env.apply(&larder_e2e::Resource::manifest("RedisCluster", &cache.name, spec.clone()));
}

fn with_user_secret(env: TestEnv) -> TestEnv {
    env.put_secret("reports", "password", b"secret");
    env
}

#[test]
fn after_any_changes_and_mistakes_a_cluster_is_like_a_new_one() {
    let (env, mut rng) = (with_user_secret(TestEnv::shared()), rng());
    let mut spec = json!({"replicas": 2, "version": "9.1"});
    let cache = RedisCluster::ready(&env, "shop", spec.clone());
    cache.fill();
    for _ in 0..short_or_long(2, 25) {
        if rng.bool() {
            let (path, value) = rng.choice(mistakes()).unwrap();
            set(&cache, &with(&spec, path, &value));
            eventually("the mistake to show", || {
                let degraded = cache.condition("Degraded")?;
                ensure!(degraded["status"] == "True", "{degraded}");
                Ok(())
            });
        }
        // The second change may find the first under way.
        for _ in 0..2 {
            spec = step(&spec, &mut rng);
            set(&cache, &spec);
        }
        let elsewhere = with_user_secret(TestEnv::unlocked());
        assert_becomes_like(&cache, &RedisCluster::create(&elsewhere, "shop", spec.clone()));
        cache.assert_filled();
    }
}
