//! Pods that Larder does not manage. They pass the `restricted` Pod Security level.

use larder_lab::REGISTRY;
use serde_json::{Value, json};

pub fn container(name: &str, image: &str, command: &[&str]) -> Value {
    json!({"name": name, "image": format!("{REGISTRY}/{image}"), "command": command, "workingDir": "/data",
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}})
}

/// The pod's label `app` is set to its name.
pub fn manifest(name: &str, mut spec: Value) -> Value {
    spec["securityContext"] =
        json!({"runAsUser": 999, "runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    spec["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}
