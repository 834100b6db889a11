//! Installing a release through OLM. The test has a lab of its own, with OLM in it.

use std::process::Command;

use anyhow::{Result, ensure};
use larder_api::distribution::ImageReference;
use larder_e2e::{LiveCaches, Publisher, TestEnv, consistently, eventually, items, operator, text, webhook};
use larder_lab::{OPM_IMAGE, Run};
use serde_json::{Value, json};

const EXAMPLE: &str = include_str!("../../../../examples/olm/subscription.yaml");
const OLD: &str = "memcacheds.v1alpha1.cache.larder.dev";

fn get(what: &[&str]) -> Result<Value> {
    // Poll slowly: frequent kubectl calls would take CPU from OLM.
    std::thread::sleep(std::time::Duration::from_millis(500));
    Ok(serde_json::from_str(&operator::kubectl(&[&["get", "--output=json"], what].concat())?)?)
}

fn subscribe(publisher: &Publisher) {
    let manifests = EXAMPLE.replace("registry.example.com/team", &publisher.registry).replace("30m", "15s");
    Command::new("kubectl").args(["apply", "-f", "-"]).feed(&manifests).unwrap();
}

fn wait_installed(env: &TestEnv, version: &str) {
    eventually(&format!("larder.v{version} alone to have succeeded"), || {
        let csvs = get(&["csv"])?;
        let states: Vec<_> =
            items(&csvs["items"]).iter().map(|it| json!([it["spec"]["version"], it["status"]["phase"]])).collect();
        ensure!(states == [json!([version, "Succeeded"])], "{states:?}");
        Ok(())
    });
    assert_eq!(operator::leader()["metadata"]["labels"]["app.kubernetes.io/version"], version);
    eventually("admission on OLM's certificate", || webhook::check_refuses(&env.namespace));
}

fn wait_converted(env: &TestEnv) {
    eventually("conversion on OLM's certificate", || {
        ensure!(env.command(&["get", OLD, "pages", "--output=jsonpath={.spec.size}"]).read()? == "1");
        Ok(())
    });
}

fn wait_catalog_served(publisher: &Publisher) {
    let digest = ImageReference::parse(&publisher.catalog()).digest.to_owned();
    eventually("OLM to poll the catalog", || {
        let pods = get(&["pods", "--selector=olm.catalogSource=larder"])?;
        let is_new = |pod: &Value| pod["status"]["containerStatuses"][0].to_string().contains(&digest);
        ensure!(!items(&pods["items"]).is_empty() && items(&pods["items"]).iter().all(is_new), "an old pod serves it");
        ensure!(get(&["catalogsource", "larder"])?["status"]["connectionState"]["lastObservedState"] == "READY");
        Ok(())
    });
}

fn wait_upgradeable(version: &str, wanted: &str) {
    eventually(&format!("Upgradeable to be {wanted}"), || {
        let condition = get(&["operatorcondition", &format!("larder.v{version}")])?["spec"]["conditions"][0].take();
        ensure!(condition["type"] == "Upgradeable" && condition["status"] == wanted, "{condition}");
        Ok(())
    });
}

#[test]
#[ignore = "it builds OLM, and makes three releases"]
fn a_subscription_follows_the_stable_channel() {
    let env = TestEnv::unlocked();
    let publisher = Publisher::new(&env, OPM_IMAGE);
    publisher.release("0.1.0");
    publisher.change("promote", "0.1.0");
    let catalog = publisher.catalog();
    publisher.change("promote", "0.1.0");
    assert_eq!(publisher.catalog(), catalog, "the catalog's digest is repeatable, cache and all");
    subscribe(&publisher);
    wait_installed(&env, "0.1.0");
    let caches = LiveCaches::start(&env);
    wait_converted(&env);
    let runtime = caches.cache.status()["runtime"].take();
    assert!(["engineImage", "agentImage"].iter().all(|it| text(&runtime[it]).contains("@sha256:")), "{runtime}");

    wait_upgradeable("0.1.0", "True");
    let stored = r#"--patch={"status": {"storedVersions": ["v1alpha1", "v1"]}}"#;
    operator::kubectl(&["patch", "crd", webhook::CRD, "--subresource=status", "--type=merge", stored]).unwrap();
    wait_upgradeable("0.1.0", "False");
    wait_upgradeable("0.1.0", "True");

    publisher.release("0.2.0");
    wait_catalog_served(&publisher);
    consistently(10, "a preview is ignored", || {
        ensure!(get(&["subscription", "larder"])?["status"]["currentCSV"] == "larder.v0.1.0");
        Ok(())
    });
    publisher.change("promote", "0.2.0");
    wait_installed(&env, "0.2.0");
    wait_converted(&env);
    caches.assert_reconciled();

    // The installed version is yanked, and its successor must be approved.
    let manual = r#"--patch={"spec": {"installPlanApproval": "Manual"}}"#;
    operator::kubectl(&["patch", "subscription", "larder", "--type=merge", manual]).unwrap();
    publisher.release("0.3.0");
    publisher.change("yank", "0.2.0");
    publisher.change("promote", "0.3.0");
    let plan = eventually("a plan that needs approval", || {
        let plans = get(&["installplans"])?;
        let waiting = items(&plans["items"]).iter().find(|plan| plan["status"]["phase"] == "RequiresApproval");
        waiting.map(|plan| text(&plan["metadata"]["name"])).ok_or(anyhow::anyhow!("there is none"))
    });
    wait_installed(&env, "0.2.0");
    operator::kubectl(&["patch", "installplan", &plan, "--type=merge", r#"--patch={"spec": {"approved": true}}"#])
        .unwrap();
    wait_installed(&env, "0.3.0");

    operator::kubectl(&["delete", "subscription/larder", "csv/larder.v0.3.0"]).unwrap();
    eventually("OLM to turn conversion off", || {
        let scale = r#"--patch={"spec": {"size": 7}}"#;
        let refusal = env.command(&["patch", OLD, "pages", "--dry-run=server", "--type=merge", scale]).read();
        ensure!(refusal.as_ref().is_err_and(|it| it.to_string().contains("while conversion is off")), "{refusal:?}");
        Ok(())
    });
    subscribe(&publisher);
    wait_installed(&env, "0.3.0");
    wait_converted(&env);
    caches.assert_reconciled();
    caches.assert_undisturbed();
}
