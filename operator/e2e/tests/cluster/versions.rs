//! Memcached as `v1alpha1` and as `v1`, through the real API server.

use anyhow::ensure;
use larder_e2e::{
    Memcached, Resource, TestEnv, eventually, items, operator,
    webhook::{CRD, Outage, sample},
};
use larder_lab::Run;
use serde_json::{Value, json};

const OLD: &str = "memcacheds.v1alpha1.cache.larder.dev";

fn get_old(env: &TestEnv, name: &str) -> anyhow::Result<Value> {
    Ok(serde_json::from_str(&env.command(&["get", OLD, name, "--output=json"]).read()?)?)
}

#[test]
fn the_sdk_sample_runs_and_no_field_is_lost_through_it() {
    let env = TestEnv::shared();
    let mut manifest = sample("pages", 2);
    manifest["spec"]["containerPort"] = json!(11211);
    env.apply(&manifest);
    env.kubectl(&["wait", "--for=condition=Ready", "--timeout=3m", "memcached/pages"]);
    let old = get_old(&env, "pages").unwrap();
    assert_eq!(old["status"]["nodes"], json!(["pages-memcached-0", "pages-memcached-1"]));
    assert_eq!(env.get("memcached", "pages")["spec"]["replicas"], 2);

    // The second one's fields do not fit beside its annotations.
    for (name, note) in [("rich", 0), ("full", 250_000)] {
        let template = json!({"metadata": {"annotations": {"a": "é\n\"".repeat(5000)}}});
        let spec = json!({"replicas": 0, "version": "1.6", "resources": {"limits": {"memory": 1u64 << 30}},
            "config": {"threads": 2}, "podTemplate": template, "updatePolicy": "Automatic"});
        let mut new = Resource::manifest("Memcached", name, spec);
        new["metadata"]["annotations"] = json!({"note": "x".repeat(note), "cache.larder.dev/paused": "true"});
        env.server_apply(&new).unwrap();
        eventually("a replace in v1alpha1", || {
            let mut old = get_old(&env, name)?;
            ensure!(old["spec"]["v1Fields"].is_string() == (note > 0));
            old["spec"]["size"] = json!(4);
            env.command(&["replace", "-f", "-"]).feed(&old.to_string())
        });
        env.kubectl(&["scale", OLD, name, "--current-replicas=4", "--replicas=5"]);
        // A GitOps tool that knows only the sample, with and then without an annotation of its own.
        for annotations in [json!({"own": "1"}), json!({"own": "2"}), json!({}), json!({})] {
            let mut partial = sample(name, 5);
            partial["metadata"]["annotations"] = annotations;
            env.command(&["apply", "--server-side", "--field-manager=gitops", "-f", "-"])
                .feed(&partial.to_string())
                .unwrap();
        }
        new["spec"]["replicas"] = json!(5);
        let stored = env.get("memcached", name);
        assert_eq!(stored["spec"], new["spec"]);
        assert!(stored["metadata"]["annotations"] == new["metadata"]["annotations"]);
    }
    assert_eq!(env.kubectl(&["get", OLD, "--output=jsonpath={.items[*].spec.size}"]), "5 2 5");

    // The annotation is no way around the schema or the webhook.
    for (fields, words) in [
        (json!({"config": {"threads": 0}}), "spec.config.threads"),
        (json!({"config": {"maxItemSize": "1Gi"}}), "spec.config.maxItemSize"),
    ] {
        let mut smuggled = sample("smuggled", 2);
        smuggled["metadata"]["annotations"] =
            json!({"cache.larder.dev/v1-fields": json!({"spec": fields}).to_string()});
        let refusal = env.try_apply(&smuggled).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
    for series in [
        r#"larder_conversions_total{from="v1",to="v1alpha1"}"#,
        r#"larder_admission_reviews_total{kind="Memcached",version="v1alpha1",result="allowed"}"#,
        "larder_conversion_failures_total",
    ] {
        assert!(operator::metric_of_each(series).unwrap().iter().sum::<f64>() > 0.0, "{series}");
    }
}

/// Sets the storage version with Helm as the field manager, so that the next upgrade sees no conflict.
fn store_as(version: &str) -> anyhow::Result<String> {
    let mut crd: Value = serde_json::from_str(&operator::kubectl(&["get", "crd", CRD, "--output=json"])?)?;
    for served in crd["spec"]["versions"].as_array_mut().unwrap() {
        served["storage"] = json!(served["name"] == version);
    }
    crd["spec"]["conversion"]["webhook"]["clientConfig"].as_object_mut().unwrap().remove("caBundle");
    crd.as_object_mut().unwrap().remove("status");
    let mut kubectl = std::process::Command::new("kubectl");
    kubectl.args(["apply", "--server-side", "--field-manager=helm", "-f", "-"]).feed(&crd.to_string())
}

fn wait_for_stored_versions(wanted: &str) {
    eventually("the stored versions", || {
        let stored = operator::kubectl(&["get", "crd", CRD, "--output=jsonpath={.status.storedVersions[*]}"])?;
        ensure!(stored == wanted, "they are {stored}");
        Ok(())
    });
}

#[test]
fn old_objects_are_migrated_and_then_v1_needs_no_webhook() {
    struct StoreAsV1;
    impl Drop for StoreAsV1 {
        fn drop(&mut self) {
            eventually("v1 to be the storage version", || store_as("v1"));
        }
    }
    let env = TestEnv::exclusive();
    let restore = StoreAsV1;
    eventually("v1alpha1 to be the storage version", || store_as("v1alpha1"));
    wait_for_stored_versions("v1 v1alpha1");
    // The API server switches a moment later. The sign is that a write in v1 then needs the conversion webhook.
    let outage = Outage::begin(&env);
    eventually("the API server to store v1alpha1", || {
        let create = Resource::manifest("Memcached", "probe", json!({"replicas": 0}));
        let _ = env.command(&["delete", "memcached", "probe", "--ignore-not-found"]).read();
        ensure!(env.server_apply(&create).is_err_and(|error| error.to_string().contains("conversion webhook")));
        Ok(())
    });
    drop(outage);
    for (name, size) in [("pages", 1), ("idle", 0)] {
        eventually("the webhook", || env.server_apply(&sample(name, size)));
    }
    // It starts although it cannot list Memcacheds without its own webhook.
    operator::stop();
    assert!(env.try_get("memcached", "idle").is_err());
    operator::start();
    eventually("the Memcached", || env.command(&["wait", "--for=condition=Ready", "memcached/pages"]).read());

    drop(restore);
    wait_for_stored_versions("v1");
    let _outage = Outage::begin(&env);
    assert!(get_old(&env, "pages").is_err());
    for (name, size) in [("pages", 1), ("idle", 0)] {
        let stored = env.get("memcached", name);
        assert_eq!(stored["spec"]["replicas"], size);
        assert!(items(&stored["metadata"]["managedFields"]).iter().all(|it| it["apiVersion"] == "cache.larder.dev/v1"));
    }
    // An apply is what would need the webhook, if a manager were still on record in v1alpha1.
    let mut apply = env.command(&["apply", "--server-side", "--force-conflicts", "-f", "-"]);
    apply.feed(&Resource::manifest("Memcached", "pages", json!({"replicas": 2})).to_string()).unwrap();
    let pages = Memcached::ready(&env, "pages", json!({"replicas": 2}));
    assert_eq!(pages.servers().len(), 2);
    pages.delete();
}
