//! The operator's own Deployment. Only an [exclusive](crate::TestEnv::exclusive) test may change it.

use std::{
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result, bail, ensure};
use larder_lab::{Run, wait_for};
use serde_json::Value;

use crate::{api, eventually, items, node_number, text};

pub const NAMESPACE: &str = "larder-system";
pub const ACCOUNT: &str = "system:serviceaccount:larder-system:larder";
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/larder");

static UPGRADED: AtomicBool = AtomicBool::new(false);

pub fn kubectl(arguments: &[&str]) -> Result<String> {
    Command::new("kubectl").args(["--namespace", NAMESPACE]).args(arguments).read()
}

pub fn helm(arguments: &[&str]) -> Result<String> {
    Command::new("helm").args(["--namespace", NAMESPACE]).args(arguments).read()
}

pub fn pods() -> Result<Vec<Value>> {
    api::list(NAMESPACE, "pod", "app.kubernetes.io/name=larder,app.kubernetes.io/component=operator")
}

/// The pod in the leader's Lease, if any.
pub fn lease_holder() -> Result<Option<String>> {
    let lease = api::get(NAMESPACE, "lease", "larder-leader")?;
    Ok(lease["spec"]["holderIdentity"]
        .as_str()
        .and_then(|identity| identity.split_once('_'))
        .map(|(pod, _)| pod.into()))
}

/// Waits until both replicas are ready, and returns the leader's pod.
pub fn leader() -> Value {
    eventually("the operator to be up", try_leader)
}

/// Waits until only this version runs, and its webhook answers.
#[track_caller]
pub fn wait_for_version(env: &crate::TestEnv, version: &str) {
    crate::eventually(&format!("the operator to run {version} alone"), || {
        let versions =
            Vec::from_iter(pods()?.iter().map(|pod| pod["metadata"]["labels"]["app.kubernetes.io/version"].clone()));
        anyhow::ensure!(!versions.is_empty() && versions.iter().all(|it| it == version), "{versions:?}");
        Ok(())
    });
    leader();
    crate::eventually("the webhook", || crate::webhook::check_refuses(&env.namespace));
}

/// Returns the leader's pod, after moving the standby if it shares that node. The chart's spreading is only
/// preferred, so pods that were created while some nodes were not ready may share one.
pub fn leader_on_its_own_node() -> Value {
    eventually("the operator's pods to be on different nodes", || {
        let leader = try_leader()?;
        let beside = |pod: &Value| {
            node_number(pod) == node_number(&leader) && pod["metadata"]["uid"] != leader["metadata"]["uid"]
        };
        let Some(standby) = pods()?.into_iter().find(beside) else { return Ok(leader) };
        kubectl(&["delete", "pod", &text(&standby["metadata"]["name"])])?;
        bail!("the two pods shared a node")
    })
}

fn try_leader() -> Result<Value> {
    let pods = pods()?;
    let is_ready = |pod: &Value| {
        items(&pod["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
    };
    ensure!(
        pods.len() == 2 && pods.iter().all(|pod| is_ready(pod) && pod["metadata"]["deletionTimestamp"].is_null()),
        "not two ready pods"
    );
    // The Lease can still name an earlier run of a pod.
    let leads = |pod: &Value| metrics(pod).is_ok_and(|metrics| metrics.contains("\nleader_election_master_status 1"));
    pods.into_iter().find(leads).context("no pod is the leader")
}

pub fn metrics(pod: &Value) -> Result<String> {
    let address: std::net::IpAddr = pod["status"]["podIP"].as_str().unwrap_or_default().parse()?;
    crate::http_get((address, 8080).into(), "/metrics")
}

/// The value of one series on each pod; 0 where it is absent.
pub fn metric_of_each(series: &str) -> Result<Vec<f64>> {
    let value = |text: String| text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
    pods()?.iter().map(|pod| Ok(value(metrics(pod)?).unwrap_or(0.0))).collect()
}

/// Each pod's UID and restart count. The result changes when a pod is replaced or restarts.
pub fn pod_instances() -> Vec<(Value, Value)> {
    let run =
        |pod: &Value| (pod["metadata"]["uid"].clone(), pod["status"]["containerStatuses"][0]["restartCount"].clone());
    pods().unwrap().iter().map(run).collect()
}

/// Annotates the pods, which makes the kubelet refresh their mounted Secrets now instead of within a minute.
pub fn refresh_mounts() -> Result<()> {
    let now = format!("refresh={}", std::time::UNIX_EPOCH.elapsed()?.as_secs());
    kubectl(&["annotate", "--overwrite", "pods", "--all", &now])?;
    std::thread::sleep(std::time::Duration::from_secs(2));
    Ok(())
}

pub fn stop() {
    kubectl(&["scale", "deployment/larder", "--replicas=0"]).unwrap();
    eventually("the operator to stop", || pods()?.is_empty().then_some(()).context("it has pods"));
}

pub fn start() {
    kubectl(&["scale", "deployment/larder", "--replicas=2"]).unwrap();
    leader();
}

/// Runs `helm upgrade` with these extra values or flags. The release is rolled back when the test ends.
pub fn upgrade(values: &[&str]) {
    assert!(!UPGRADED.swap(true, Ordering::Relaxed), "a test may upgrade only once");
    let values =
        values.iter().flat_map(|value| (!value.starts_with("--")).then_some("--set").into_iter().chain([*value]));
    helm(&["upgrade", "larder", CHART, "--reuse-values", "--wait"].into_iter().chain(values).collect::<Vec<_>>())
        .unwrap();
    leader();
}

/// The verb and URI in a line of the audit log, if the operator made that request.
pub fn audited_write(line: &str) -> Option<String> {
    crate::audit_log::write_by(ACCOUNT, line)
}

pub fn logs_about(namespace: &str) -> String {
    let logs = kubectl(&["logs", "--selector=app.kubernetes.io/name=larder", "--tail=-1", "--request-timeout=10s"]);
    logs.unwrap_or_default().lines().filter(|line| line.contains(namespace)).collect::<Vec<_>>().join("\n")
}

pub(crate) fn restore() -> Result<()> {
    kubectl(&["uncordon", "node1", "node2", "node3"])?;
    wait_for("the nodes", crate::WAIT_LIMIT, || {
        let taints = kubectl(&["get", "nodes", "--output=jsonpath={.items[*].spec.taints}"])?;
        taints.trim().is_empty().then_some(()).context(taints)
    })?;
    if UPGRADED.swap(false, Ordering::Relaxed) {
        helm(&["rollback", "larder", "--wait"])?;
    }
    if api::get(NAMESPACE, "deployment", "larder")?["spec"]["replicas"] != 2 {
        kubectl(&["scale", "deployment/larder", "--replicas=2"])?;
    }
    wait_for("the operator", crate::WAIT_LIMIT, try_leader)?;
    wait_for("the webhook", crate::WAIT_LIMIT, || crate::webhook::check_refuses(NAMESPACE))
}
