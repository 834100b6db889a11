//! What users write into a resource, damaged at random.

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    quantity::nanos,
    schedule::{Schedule, time_zone},
    validate,
};
use larder_campaign::fuzz;
use serde_json::json;

#[test]
fn fuzz_quantities() {
    fuzz::text(&["512Mi", "1.5G", "+.5", "100m", "12e-3"], |text| {
        nanos(text).inspect(|value| assert_eq!(nanos(&format!("{value}n")), Some(*value))).is_some()
    });
}

#[test]
fn fuzz_schedules() {
    let now: Timestamp = "2026-03-04T03:00:00Z".parse().unwrap();
    fuzz::text(&["0 3 * * *", "*/5 1-4,7 L JAN-MAR 1#2", "0 0 15W * ?", "@hourly"], |text| {
        Schedule::new(text, time_zone(Some("Europe/Berlin")).unwrap())
            .inspect(|it| assert!(it.after(now).is_none_or(|next| next > now)))
            .is_ok()
    });
}

#[test]
fn fuzz_reviews() {
    let secret = json!({"name": "a", "key": "password"});
    let store = json!({"url": "s3://bucket/path", "endpoint": "https://s3.example:9000", "secretName": "keys"});
    let container = json!({"name": "cache", "env": [{"name": "A", "value": "b"}]});
    let template = json!({"metadata": {"labels": {"a/b": "c"}}, "spec": {"containers": [container]}});
    let resources = json!({"limits": {"memory": "1Gi"}, "requests": {"cpu": "100m"}});
    let specs = [
        json!({"version": "9.1", "replicas": 3, "resources": resources, "config": {"maxmemory": "100mb", "hz": 20, "save": "900 1"}}),
        json!({"users": [{"name": "a", "passwordSecretRef": secret, "rules": "~a:* +@read -keys"}], "auth": {"passwordSecretRef": secret}}),
        json!({"shards": 3, "storage": {"size": "1Gi"}, "backup": {"store": store, "schedule": "0 3 * * *"}, "tls": {}}),
        json!({"podTemplate": template, "service": {"labels": {"a": "b"}}, "sentinel": {"masterName": "a"}}),
    ];
    let update = |kind: &str, spec| json!([{"kind": kind, "spec": spec}, {"kind": kind, "spec": spec, "status": {"engineVersion": "9.1"}}]);
    let mut updates = Vec::from(specs.map(|spec| update("RedisCluster", spec)));
    updates.push(update("Memcached", json!({"resources": resources, "podTemplate": template})));
    fuzz::json(&updates, |update| {
        let findings = validate::review(&update[0], update.get(1), Some("9.1"));
        assert!(findings.iter().all(|finding| !finding.to_string().contains(char::is_control)), "{findings:?}");
        !findings.iter().any(validate::Finding::is_error)
    });
}
