//! The operator and a cache under Argo CD, set up as the manual says. The test has a lab of its own.

use std::{fs, process::Command};

use anyhow::ensure;
use larder_e2e::{LiveCaches, Publisher, RedisCluster, Resource, S3, TestEnv, consistently, eventually, operator};
use larder_lab::{ArgoCd, Run};
use serde_json::{Value, json};

const SETTINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/argocd/argocd-cm.yaml");

fn kubectl(arguments: &[&str]) -> anyhow::Result<String> {
    Command::new("kubectl").args(["--namespace", ArgoCd::NAMESPACE]).args(arguments).read()
}

fn apply_application(name: &str, source: Value, namespace: &str) {
    let policy = json!({"automated": {"prune": true, "selfHeal": true}, "syncOptions": ["CreateNamespace=true", "RespectIgnoreDifferences=true"]});
    let spec = json!({"project": "default", "source": source, "syncPolicy": policy,
        "destination": {"server": "https://kubernetes.default.svc", "namespace": namespace}});
    let metadata =
        json!({"name": name, "namespace": ArgoCd::NAMESPACE, "finalizers": ["resources-finalizer.argocd.argoproj.io"]});
    let application =
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec});
    Command::new("kubectl").args(["apply", "-f", "-"]).feed(&application.to_string()).unwrap();
}

/// Has Argo CD compare the application again, and returns its status.
fn status(name: &str) -> anyhow::Result<Value> {
    kubectl(&["annotate", "--overwrite", "application", name, "argocd.argoproj.io/refresh=normal"])?;
    std::thread::sleep(std::time::Duration::from_secs(2));
    Ok(serde_json::from_str::<Value>(&kubectl(&["get", "application", name, "--output=json"])?)?["status"].take())
}

#[track_caller]
fn wait_for(name: &str, revision: &str, health: &str) -> Value {
    eventually(&format!("{name} to be synced at {revision}, and {health}"), || {
        let status = status(name)?;
        let state = json!([
            status["sync"]["status"],
            status["sync"]["revision"],
            status["health"]["status"],
            status["operationState"]["phase"]
        ]);
        ensure!(state == json!(["Synced", revision, health, "Succeeded"]), "{status}");
        Ok(status)
    })
}

#[test]
#[ignore = "it builds Argo CD, and makes two releases"]
fn it_installs_upgrades_follows_the_conditions_and_takes_a_last_backup() {
    let env = TestEnv::unlocked();
    let _argo_cd = ArgoCd::build().unwrap().start(&env.lab).unwrap();
    kubectl(&["patch", "configmap/argocd-cm", "--type=merge", "--patch-file", SETTINGS]).unwrap();
    let publisher = Publisher::new(&env, "scratch");
    ["0.1.0", "0.2.0"].into_iter().for_each(|version| publisher.release(version));
    let install = |version: &str| {
        let chart =
            json!({"repoURL": format!("{}/preview", publisher.url), "chart": "larder", "targetRevision": version});
        apply_application("larder", chart, operator::NAMESPACE);
        wait_for("larder", version, "Healthy");
        operator::wait_for_version(&env, version);
    };
    install("0.1.0");
    let (live, s3) = (LiveCaches::start(&env), S3::start(&env));

    let repository = tempfile::tempdir().unwrap();
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(&repository)
            .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
            .args(arguments)
            .read()
            .unwrap()
    };
    git(&["init"]);
    let spec = json!({"replicas": 2, "storage": {"size": "1Gi"}, "backup": {"store": s3.store("backups"), "beforeDeletion": true}});
    let commit = |change: fn(&mut Value), health: &str| {
        let mut manifest = Resource::manifest("RedisCluster", "orders", spec.clone());
        change(&mut manifest);
        fs::write(repository.path().join("orders.json"), manifest.to_string()).unwrap();
        git(&["add", "."]);
        git(&["commit", "--message=change"]);
        let source = json!({"repoURL": format!("file://{}", repository.path().display()), "path": ".", "targetRevision": "HEAD"});
        apply_application("orders", source, &env.namespace);
        wait_for("orders", &git(&["rev-parse", "HEAD"]), health);
    };
    commit(|_| {}, "Healthy");
    let cache = RedisCluster::existing(&env, "orders");
    cache.check_ready().unwrap();
    cache.fill();
    commit(|it| it["spec"]["auth"] = json!({"passwordSecretRef": {"name": "absent"}}), "Degraded");
    commit(|it| it["metadata"]["annotations"] = json!({"cache.larder.dev/paused": "true"}), "Suspended");
    commit(|_| {}, "Healthy");

    install("0.2.0");
    let last_syncs = || {
        ["larder", "orders"]
            .map(|name| status(name).map(|it| json!([it["sync"]["status"], it["operationState"]["startedAt"]])).ok())
    };
    let at_rest = last_syncs();
    consistently(20, "nothing drifts", || {
        ensure!(last_syncs() == at_rest && at_rest.iter().flatten().filter(|it| it[0] == "Synced").count() == 2);
        Ok(())
    });

    kubectl(&["delete", "application/orders", "--timeout=3m"]).unwrap();
    let restore = json!({"backupName": env.list("redisbackup", "")[0]["metadata"]["name"]});
    RedisCluster::ready(&env, "copy", json!({"replicas": 1, "restore": restore})).assert_filled();
    assert_eq!(env.list("persistentvolumeclaim", &cache.selector()).len(), 2);

    kubectl(&["delete", "application/larder", "--timeout=3m"]).unwrap();
    assert!(operator::pods().unwrap().is_empty());
    assert_eq!(env.list("crd", "app.kubernetes.io/name=larder").len(), 3);
    install("0.2.0");
    live.assert_reconciled();
    live.assert_undisturbed();
}
