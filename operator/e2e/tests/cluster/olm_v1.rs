//! Installing a release through OLM v1. The test has a lab of its own.

use std::process::Command;

use anyhow::ensure;
use larder_e2e::{LiveCaches, Publisher, TestEnv, consistently, eventually, items, operator, webhook};
use larder_lab::{CertManager, OlmV1, Run};
use serde_json::{Value, json};

const EXAMPLE: &str = include_str!("../../../../examples/olm/extension.yaml");

fn wait_converted(env: &TestEnv) {
    eventually("conversion on cert-manager's certificate", || {
        let old = ["get", "memcacheds.v1alpha1.cache.larder.dev", "pages", "--output=jsonpath={.spec.size}"];
        ensure!(env.command(&old).read()? == "1");
        Ok(())
    });
}

#[test]
#[ignore = "it makes three releases"]
fn an_extension_is_installed_upgraded_repaired_and_deleted_under_live_caches() {
    let env = TestEnv::unlocked();
    let _cert_manager = CertManager::build().unwrap().start(&env.lab).unwrap();
    OlmV1::find().unwrap().install(&env.lab).unwrap();
    let publisher = Publisher::new(&env, "scratch");
    let context = Command::new("kubectl").args(["config", "current-context"]).read().unwrap();
    let fleet = |olm: &str, arguments: &[&str]| {
        let rings = json!([{"name": "all", "selector": {}, "soak": "5s", "timeout": "3m"}]);
        let file = json!({"clusters": [{"context": context, "olm": olm}], "rings": rings});
        publisher.fleet(file, arguments).read().map_err(|error| error.to_string())
    };
    publisher.release("0.1.0");
    publisher.change("promote", "0.1.0");
    let example = EXAMPLE.replace("registry.example.com/team", &publisher.registry);
    eventually("the example", || Command::new("kubectl").args(["apply", "-f", "-"]).feed(&example));
    eventually("OLM to install it", || {
        let status = operator::kubectl(&["get", "clusterextension/larder", "--output=jsonpath={.status}"])?;
        let status: Value = serde_json::from_str(&status)?;
        ensure!(
            items(&status["conditions"]).iter().any(|it| it["type"] == "Installed" && it["status"] == "True"),
            "{status}"
        );
        Ok(())
    });
    operator::wait_for_version(&env, "0.1.0");
    let caches = LiveCaches::start(&env);
    wait_converted(&env);

    // There is no OperatorCondition to report a storage migration in.
    let stored = r#"--patch={"status": {"storedVersions": ["v1alpha1", "v1"]}}"#;
    operator::kubectl(&["patch", "crd", webhook::CRD, "--subresource=status", "--type=merge", stored]).unwrap();
    env.wait_for_field("crd", webhook::CRD, "/status/storedVersions", &json!(["v1"]));

    publisher.try_release_broken("0.2.0").unwrap();
    publisher.change("promote", "0.2.0");
    assert!(fleet("v0", &["rollout"]).unwrap_err().contains("that version of OLM is not installed"));
    let failure = fleet("v1", &["rollout"]).unwrap_err();
    assert!(failure.contains("the operator cannot start"), "{failure}");
    caches.assert_reconciled();
    publisher.change("yank", "0.2.0");
    fleet("v1", &["rollout"]).unwrap();
    operator::wait_for_version(&env, "0.1.0");
    publisher.release("0.3.0");
    publisher.change("promote", "0.3.0");
    fleet("v1", &["rollout"]).unwrap();
    let rows: Value = serde_json::from_str(&fleet("v1", &["status", "--output=json"]).unwrap()).unwrap();
    assert_eq!((&rows[0]["state"], &rows[0]["versions"]), (&json!("done"), &json!(["0.3.0"])));
    wait_converted(&env);
    caches.assert_reconciled();

    operator::kubectl(&["delete", "clusterextension/larder", "--timeout=2m"]).unwrap();
    eventually("the operator to go", || {
        ensure!(operator::pods()?.is_empty());
        Ok(())
    });
    consistently(15, "the CRDs stay", || {
        let crds = env.list("crd", "app.kubernetes.io/name=larder");
        let is_free = |it: &Value| it["deletionTimestamp"].is_null() && it["ownerReferences"].is_null();
        ensure!(crds.len() == 3 && crds.iter().all(|crd| is_free(&crd["metadata"])));
        Ok(())
    });
    fleet("v1", &["rollout"]).unwrap();
    operator::wait_for_version(&env, "0.3.0");
    wait_converted(&env);
    caches.assert_reconciled();
    caches.assert_undisturbed();
}
