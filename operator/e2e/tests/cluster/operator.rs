//! The operator itself: restarts, upgrades, its scope, and its uninstall. These tests have the lab to themselves.

use anyhow::ensure;
use larder_e2e::{
    Memcached, RedisCluster, Resource, TestEnv, Writer, WriterOptions, consistently, eventually, operator, text,
};
use larder_lab::Run;
use serde_json::json;

#[test]
#[ignore = "slow: it has the lab to itself"]
fn the_operator_warns_before_it_reaches_its_memory_limit() {
    let _env = TestEnv::exclusive();
    let has_warned = || operator::logs_about("raise its memory limit").lines().count();
    let limit = "larder_operator_memory_limit_bytes";
    assert_eq!((operator::metric_of_each(limit).unwrap(), has_warned()), (vec![f64::from(256 << 20); 2], 0));
    // Most of an idle operator's memory is its program, which the kernel can drop and read again.
    let used = operator::metric_of_each("process_resident_memory_bytes").unwrap().into_iter().fold(f64::MAX, f64::min);
    operator::upgrade(&[&format!("resources.limits.memory={used}"), &format!("resources.requests.memory={used}")]);
    eventually("both pods to warn", || {
        ensure!(has_warned() == 2);
        Ok(())
    });
}

#[test]
#[ignore = "slow: it has the lab to itself"]
fn a_restart_writes_nothing_and_the_lead_is_released() {
    let env = TestEnv::exclusive();
    let valkey = RedisCluster::create(&env, "valkey", json!({"storage": {"size": "1Gi"}, "sentinel": {}}));
    let redis = RedisCluster::create(&env, "redis", json!({"engine": "redis", "replicas": 2}));
    let pages = Memcached::create(&env, "pages", json!({"replicas": 1}));
    let all: [&Resource; 3] = [&valkey, &redis, &pages];
    all.iter().for_each(|cache| cache.wait_ready());
    let writers = [&valkey, &redis].map(|cache| Writer::start(cache, WriterOptions::default()));
    let (before, writes) = (all.map(Resource::pod_instances), env.operator_writes());

    let leader = operator::leader();
    assert!(
        operator::metrics(&leader)
            .unwrap()
            .contains("controller_runtime_reconcile_total{controller=\"rediscluster\",result=\"success\"}")
    );
    operator::kubectl(&["delete", "pod", &text(&leader["metadata"]["name"])]).unwrap();
    assert_ne!(operator::leader()["metadata"]["name"], leader["metadata"]["name"]);
    operator::stop();
    assert_eq!(operator::lease_holder().unwrap(), None, "a leader that is stopped releases its Lease");
    operator::start();

    let term = || operator::kubectl(&["get", "lease/larder-leader", "--output=jsonpath={.spec.acquireTime}"]).unwrap();
    let (leader, first_term) = (operator::leader(), term());
    let processes = env.lab.pod_processes(operator::NAMESPACE, &text(&leader["metadata"]["name"]), "larder-operator");
    processes.unwrap()[0].process.kill().unwrap();
    eventually("the restarted pod to lead", || {
        ensure!(operator::leader()["status"]["containerStatuses"][0]["restartCount"] == 1);
        Ok(())
    });
    assert_eq!(term(), first_term, "a leader that has crashed keeps its Lease");
    consistently(5, "nothing is written", || {
        ensure!(env.operator_writes() == writes, "{:?}", &env.operator_writes()[writes.len()..]);
        Ok(())
    });
    assert_eq!(all.map(Resource::pod_instances), before);
    for (cache, writer) in [&valkey, &redis].into_iter().zip(writers) {
        writer.finish().assert_nothing_lost(cache);
    }

    // The operator repairs what changed while it was stopped, even deleted credentials.
    operator::stop();
    let password = redis.password();
    all.iter().for_each(|cache| cache.change(json!({"replicas": 3})));
    env.kubectl(&["delete", "service/valkey-redis", "secret/redis-redis-system", "secret/pages-memcached"]);
    operator::start();
    // Changing a pod makes the kubelet refresh its mounted Secrets now instead of within a minute.
    eventually("the new Secret", || env.try_get("secret", "redis-redis-system"));
    env.kubectl(&["annotate", "pods", "--selector", &redis.selector(), "refresh=now"]);
    all.iter().for_each(|cache| cache.wait_ready());
    valkey.fill();
    redis.fill();
    assert_eq!((redis.password(), pages.servers().len()), (password, 3));
}

#[test]
fn an_upgrade_restarts_no_pod_and_chosen_namespaces_and_openshift_are_heeded() {
    let env = TestEnv::exclusive();
    let kept = RedisCluster::create(&env, "kept", json!({"replicas": 2}));
    let late = RedisCluster::create(&env, "late", json!({"replicas": 1, "storage": {"size": "1Gi"}}));
    let volatile = Memcached::ready(&env, "volatile", json!({"replicas": 0}));
    let following = Memcached::ready(&env, "following", json!({"replicas": 1, "updatePolicy": "Automatic"}));
    kept.wait_ready();
    late.wait_ready();
    let (before, runtime, old_pages) =
        (kept.pod_instances(), kept.status()["runtime"].take(), following.pod_instances());

    let image = std::env::var("LARDER_TEST_IMAGE").unwrap();
    std::process::Command::new("crane").args(["tag", "--insecure", &image, "next"]).read().unwrap();
    let only = format!("namespaces={{{}}}", env.namespace);
    operator::upgrade(&["image.tag=next", "engines.valkey.defaultVersion=9.0", &only]);
    let other = format!("{}-other", env.namespace);
    env.kubectl(&["create", "namespace", &other]);
    env.command(&["--namespace", &other, "apply", "-f", "-"])
        .feed(&Resource::manifest("Memcached", "ignored", json!({})).to_string())
        .unwrap();
    assert!(
        operator::kubectl(&["auth", "can-i", "get", "secrets", "--namespace", &other, "--as", operator::ACCOUNT])
            .is_err()
    );

    following.wait_replaced(&old_pages);
    kept.reconfigure(json!({"replicas": 3}));
    assert!(before.iter().all(|(pod, instance)| kept.pod_instances()[pod] == *instance));
    assert_eq!(kept.status()["runtime"], runtime);
    assert!(operator::metrics(&operator::leader()).unwrap().contains("\nlarder_caches_with_older_agent 3"));
    kept.reconfigure(json!({"config": {"databases": 20}}));
    let moved = kept.status()["runtime"].take();
    assert!(text(&moved["agentImage"]).ends_with(":next") && moved["version"] == "9.1", "{moved}");
    let restarted = env.plugin(&["restart", "--outdated"]).read().unwrap();
    assert!(
        restarted.contains("volatile: skipped: it would lose its data") && !restarted.contains("kept"),
        "{restarted}"
    );
    assert!(text(&late.status()["runtime"]["agentImage"]).ends_with(":next") && late.status()["outdated"].is_null());
    assert_eq!(volatile.status()["outdated"], true);
    env.plugin(&["restart", "--outdated", "--allow-data-loss"]).read().unwrap();
    assert!(volatile.status()["outdated"].is_null());
    assert_eq!(env.kubectl(&["--namespace", &other, "get", "memcached", "ignored", "--output=jsonpath={.status}"]), "");
    env.kubectl(&["delete", "namespace", &other, "--wait=false"]);

    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"plural": "securitycontextconstraints", "kind": "SecurityContextConstraints"});
    let crd = "securitycontextconstraints.security.openshift.io";
    env.apply(
        &json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": crd},
        "spec": {"group": "security.openshift.io", "scope": "Cluster", "names": names, "versions": [version]}}),
    );
    operator::stop();
    operator::start();
    env.kubectl(&["delete", "crd", crd]);
    let assigned = Memcached::ready(&env, "assigned", json!({"replicas": 0}));
    let security = env.get("statefulset", &assigned.base)["spec"]["template"]["spec"]["securityContext"].take();
    assert_eq!(security, json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}));
}

#[test]
fn caches_and_crds_outlive_an_uninstall() {
    let env = TestEnv::exclusive();
    let cache = RedisCluster::ready(&env, "shop", json!({"replicas": 2}));
    let (before, writer) = (cache.pod_instances(), Writer::start(&cache, WriterOptions::default()));
    let values = operator::helm(&["get", "values", "larder", "--output=json"]).unwrap();
    operator::helm(&["uninstall", "larder", "--wait"]).unwrap();
    let survived = cache.try_get();
    let mut install = std::process::Command::new("helm");
    install
        .args(["--namespace", operator::NAMESPACE, "install", "larder", operator::CHART, "--wait", "--values=-"])
        .feed(&values)
        .unwrap();
    survived.unwrap();
    cache.reconfigure(json!({"sentinel": {}}));
    assert_eq!(cache.pod_instances(), before);
    writer.finish().assert_nothing_lost(&cache);
}

#[test]
fn no_crd_is_deleted_without_a_confirmation() {
    let env = TestEnv::shared();
    let delete = |arguments: &[&str]| env.command(&["delete", "crd", "--dry-run=server"]).args(arguments).read();
    let by_label = ["--selector=app.kubernetes.io/name=larder"];
    for arguments in [
        ["redisclusters.cache.larder.dev"],
        ["memcacheds.cache.larder.dev"],
        ["redisbackups.cache.larder.dev"],
        by_label,
    ] {
        assert!(format!("{:#}", delete(&arguments).unwrap_err()).contains("cache.larder.dev/allow-deletion=true"));
    }
    let annotate = |change| env.kubectl(&["annotate", "crd", "redisbackups.cache.larder.dev", change]);
    annotate("cache.larder.dev/allow-deletion=true");
    let confirmed = delete(&["redisbackups.cache.larder.dev"]);
    annotate("cache.larder.dev/allow-deletion-");
    confirmed.unwrap();
}
