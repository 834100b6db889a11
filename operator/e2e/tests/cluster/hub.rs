//! What `fleet render --ocm` writes, on an Open Cluster Management hub. The tests have labs of their own, with OLM.

use std::fs;

use anyhow::{Result, ensure};
use larder_api::distribution::ImageReference;
use larder_e2e::{LiveCaches, Publisher, TestEnv, consistently, eventually, items, operator, text};
use larder_lab::{Lab, OPM_IMAGE, Ocm, Run};
use serde::Deserialize;
use serde_json::{Value, json};

fn ring(tier: &str, soak: &str) -> Value {
    json!({"name": tier, "selector": {"matchLabels": {"tier": tier}}, "soak": soak, "timeout": "5m"})
}

/// Renders the rings, applies the result, and returns it.
fn apply(env: &TestEnv, publisher: &Publisher, rings: Value) -> Vec<Value> {
    let mut render = publisher.fleet(json!({"rings": rings}), &["render", "--ocm", "--into=rendered"]);
    render.current_dir(publisher.path("")).read().unwrap();
    let file = publisher.path("rendered/hub.yaml");
    env.lab.command("kubectl").unwrap().args(["apply", "--validate=strict", "-f"]).arg(&file).read().unwrap();
    let yaml = fs::read_to_string(file).unwrap();
    serde_yaml::Deserializer::from_str(&yaml).map(|document| Value::deserialize(document).unwrap()).collect()
}

fn get(lab: &Lab, what: &str, field: &str) -> Result<String> {
    // Poll slowly: frequent kubectl calls would take CPU from OLM.
    std::thread::sleep(std::time::Duration::from_millis(500));
    lab.command("kubectl")?
        .args(["get", what, "--namespace", operator::NAMESPACE, &format!("--output=jsonpath={{{field}}}")])
        .read()
}

#[test]
#[ignore = "it makes two releases"]
fn an_api_server_takes_the_hubs_objects_and_each_clusters() {
    let env = TestEnv::unlocked();
    Ocm::apply_crds(&env.lab).unwrap();
    let publisher = Publisher::new(&env, "scratch");
    publisher.release("0.1.0");
    publisher.change("promote", "0.1.0");
    let older = publisher.catalog();
    publisher.release("0.2.0");
    let [mut early, canary, mut frozen, production] =
        ["early", "canary", "frozen", "production"].map(|it| ring(it, "1h"));
    (early["channel"], frozen["catalog"]) = ("preview".into(), older.as_str().into());
    let objects = apply(&env, &publisher, json!([early, canary, frozen, production]));

    let named = |kind: &str, name: &Value| {
        objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == *name).unwrap()
    };
    let mut placed = Vec::new();
    for strategy in items(&named("ClusterManagementAddOn", &json!("larder"))["spec"]["installStrategy"]["placements"]) {
        let groups =
            &named("Placement", &strategy["name"])["spec"]["decisionStrategy"]["groupStrategy"]["decisionGroups"];
        let manifests = items(
            &named("AddOnTemplate", &strategy["configs"][0]["name"])["spec"]["agentSpec"]["workload"]["manifests"],
        );
        for manifest in manifests {
            let mut apply = env.lab.command("kubectl").unwrap();
            let outcome =
                apply.args(["apply", "--dry-run=server", "--validate=strict", "-f", "-"]).feed(&manifest.to_string());
            assert_eq!(outcome.is_err(), manifest["kind"] == "ConfigMap", "{outcome:?}");
        }
        let spec_of = |kind: &str| &manifests.iter().find(|it| it["kind"] == kind).unwrap()["spec"];
        let is_older = text(&spec_of("CatalogSource")["image"]).ends_with(ImageReference::parse(&older).digest);
        let rings = Vec::from_iter(items(groups).iter().map(|group| &group["groupName"]));
        placed.push(json!([rings, spec_of("Subscription")["channel"], is_older]));
    }
    let expected = json!([
        [["early"], "preview", false],
        [["canary", "production"], "stable", false],
        [["frozen"], "stable", true]
    ]);
    assert_eq!(json!(placed), expected);
}

#[test]
#[ignore = "it builds OLM, and makes two releases"]
fn a_real_hub_upgrades_ring_by_ring_stops_at_a_failure_and_deletes_no_cache() {
    let env = TestEnv::unlocked();
    let (near, far) = (&env.lab, &Lab::named(&format!("{}-2", env.lab.name())).unwrap());
    let mut ocm = Ocm::find().unwrap();
    ocm.start_hub(near).unwrap();
    ocm.join(near, near, "near", json!({"tier": "canary"})).unwrap();
    ocm.join(near, far, "far", json!({"tier": "production"})).unwrap();
    let publisher = Publisher::new(&env, OPM_IMAGE);
    let roll_out = |version: &str| {
        publisher.release(version);
        publisher.promote_for(far, version);
        apply(&env, &publisher, json!([ring("canary", "30s"), ring("production", "2h")]));
        // The registration controller would do this.
        let bound = r#"--patch={"status": {"conditions": [{"type": "Bound", "status": "True", "reason": "ClusterSetBound",
            "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}"#;
        operator::kubectl(&["patch", "managedclustersetbinding/global", "--subresource=status", "--type=merge", bound])
            .unwrap();
    };
    let wait_for_log = |lab: &Lab, version: &str, words: &str| {
        eventually(&format!("the check of {version} in {} to say {words:?}", lab.name()), || {
            let jobs: Vec<Value> = serde_json::from_str(&get(lab, "jobs", ".items")?)?;
            let job = jobs.iter().find(|job| job["spec"].to_string().contains(&format!("--wanted-version={version}")));
            let job = format!("job/{}", text(&job.ok_or(anyhow::anyhow!("there is no Job"))?["metadata"]["name"]));
            let log = lab.command("kubectl")?.args(["logs", "--namespace", operator::NAMESPACE, &job]).read()?;
            ensure!(log.contains(words), "{log}");
            Ok(job)
        })
    };
    let far_catalog = || get(far, "catalogsource/larder", ".spec.image").ok();

    roll_out("0.1.0");
    wait_for_log(near, "0.1.0", "soaking");
    assert_eq!(far_catalog(), None);
    wait_for_log(near, "0.1.0", "has passed");
    wait_for_log(far, "0.1.0", "has passed");
    let (caches, first_catalog) = (LiveCaches::start(&env), far_catalog());

    roll_out("0.2.0");
    wait_for_log(near, "0.2.0", "soaking");
    caches.cache.change(json!({"auth": {"passwordSecretRef": {"name": "absent"}}}));
    let job = wait_for_log(near, "0.2.0", "/shop is no longer Ready: Secret absent");
    caches.cache.reconfigure(json!({"auth": null}));
    consistently(45, "the second ring waits", || {
        ensure!(far_catalog() == first_catalog);
        Ok(())
    });
    // The manual's way to check again.
    operator::kubectl(&["delete", &job]).unwrap();
    operator::kubectl(&["label", "--namespace=near", "manifestwork/addon-larder-deploy-0", "cache.larder.dev/retry=1"])
        .unwrap();
    wait_for_log(near, "0.2.0", "has passed");
    wait_for_log(far, "0.2.0", "has passed");
    assert_eq!(get(far, "subscription/larder", ".status.installedCSV").unwrap(), "larder.v0.2.0");

    operator::kubectl(&["label", "managedcluster/near", "tier-"]).unwrap();
    let wait_until_it_has_left = |lab: &Lab| {
        eventually("the check's account to go", || {
            get(lab, "serviceaccount/larder-check", ".kind").err().ok_or(anyhow::anyhow!("no"))
        });
        consistently(5, "the operator stays", || {
            get(lab, "subscription/larder", ".kind").and(get(lab, "deployment/larder", ".kind")).map(drop)
        });
    };
    wait_until_it_has_left(near);
    operator::kubectl(&["delete", "clustermanagementaddon/larder", "--timeout=2m"]).unwrap();
    wait_until_it_has_left(far);
    get(far, "crd/redisclusters.cache.larder.dev", ".kind").unwrap();
    caches.assert_reconciled();
    caches.assert_undisturbed();
}
