//! Renders the chart without Helm's own labels, for install.yaml and the OLM bundle.

use std::path::Path;

use anyhow::Result;
use larder_lab::{Run, Toolset};
use serde_json::Value;

use crate::{install, yaml};

/// The CRDs' `helm.sh/resource-policy` stays: it tells OLM v1 not to make the ClusterExtension their owner.
const HELM_LABELS: [&str; 2] = ["app.kubernetes.io/managed-by", "app.kubernetes.io/instance"];

pub fn without_helm(chart: &Path, values: &[&str]) -> Result<Vec<Value>> {
    render(chart, &values.iter().flat_map(|value| ["--set", value]).collect::<Vec<_>>())
}

/// Monitors, alerts and dashboards, for whichever namespace they are applied to. A bundle cannot have optional parts.
pub fn monitoring(chart: &Path) -> Result<Vec<Value>> {
    let kinds = "--api-versions=monitoring.coreos.com/v1/PodMonitor,monitoring.coreos.com/v1/PrometheusRule";
    let mut objects =
        render(chart, &["--set=monitoring.enabled=true", "--show-only=templates/monitoring.yaml", kinds])?;
    for object in &mut objects {
        super::install_strategy::remove(object, &["/metadata/namespace"]);
    }
    Ok(objects)
}

/// The monitor and the alerts for the engines' own metrics, for a Prometheus that keeps namespaces apart.
pub fn per_namespace(mut objects: Vec<Value>) -> Vec<Value> {
    const JOB: &str = "larder-caches";
    objects.retain(|object| object["metadata"]["name"] == JOB || object["kind"] == "PrometheusRule");
    for object in &mut objects {
        object["metadata"]["name"] = JOB.into();
        super::install_strategy::remove(object, &["/spec/namespaceSelector"]);
        if let Some(groups) = object.pointer_mut("/spec/groups") {
            let rules = yaml::list(groups).iter().flat_map(|group| yaml::list(&group["rules"]));
            let own = Vec::from_iter(rules.filter(|rule| rule["expr"].as_str().is_some_and(|it| it.contains(JOB))));
            *groups = serde_json::json!([{"name": JOB, "rules": own}]);
        }
    }
    objects
}

fn render(chart: &Path, arguments: &[&str]) -> Result<Vec<Value>> {
    let mut helm = Toolset::Client.command("helm")?;
    helm.args(["template", "larder"]).arg(chart).args(["--namespace", install::NAMESPACE, "--skip-tests"]);
    let mut objects = yaml::read_all(&helm.args(arguments).read()?)?;
    for object in &mut objects {
        for pointer in ["/metadata/labels", "/spec/template/metadata/labels"] {
            if let Some(entries) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
                entries.retain(|key, _| !HELM_LABELS.contains(&key.as_str()));
            }
        }
    }
    Ok(objects)
}
