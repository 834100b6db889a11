use serde_json::{Value, json};

use super::review;

fn object(kind: &str, spec: Value) -> Value {
    json!({"kind": kind, "spec": spec})
}

fn said(object: &Value, old: Option<&Value>) -> Vec<String> {
    review(object, old, Some("7.4")).iter().map(|finding| format!("{:?} {finding}", finding.severity)).collect()
}

fn user(rules: &str) -> Value {
    json!({"users": [{"name": "a", "passwordSecretRef": {"name": "a"}, "rules": rules}]})
}

#[track_caller]
fn assert_one(said: Vec<String>, start: &str, words: &str) {
    assert!(said.len() == 1 && said[0].starts_with(start) && said[0].contains(words), "{said:?}");
}

#[test]
fn ordinary_specs_pass() {
    let config = json!({"Maxmemory-Policy": "allkeys-lru", "hz": 20, "activedefrag": true, "save": "900 1",
        "maxmemory": "400MB", "search-timeout": 500});
    let larger = json!({"spec": {"containers": [{"name": "cache", "resources": {"limits": {"memory": "4Gi"}}}]}});
    for spec in [
        json!(null),
        json!({"storage": {"size": "1Gi"}, "config": {"appendonly": "YES", "save": "\"\"", "bind": "* -::*", "port": 6379}}),
        json!({"config": {"save": ["900 1", "300 10"], "loadmodule": "/a.so", "LOADMODULE": ["/b.so THREADS 2"]}}),
        user("%R~a:(b)* ~é &news\n\t+@all -flushall AllChannels"),
        json!({"engine": "redis", "version": "8.8-alpine", "config": config}),
        json!({"config": {"maxmemory": "2gb"}, "podTemplate": larger}),
        json!({"service": {"labels": {"example.com/team": "a_b", "empty": ""}, "annotations": {"A.b/c": "\n"}}}),
    ] {
        assert_eq!(said(&object("RedisCluster", spec), None), [""; 0]);
    }
    assert_eq!(said(&object("Memcached", json!({})), None), [""; 0]);
}

#[test]
fn shards_need_a_redis_that_keeps_moved_keys() {
    let with =
        |version| said(&object("RedisCluster", json!({"engine": "redis", "version": version, "shards": 2})), None);
    assert_one(with("7.0.12-alpine"), "Error spec.version", "use 7.0.13 or later");
    assert!(["7.0", "7.0.13", "7.2.0"].into_iter().all(|version| with(version).is_empty()));
}

#[test]
fn each_error_names_its_field_and_its_fix() {
    let huge = json!({"metadata": {"annotations": {"a": "x".repeat(140_000)}}});
    for (spec, path, words) in [
        (json!({"config": {"ReplicaOf": "a 1"}}), "spec.config[ReplicaOf]", "Larder manages"),
        (json!({"config": {"tls-port": 1}}), "spec.config[tls-port]", "use spec.tls"),
        (json!({"config": {"requirepass": "a"}}), "spec.config[requirepass]", "use spec.auth"),
        (json!({"config": {"hz": "1\nreplicaof no one"}}), "spec.config[hz]", "one line"),
        (json!({"config": {"hz\n\u{1b}port": 1}}), r"spec.config[hz\n\u{1b}port]", "only letters"),
        (json!({"config": {"save": [[900, 1]]}}), "spec.config[save]", "a list of those"),
        (json!({"config": {"hz": [10, 20]}}), "spec.config[hz]", "takes one value"),
        (json!({"config": {"HZ": 10, "hz": 20}}), "spec.config[HZ]", "remove one of the two"),
        (json!({"config": {"appendonly": true}}), "spec.config[appendonly]", "use spec.storage"),
        (json!({"config": {"rename-command": "KEYS \"\""}}), "spec.config[rename-command]", "use spec.auth.rules"),
        (json!({"config": {"min-replicas-to-write": 3}}), "spec.config[min-replicas-to-write]", "at least 4 pods"),
        (json!({"auth": {"rules": "nopass"}}), "spec.auth.rules", "sets or removes a password"),
        (json!({"config": {"hz": 1.5}}), "spec.config[hz]", "in quotes"),
        (json!({"config": {"maxmemory-polcy": "a"}}), "spec.config[maxmemory-polcy]", "mean maxmemory-policy?"),
        (json!({"config": {"search-timeout": 1}}), "spec.config[search-timeout]", "valkey has no such"),
        (json!({"config": {"maxmemory": "1gb"}}), "spec.config[maxmemory]", "above the memory limit of 512 MiB"),
        (json!({"config": {"maxmemory": "1Gi"}}), "spec.config[maxmemory]", "as in 512mb"),
        (json!({"config": {"save": "x".repeat(40_000)}}), "spec.config", "maximum is 32768"),
        (json!({"podTemplate": huge}), "spec", "maximum is 131072"),
        (json!({"podTemplate": {"nodeSelector": {}}}), "spec.podTemplate.nodeSelector", "move it under"),
        (json!({"service": {"labels": {"a b": "c"}}}), "spec.service.labels[a b]", "valid key"),
        (json!({"service": {"labels": {"a": "-"}}}), "spec.service.labels[a]", "label value"),
        (
            json!({"resources": {"limits": {"memory": "1G"}, "requests": {"memory": "1Gi"}}}),
            "spec.resources.requests[memory]",
            "above the limit",
        ),
        (json!({"podTemplate": {"spec": (0..40).fold(json!(1), |a, _| json!({"a": a}))}}), "spec", "32 levels"),
        (json!({"storage": {"size": "1e99"}}), "spec.storage.size", "too large"),
        (json!({"service": {"labels": {"A.b/c": ""}}}), "spec.service.labels[A.b/c]", "valid key"),
        (user("+get >hunter2"), "spec.users[0].rules", "word 2 sets or removes a password"),
        (user("NOPASS"), "spec.users[0].rules", "use passwordSecretRef"),
        (user("+get (+@all ~*)"), "spec.users[0].rules", "selector"),
        (user("on +get"), "spec.users[0].rules", "word 1 is not a rule"),
        (user("~a\0"), "spec.users[0].rules", "word 1 is not a rule"),
        (
            json!({"networkPolicy": {"clients": [{"ipBlock": {"cidr": "10.0.0.0/33"}}]}}),
            "spec.networkPolicy.clients[0].ipBlock",
            "is not a CIDR range",
        ),
        (
            json!({"networkPolicy": {"clients": [{"podSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}]}}),
            "spec.networkPolicy.clients[0].podSelector.matchExpressions[0].values",
            "give values",
        ),
        (json!({"replicas": "3"}), "spec", "cannot be read"),
    ] {
        assert_one(said(&object("RedisCluster", spec), None), &format!("Error {path}:"), words);
    }
    let pages = object("Memcached", json!({"config": {"maxItemSize": "300Mi"}}));
    assert_one(said(&pages, None), "Error spec.config.maxItemSize:", "half of the memory limit");
}

#[test]
fn the_risky_but_legal_gets_a_warning() {
    for (kind, spec, words) in [
        ("RedisCluster", json!({"replicas": 1}), "no failover"),
        ("RedisCluster", user("+CONFIG|SET"), "+config|set has no effect"),
        ("RedisCluster", json!({"auth": {"allowAnonymous": true}}), "add spec.networkPolicy"),
        ("RedisCluster", json!({"version": "9-alpine"}), "name a minor version"),
        ("Memcached", json!({"networkPolicy": {}}), "admits no client"),
        ("Memcached", json!({"tls": {"allowPlaintext": true, "requireClientCertificate": true}}), "no certificate"),
        ("Memcached", json!({"replicas": 1}), "empties the whole cache"),
        ("RedisCluster", json!({"resources": {}}), "limits.memory: is not set"),
        ("Memcached", json!({"resources": {"requests": {"memory": "1Gi"}}}), "limits.memory: is not set"),
        ("RedisCluster", json!({"config": {"maxmemory": "500mb"}}), "leaves no room"),
        ("RedisCluster", json!({"config": {"maxmemory": 0}}), "until it is killed"),
        ("RedisCluster", json!({"image": "mine", "config": {"novel": 1}}), "this image may have it"),
        ("RedisCluster", json!({"version": "9.7", "config": {"novel": 1}}), "this image may have it"),
        ("RedisCluster", json!({"config": {"json.max-path-limit": 1}}), "this image may have it"),
    ] {
        assert_one(said(&object(kind, spec), None), "Warning", words);
    }
}

#[test]
fn an_inherited_error_blocks_no_other_change() {
    let old = object("RedisCluster", json!({"config": {"novel": 1}}));
    let new = |config| object("RedisCluster", json!({"replicas": 5, "config": config}));
    assert_one(said(&new(json!({"novel": 1})), Some(&old)), "Warning", "novel");
    assert_one(said(&new(json!({"other": 1})), Some(&old)), "Error", "other");
}

#[test]
fn a_downgrade_is_judged_by_the_engine_that_holds_the_data() {
    let change = |from: Value, running: Value, to: Value| {
        let mut old = object("RedisCluster", json!({"engine": "redis", "version": from}));
        old["status"] = json!({"engineVersion": running});
        let mut said = said(&object("RedisCluster", json!({"engine": "redis", "version": to})), Some(&old));
        assert_eq!(said.extract_if(.., |it| it.contains("name a minor version")).count(), usize::from(to == "8"));
        said
    };
    assert_one(change(json!("8.8"), json!(null), json!("7.0.15")), "Error spec.version", "use 8.8 or later");
    assert_one(change(json!(null), json!("8.2"), json!("7.2")), "Error spec.version", "use 7.4 or later");
    assert_one(change(json!("8"), json!("8.6"), json!(null)), "Error spec.version", "redis 7.4 cannot read");
    assert_one(change(json!("12.0"), json!("12.0"), json!("8.8")), "Warning spec.version", "does not know");
    for (from, running, to) in [("8.2", "8.2", "7.4"), ("7.0", "7.0", "8"), ("8.8", "7.0", "7.0"), ("8.8", "8.8", "8")]
    {
        assert_eq!(change(json!(from), json!(running), json!(to)), [""; 0], "{from} to {to}");
    }
}

#[test]
fn outside_access_needs_tls_and_a_password_unless_the_spec_says_otherwise() {
    let with = |external: Value, mut spec: Value| {
        spec["external"] = external;
        spec["external"]["type"] = spec["external"].get("type").cloned().unwrap_or("LoadBalancer".into());
        said(&object("RedisCluster", spec), None)
    };
    let anonymous = json!({"tls": {}, "auth": {"allowAnonymous": true}});
    let named = |hostname: &str| json!({"hostname": hostname});
    let sharded = json!({"tls": {}, "shards": 2});
    for (external, spec, start, words) in [
        (json!({}), json!({}), "Error spec.external:", "allowPlaintext"),
        (
            json!({}),
            json!({"tls": {}, "sentinel": {"allowAnonymous": true}}),
            "Error spec.sentinel.allowAnonymous",
            "without a password",
        ),
        (json!({}), json!({"tls": {}, "shards": 51, "replicas": 2}), "Error spec.external:", "at most 100 pods"),
        (
            json!({"type": "NodePort", "loadBalancerSourceRanges": ["10.0.0.0/8"]}),
            sharded.clone(),
            "Error spec.external.loadBalancerSourceRanges",
            "only for a load balancer",
        ),
        (named("cache.example.com"), sharded.clone(), "Error spec.external.hostname", "{service}.cache.example.com"),
        (named("{pod}.example.com"), sharded.clone(), "Error spec.external.hostname", "not a host name"),
        (
            named("rediss://{service}.example.com:6379"),
            sharded.clone(),
            "Error spec.external.hostname",
            "no scheme or port",
        ),
        (
            json!({}),
            json!({"tls": {}, "networkPolicy": {"clients": [{"podSelector": {}}]}}),
            "Warning spec.networkPolicy",
            "no outside client",
        ),
    ] {
        assert_one(with(external, spec), start, words);
    }
    let is_refused = |said: Vec<String>| said.iter().any(|it| it.starts_with("Error"));
    assert!(is_refused(with(json!({}), anonymous.clone())));
    for (external, spec) in [
        (json!({"allowPlaintext": true}), json!({})),
        (json!({"allowAnonymous": true}), anonymous),
        (named("cache.example.com"), json!({"tls": {}})),
        (named("{service}.Example.com"), sharded.clone()),
        (json!({"type": "NodePort", "hostname": "fd00::1"}), sharded),
    ] {
        assert!(!is_refused(with(external.clone(), spec)), "{external}");
    }
}
