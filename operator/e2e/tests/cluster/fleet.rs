//! A rollout over two clusters in two rings. The test has two labs of its own, each with OLM.

use std::fs;

use larder_e2e::{LiveCaches, Publisher, TestEnv, operator, publisher::xtask};
use larder_lab::{Lab, OPM_IMAGE, Run};
use serde_json::{Value, json};

/// A kubeconfig with the contexts `near`, `far` and `gone`. No server answers for `gone`.
fn kubeconfig(near: &Lab, far: &Lab) -> Value {
    let (mut clusters, mut users, mut contexts) = (Vec::new(), Vec::new(), Vec::new());
    for (name, lab) in [("near", near), ("far", far), ("gone", far)] {
        let mut own = lab.tunnelled_kubeconfig().unwrap();
        clusters.push(json!({"name": name, "cluster": own["clusters"][0]["cluster"].take()}));
        users.push(json!({"name": name, "user": own["users"][0]["user"].take()}));
        contexts.push(json!({"name": name, "context": {"cluster": name, "user": name}}));
    }
    clusters[2]["cluster"]["server"] = format!("https://{}", far.tunnel(1).unwrap()).into();
    json!({"apiVersion": "v1", "kind": "Config", "clusters": clusters, "users": users, "contexts": contexts})
}

fn rings(canaries: &[&str]) -> Value {
    let mut clusters: Vec<_> = canaries.iter().map(|it| json!({"context": it, "labels": {"tier": "canary"}})).collect();
    clusters.push(json!({"context": "far"}));
    let canary =
        json!({"name": "canary", "selector": {"matchLabels": {"tier": "canary"}}, "soak": "15s", "timeout": "5m"});
    json!({"clusters": clusters, "rings": [canary, {"name": "rest", "selector": {}, "soak": "5s", "timeout": "5m"}]})
}

#[track_caller]
fn assert_stops(outcome: anyhow::Result<String>, words: &[&str]) {
    let error = outcome.unwrap_err().to_string();
    assert!(words.iter().all(|words| error.contains(words)), "{error}");
}

#[test]
#[ignore = "it builds OLM, and makes three releases"]
fn a_good_release_reaches_both_rings_and_a_bad_one_only_the_first() {
    let env = TestEnv::unlocked();
    let (far, publisher) = (Lab::named(&format!("{}-2", env.lab.name())).unwrap(), Publisher::new(&env, OPM_IMAGE));
    fs::write(publisher.path("kubeconfig"), kubeconfig(&env.lab, &far).to_string()).unwrap();
    let command = |file: Value, arguments: &[&str]| {
        let mut fleet = publisher.fleet(file, arguments);
        fleet.env("KUBECONFIG", publisher.path("kubeconfig"));
        fleet
    };
    let fleet = |arguments: &[&str]| command(rings(&["near"]), arguments).read();
    let status = |field: &str| -> Value {
        let rows: Vec<Value> = serde_json::from_str(&fleet(&["status", "-o", "json"]).unwrap()).unwrap();
        rows.iter().map(|row| row[field].clone()).collect()
    };
    let promote = |version: &str| publisher.promote_for(&far, version);

    publisher.release("0.1.0");
    promote("0.1.0");
    xtask(&["keys"]).arg(publisher.path("other")).read().unwrap();
    let mut distrusting = rings(&["near"]);
    distrusting["catalog"] = json!({"publicKey": "other/cosign.pub"});
    assert_stops(command(distrusting, &["rollout"]).read(), &["does not verify"]);
    assert_stops(
        command(rings(&["near", "gone"]), &["rollout"]).read(),
        &["ring canary", "gone: cannot reach the API server"],
    );
    assert!(fleet(&["rollout", "--dry-run"]).unwrap().contains("far: would pin"));
    assert_eq!(status("state"), json!(["not installed", "not installed"]));
    fleet(&["rollout"]).unwrap();
    assert_eq!(status("versions"), json!([["0.1.0"], ["0.1.0"]]));
    let (caches, far_catalog) = (LiveCaches::start(&env), status("catalog")[1].take());

    publisher.try_release_broken("0.2.0").unwrap();
    promote("0.2.0");
    assert_stops(fleet(&["rollout"]), &["ring canary", "near: the operator cannot start"]);
    assert_eq!((&status("catalog")[1], &status("state")[1]), (&far_catalog, &json!("done")));

    // The next rollout repairs the ring, and keeps the user's own part of the Subscription.
    let config = json!({"env": [{"name": "LARDER_ENVIRONMENT", "value": "staging"}]});
    operator::kubectl(&[
        "patch",
        "subscription/larder",
        "--type=merge",
        "--patch",
        &json!({"spec": {"config": config}}).to_string(),
    ])
    .unwrap();
    publisher.change("yank", "0.2.0");
    publisher.release("0.3.0");
    promote("0.3.0");

    // A cache that breaks in the soak stops the rollout, which goes on from there when it is run again.
    let mut patient = rings(&["near"]);
    patient["rings"][0]["soak"] = json!("1h");
    let mut rollout = command(patient, &["rollout"])
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut progress = std::io::BufRead::lines(std::io::BufReader::new(rollout.stdout.take().unwrap()));
    let is_soaking = progress.any(|line| line.unwrap().starts_with("near: soaking"));
    caches.cache.change(json!({"auth": {"passwordSecretRef": {"name": "absent"}}}));
    let complaint = String::from_utf8(rollout.wait_with_output().unwrap().stderr).unwrap();
    assert!(is_soaking && complaint.contains("/shop is no longer Ready: Secret absent"), "{complaint}");
    caches.cache.reconfigure(json!({"auth": null}));
    fleet(&["rollout"]).unwrap();
    assert_eq!(status("versions"), json!([["0.3.0"], ["0.3.0"]]));
    assert_eq!(fleet(&["rollout"]).unwrap().matches("has soaked 0.3.0 already").count(), 2);
    assert!(fleet(&["status"]).unwrap().contains("2/2"));
    let kept = operator::kubectl(&["get", "subscription/larder", "--output=jsonpath={.spec.config}"]).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&kept).unwrap(), config);
    caches.assert_reconciled();
    caches.assert_undisturbed();
}
