//! Installing a release with Helm 3 and 4. Each test has an empty lab of its own.

use std::{path::PathBuf, process::Command};

use anyhow::Context;
use larder_e2e::{LiveCaches, Publisher, TestEnv, eventually, operator, operator::wait_for_version, text};
use larder_lab::{Run, Toolset};
use serde_json::json;

fn install_upgrade_and_uninstall(program: PathBuf) {
    let env = TestEnv::unlocked();
    let publisher = Publisher::new(&env, "scratch");
    let try_helm = |arguments: &[&str]| {
        let mut helm = Command::new(&program);
        for variable in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            helm.env(variable, publisher.path("helm"));
        }
        helm.current_dir(publisher.path("")).args(["--namespace", operator::NAMESPACE]).args(arguments).read()
    };
    let helm = |arguments: &[&str]| try_helm(arguments).unwrap();
    let verified =
        |arguments: &[&str]| helm(&[arguments, &["--verify", "--keyring=keys/chart.gpg", "--wait"]].concat());
    publisher.release("0.1.0");
    publisher.change("promote", "0.1.0");
    publisher.release("0.2.0");
    helm(&["repo", "add", "larder", &format!("{}/stable", publisher.url)]);
    verified(&["install", "larder", "larder/larder", "--create-namespace"]);
    wait_for_version(&env, "0.1.0");
    helm(&["test", "larder"]);
    let caches = LiveCaches::start(&env);
    let runtime = caches.cache.status()["runtime"].take();
    assert!(text(&runtime["engineImage"]).contains("valkey:9.1@sha256:"), "{runtime}");

    publisher.change("promote", "0.2.0");
    helm(&["repo", "update"]);
    verified(&["upgrade", "larder", "larder/larder", "--reuse-values"]);
    wait_for_version(&env, "0.2.0");
    let released = publisher.json("site/releases/0.2.0/release.json")["images"]["operator"].take();
    assert_eq!(operator::leader()["spec"]["containers"][0]["image"], released);
    caches.assert_reconciled();
    helm(&["rollback", "larder", "--wait"]);
    wait_for_version(&env, "0.1.0");
    caches.assert_reconciled();

    helm(&["uninstall", "larder", "--wait"]);
    eventually("nothing but the certificate to be left", || {
        let kinds = "all,roles,clusterroles,serviceaccounts,validatingwebhookconfigurations";
        let left = operator::kubectl(&["get", kinds, "--selector=app.kubernetes.io/name=larder", "--output=name"])?;
        anyhow::ensure!(left.is_empty(), "{left}");
        Ok(())
    });
    let chart = format!("oci://{}/charts/larder", publisher.registry);
    verified(&["install", "larder", &chart, "--version=0.2.0", "--plain-http"]);
    wait_for_version(&env, "0.2.0");
    caches.assert_reconciled();

    helm(&["uninstall", "larder", "--wait"]);
    let mut apply = Command::new("kubectl");
    apply
        .args(["apply", "--server-side", "-f"])
        .arg(publisher.path("site/releases/0.1.0/install.yaml"))
        .read()
        .unwrap();
    wait_for_version(&env, "0.1.0");
    caches.assert_reconciled();

    let deleted = Command::new("kubectl")
        .args(["delete", "--wait=false", "-f"])
        .arg(publisher.path("site/releases/0.1.0/install.yaml"))
        .read();
    assert!(format!("{:#}", deleted.unwrap_err()).contains("allow-deletion"));
    eventually("the namespace to go", || {
        operator::kubectl(&["get", "namespace", operator::NAMESPACE]).err().context("it is there")
    });
    apply.read().unwrap();
    wait_for_version(&env, "0.1.0");
    caches.assert_reconciled();
    caches.assert_undisturbed();
}

#[test]
#[ignore = "three releases and four rollouts of the operator"]
fn a_fleet_installs_stops_a_bad_release_and_repairs_it() {
    let env = TestEnv::unlocked();
    let publisher = Publisher::new(&env, "scratch");
    let context = Command::new("kubectl").args(["config", "current-context"]).read().unwrap();
    let rollout = |canary: bool, timeout: &str| {
        let ring = json!({"name": "all", "selector": {}, "channel": "preview", "soak": "5s", "timeout": timeout, "canary": canary});
        let cluster = json!({"context": context, "helm": {"values": {"environment": "staging"}}});
        let file = json!({"chartRepository": publisher.url, "chartKeyring": "keys/chart.gpg", "clusters": [cluster], "rings": [ring]});
        publisher.fleet(file, &["rollout"]).read().map_err(|error| error.to_string())
    };
    publisher.release("0.1.0");
    rollout(true, "3m").unwrap();
    wait_for_version(&env, "0.1.0");
    env.kubectl(&["label", "namespace", &env.namespace, "cache.larder.dev/canary=true"]);
    let caches = LiveCaches::start(&env);

    publisher.try_release_broken("0.2.0").unwrap();
    assert!(rollout(true, "15s").unwrap_err().contains("has no running canary"));
    caches.assert_reconciled();
    assert!(rollout(false, "3m").unwrap_err().contains("the operator cannot start"));
    publisher.change("yank", "0.2.0");
    rollout(true, "3m").unwrap();
    wait_for_version(&env, "0.1.0");

    publisher.release("0.3.0");
    assert!(rollout(true, "3m").unwrap().contains("canary: Soaking"));
    wait_for_version(&env, "0.3.0");
    assert!(rollout(true, "3m").unwrap().contains("has soaked 0.3.0 already"));
    caches.assert_reconciled();
    caches.assert_undisturbed();
}

#[test]
#[ignore = "two releases and five rollouts of the operator"]
fn with_helm_4() {
    install_upgrade_and_uninstall(Toolset::Client.program("helm").unwrap());
}

#[test]
#[ignore = "two releases and five rollouts of the operator"]
fn with_helm_3() {
    install_upgrade_and_uninstall(Toolset::PreviousHelm.program("helm").unwrap());
}
