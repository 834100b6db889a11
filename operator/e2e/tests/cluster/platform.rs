//! What platform teams expect: their own labels, a Secret for each user, and a namespace that can be copied.

use anyhow::ensure;
use larder_e2e::{Memcached, RedisCluster, ShardedCluster, TestEnv, eventually, items, plain_pod, text};
use larder_lab::Run;
use redis::cmd;
use serde_json::{Value, json};

/// In the order in which Velero restores them. The resources themselves come after the Services.
const KINDS: [&str; 13] = [
    "persistentvolumeclaim",
    "serviceaccount",
    "secret",
    "pod",
    "service",
    "lease",
    "memcached",
    "networkpolicy",
    "poddisruptionbudget",
    "rediscluster",
    "rolebinding",
    "role",
    "statefulset",
];

#[test]
fn common_metadata_reaches_every_child_with_no_restart() {
    let env = TestEnv::shared();
    env.put_secret("reports", "password", b"read only");
    let user = json!({"name": "Reports", "passwordSecretRef": {"name": "reports"}, "rules": "~* +@read +@connection"});
    let common = json!({"labels": {"team": "a"}, "annotations": {"example.com/owner": "a"}});
    let spec = json!({"replicas": 2, "storage": {"size": "1Gi"}, "users": [user], "commonMetadata": common});
    let (cache, pages) = (
        RedisCluster::ready(&env, "shop", spec),
        Memcached::ready(&env, "pages", json!({"replicas": 1, "commonMetadata": common})),
    );
    let pods = (cache.pod_instances(), pages.pod_instances());
    let expect = |team: Value, owner: Value| {
        eventually("every child to have the metadata", || {
            let children = KINDS.map(|kind| env.list(kind, "app.kubernetes.io/managed-by=larder")).concat();
            ensure!(env.list("statefulset", "").len() == 2);
            for metadata in children.iter().map(|child| &child["metadata"]) {
                ensure!(
                    metadata["labels"]["team"] == team && metadata["annotations"]["example.com/owner"] == owner,
                    "{metadata}"
                );
            }
            Ok(())
        })
    };
    expect(json!("a"), json!("a"));
    for resource in [&*cache, &*pages] {
        resource.reconfigure(json!({"commonMetadata": {"labels": {"team": "b"}, "annotations": null}}));
    }
    expect(json!("b"), Value::Null);
    assert_eq!((cache.pod_instances(), pages.pod_instances()), pods);

    let secret = "shop-redis-binding.52eports";
    let mut reader = redis::Client::open(env.secret_text(secret, "uri")).unwrap().get_connection().unwrap();
    assert_eq!(cmd("SET").arg("a").arg(1).exec(&mut reader).unwrap_err().code(), Some("NOPERM"));
    cache.reconfigure(json!({"users": null}));
    assert!(env.try_get("secret", secret).is_err());
}

fn export(env: &TestEnv, kind: &str) -> Vec<Value> {
    items(&serde_json::from_str::<Value>(&env.kubectl(&["get", kind, "--output=json"])).unwrap()["items"]).to_vec()
}

/// Creates an object in another namespace as Velero does: without its owners, its status, its addresses and its node.
fn copy(mut object: Value, to: &TestEnv) {
    object.as_object_mut().unwrap().remove("status");
    let metadata = &object["metadata"];
    let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !key.contains("kubernetes.io/") || object["kind"] == "Pod");
    object["metadata"] = json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": annotations});
    if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|key, value| {
            !["clusterIPs", "nodeName", "volumeName"].contains(&&**key) && (key != "clusterIP" || value == "None")
        });
    }
    object.get_mut("subjects").into_iter().for_each(|subjects| subjects[0]["namespace"] = json!(to.namespace));
    // Velero skips what exists, and the operator may have been quicker.
    let created = to.command(&["create", "--filename=-"]).feed(&object.to_string());
    assert!(created.as_ref().err().is_none_or(|error| format!("{error:#}").contains("already exists")), "{created:?}");
}

#[test]
#[ignore = "slow: the copied pods must fail before they are replaced"]
fn a_copied_namespace_comes_up_with_its_passwords_and_data_and_apart_from_the_original() {
    let (env, other) = (TestEnv::shared(), TestEnv::unlocked());
    let (plain, sharded) = (
        json!({"replicas": 2, "storage": {"size": "1Gi"}}),
        json!({"shards": 2, "replicas": 1, "storage": {"size": "1Gi"}}),
    );
    let (cache, wide) =
        (RedisCluster::ready(&env, "shop", plain.clone()), ShardedCluster::ready(&env, "wide", sharded.clone()));
    let pages = Memcached::ready(&env, "pages", json!({"replicas": 1, "auth": {}}));
    cache.fill();
    (0..20).for_each(|key| cmd("SET").arg(key).arg(key).exec(&mut wide.client()).unwrap());

    // The volumes' files come back through a pod that mounts each new claim.
    for claim in export(&env, "persistentvolumeclaim") {
        let name = text(&claim["metadata"]["name"]);
        copy(claim, &other);
        let container = plain_pod::container("hold", "busybox:1", &["sleep", "600"]);
        let mut pod =
            plain_pod::manifest(&name, json!({"containers": [container], "terminationGracePeriodSeconds": 0}));
        pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
        other.apply(&pod);
        other.wait_for_field("pod", &name, "/status/phase", &json!("Running"));
        let target = format!(
            "/proc/{}/root/data",
            other
                .lab
                .pod_processes(&other.namespace, &name, "sleep")
                .into_iter()
                .chain(other.lab.pod_processes(&other.namespace, &name, "busybox"))
                .flatten()
                .find(|it| std::path::Path::new(&format!("/proc/{}/root/data", it.process.pid())).exists())
                .unwrap()
                .process
                .pid()
        );
        let source = cache.data_dir(name.strip_prefix("data-").unwrap()).join(".");
        std::process::Command::new("cp").arg("-a").arg(source).arg(target).run().unwrap();
        other.kubectl(&["delete", "pod", &name]);
    }
    for kind in &KINDS[1..] {
        let is_own = |it: &Value| it["metadata"]["name"] != "default";
        export(&env, kind).into_iter().filter(is_own).for_each(|object| copy(object, &other));
    }

    let (copied, copied_wide) =
        (RedisCluster::ready(&other, "shop", plain), ShardedCluster::ready(&other, "wide", sharded));
    Memcached::ready(&other, "pages", json!({"replicas": 1, "auth": {}}));
    for secret in [&cache.base, &wide.base, &pages.base] {
        assert_eq!(other.secret(secret, "password"), env.secret(secret, "password"));
    }
    copied.assert_filled();
    (0..20).for_each(|key| assert_eq!(cmd("GETDEL").arg(key).query(&mut copied_wide.client()), Ok(key)));
    (0..20).for_each(|key| assert_eq!(cmd("GET").arg(key).query(&mut wide.client()), Ok(key)));
    let internal = other.secret("shop-redis-system", "replication-password");
    assert_ne!(internal, env.secret("shop-redis-system", "replication-password"));
    assert_eq!((cache.epoch(), cache.info(&cache.primary(), "connected_slaves")), (1, "1".into()));
    wide.assert_healthy(2);
}
