//! The part of the ClusterServiceVersion that comes from the chart: the Deployment, its rights and its webhooks.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::yaml::list;

pub fn remove(object: &mut Value, pointers: &[&str]) {
    for (parent, field) in pointers.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
        object.pointer_mut(parent).and_then(Value::as_object_mut).map(|parent| parent.remove(field));
    }
}

pub fn add_to(csv: &mut Value, chart: &[Value]) -> Result<()> {
    let of_kind = |kind: &'static str| chart.iter().filter(move |object| object["kind"] == kind);
    let mut deployment = of_kind("Deployment").next().context("the chart has no Deployment")?.clone();
    remove(&mut deployment, &["/spec/template/spec/volumes", "/spec/template/spec/containers/0/volumeMounts"]);
    let (name, pod) = (deployment["metadata"]["name"].clone(), &mut deployment["spec"]["template"]["spec"]);
    let account = pod["serviceAccountName"].clone();

    // Tools that mirror a catalog look for variables of this name.
    let (container, mut related) = (&mut pod["containers"][0], Vec::new());
    for variable in container["env"].as_array_mut().into_iter().flatten() {
        if variable["name"] == "LARDER_AGENT_IMAGE" {
            variable["name"] = json!("RELATED_IMAGE_AGENT");
        }
        if let Some(name) = variable["name"].as_str().and_then(|name| name.strip_prefix("RELATED_IMAGE_")) {
            related.push(json!({"name": name.to_lowercase().replace('_', "-"), "image": variable["value"]}));
        }
    }
    csv["metadata"]["annotations"]["containerImage"] = container["image"].clone();
    csv["spec"]["relatedImages"] = json!(related);

    let port = list(&container["ports"]).iter().find(|port| port["name"] == "webhook").context("no webhook port")?;
    let definition = |kind: &str, client: &Value| json!({"type": kind, "deploymentName": name, "containerPort": client["service"]["port"], "targetPort": port["containerPort"], "webhookPath": client["service"]["path"]});
    let mut webhooks = Vec::new();
    for webhook in of_kind("ValidatingWebhookConfiguration").flat_map(|it| list(&it["webhooks"])) {
        let mut validating = definition("ValidatingAdmissionWebhook", &webhook["clientConfig"]);
        validating["generateName"] = webhook["name"].clone();
        for field in
            ["admissionReviewVersions", "failurePolicy", "matchPolicy", "rules", "sideEffects", "timeoutSeconds"]
        {
            validating[field] = webhook[field].clone();
        }
        webhooks.push(validating);
    }
    for crd in of_kind("CustomResourceDefinition").filter(|crd| crd["spec"]["conversion"].is_object()) {
        let webhook = &crd["spec"]["conversion"]["webhook"];
        let mut converting = definition("ConversionWebhook", &webhook["clientConfig"]);
        converting["generateName"] = json!(format!("convert.{}", larder_api::GROUP));
        converting["conversionCRDs"] = json!([crd["metadata"]["name"]]);
        converting["admissionReviewVersions"] = webhook["conversionReviewVersions"].clone();
        converting["sideEffects"] = json!("None");
        webhooks.push(converting);
    }
    csv["spec"]["webhookdefinitions"] = json!(webhooks);

    let rights = |kind| json!([{"serviceAccountName": account, "rules": of_kind(kind).flat_map(|it| list(&it["rules"])).collect::<Vec<_>>()}]);
    let deployments = json!([{"name": name, "label": deployment["metadata"]["labels"], "spec": deployment["spec"]}]);
    let install =
        json!({"deployments": deployments, "permissions": rights("Role"), "clusterPermissions": rights("ClusterRole")});
    csv["spec"]["install"] = json!({"strategy": "deployment", "spec": install});
    Ok(())
}
