//! Checks manifests against kube-score's recommendations for production.

use anyhow::Result;
use larder_e2e::{items, text};
use larder_lab::Toolset;
use serde_json::{Value, json};

use super::{manifests::Manifests, report_of};

/// The oldest Kubernetes version that the chart installs on.
const KUBERNETES: &str = "v1.30";
const BEST_GRADE: u64 = 10;

/// Advice that Larder does not take: a check's id, and a part of the complaint.
const IGNORED: &[(&str, &str)] = &[
    // With `Always`, a pod could not restart while the registry is down.
    ("container-image-pull-policy", "not set to Always"),
    // A throttled primary would miss its heartbeats, and a throttled operator would delay a failover's routing.
    ("container-resources", "CPU limit is not set"),
    // The kubelet would kill a cache pod that is only stalled, and its data with it.
    ("pod-probes", "missing a livenessProbe"),
    // A limit would evict a cache during a full sync, whose file grows with the data. The operator writes no file.
    ("container-ephemeral-storage-request-and-limit", "is not set"),
    // It wants IDs above 10000 in the manifest. The operator's is in its image, so that OpenShift can assign another,
    // and caches run as 999, the user of the stock Valkey and Redis images. The policies refuse root.
    ("container-security-context-user-group-id", "low user ID"),
    ("container-security-context-user-group-id", "low group ID"),
    // Only the cluster's owner knows who the clients are and where the API server is. The manual lists the flows.
    ("pod-networkpolicy", "does not have a matching NetworkPolicy"),
    ("pod-networkpolicy", "does not have a matching egress NetworkPolicy"),
    // The operator's pods are spread by a topology constraint, which kube-score does not count.
    ("deployment-has-host-podantiaffinity", "does not have a host podAntiAffinity"),
];

pub fn findings(manifests: &Manifests) -> Result<Vec<String>> {
    let objects: Vec<Value> = manifests.objects.iter().flat_map(as_installed).collect();
    let installed = Manifests::from_objects(&manifests.name, &objects);
    let report = report_of(
        Toolset::Manifests
            .command("kube-score")?
            .args(["score", "--output-format=json", "--kubernetes-version", KUBERNETES])
            .arg("--enable-optional-test=container-ports-check")
            // Annotations cannot add exceptions, so `IGNORED` lists them all.
            .arg("--disable-ignore-checks-annotations")
            .arg(installed.path()),
    )?;

    let mut findings = Vec::new();
    for object in items(&report) {
        let title = format!("{}/{}", text(&object["type_meta"]["kind"]), text(&object["object_meta"]["name"]));
        for outcome in items(&object["checks"]) {
            if outcome["skipped"] != true && outcome["grade"] != BEST_GRADE {
                findings.extend(complaints(outcome).into_iter().map(|complaint| format!("{title}: {complaint}")));
            }
        }
    }
    Ok(findings)
}

fn complaints(outcome: &Value) -> Vec<String> {
    let check = text(&outcome["check"]["id"]);
    let comments = items(&outcome["comments"]);
    if comments.is_empty() {
        return vec![check];
    }
    let wording = |comment: &Value| match comment["path"].as_str().unwrap_or_default() {
        "" => text(&comment["summary"]),
        container => format!("{} ({container})", text(&comment["summary"])),
    };
    let is_ignored = |complaint: &str| IGNORED.iter().any(|(id, part)| *id == check && complaint.contains(part));
    comments.iter().map(wording).filter(|it| !is_ignored(it)).map(|it| format!("{check}: {it}")).collect()
}

/// kube-score does not know a ClusterServiceVersion, so it gets the Deployments that OLM would make of one.
fn as_installed(object: &Value) -> Vec<Value> {
    if object["kind"] != "ClusterServiceVersion" {
        return vec![object.clone()];
    }
    let deployment = |entry: &Value| {
        let metadata = json!({"name": entry["name"], "labels": entry["label"]});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": entry["spec"]})
    };
    items(&object["spec"]["install"]["spec"]["deployments"]).iter().map(deployment).collect()
}
