//! The pod template that both kinds start from.
//!
//! A pod that is created long after its cache must still suit the agent that the cache has recorded. So what is
//! here may gain nothing that an older agent would stumble over.

use larder_api::{
    names::{CONTAINER, Names, REVISION_ANNOTATION},
    pod::PodTemplate,
    status::Runtime,
};
use larder_protocol::launch::{AGENT_DIR, AGENT_PROGRAM, PROBE_PORT};
use serde_json::{Value, json};

use super::revision::Inputs;
use crate::reconcile::{Owner, merge::merge};

/// Stock images start as root, so a UID must be given. This is the one that Valkey's and Redis's own user has.
const UID: u32 = 999;

pub fn variable(name: &str, value: impl ToString) -> Value {
    json!({"name": name, "value": value.to_string()})
}

/// Unlike a plain value, this one is not searched for `$(NAME)`.
pub fn pod_field(name: &str, path: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}})
}

/// The pod's own figure, which a LimitRange or the pod template may have set.
pub fn container_resource(name: &str, resource: &str) -> Value {
    json!({"name": name, "valueFrom": {"resourceFieldRef": {"resource": resource, "divisor": "1"}}})
}

pub fn container_security() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
}

pub fn pod_security(assigns_uids: bool) -> Value {
    let mut security = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    if !assigns_uids {
        merge(
            &mut security,
            &json!({"runAsUser": UID, "runAsGroup": UID, "fsGroup": UID, "fsGroupChangePolicy": "OnRootMismatch"}),
        );
    }
    security
}

/// The shared template, then the kind's `own` part, then the user's.
pub fn build(
    owner: &Owner,
    names: &Names,
    inputs: &Inputs,
    runtime: &Runtime,
    assigns_uids: bool,
    own: &Value,
) -> Value {
    let container = |name: &str, image: &str| {
        json!({
            "name": name,
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            // The same for both, so that a quota's demands and the pod's QoS class are met alike.
            "resources": inputs.resources,
            "securityContext": container_security(),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [{"name": "larder", "mountPath": AGENT_DIR}],
        })
    };
    let mut install = container("agent", &runtime.agent_image);
    install["command"] = json!(["/larder-agent", "install", AGENT_PROGRAM]);
    let mut cache = container(CONTAINER, &runtime.engine_image);
    let probe = |path: &str, period: u32, failures: u32| json!({"httpGet": {"path": path, "port": "probes"}, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures});
    cache["ports"] = json!([{"name": "probes", "containerPort": PROBE_PORT, "protocol": "TCP"}]);
    cache["readinessProbe"] = probe("/readyz", 2, 2);
    cache["livenessProbe"] = probe("/healthz", 10, 6);

    let others = json!({"matchLabels": owner.selector_of(names)});
    let mut template = json!({
        "metadata": {"labels": owner.labels(), "annotations": {"kubectl.kubernetes.io/default-container": CONTAINER}},
        "spec": {
            "enableServiceLinks": false,
            "securityContext": pod_security(assigns_uids),
            "initContainers": [install],
            "containers": [cache],
            "volumes": [{"name": "larder", "emptyDir": {}}],
            // Both are wishes, so that a cluster with one node or one zone still runs the cache.
            "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
                {"weight": 100, "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": others}},
            ]}},
            "topologySpreadConstraints": [
                {"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": others},
            ],
        },
    });
    merge(&mut template, own);
    if let Some(PodTemplate(patch)) = inputs.template {
        merge(&mut template, &json!(patch));
    }
    merge(
        &mut template,
        &json!({"metadata": {"labels": owner.selector_of(names), "annotations": {REVISION_ANNOTATION: runtime.revision}}}),
    );
    template
}

/// Sets a variable of the cache container, in a template that the user has had a hand in.
pub fn set_variable(template: &mut Value, variable: Value) {
    merge(template, &json!({"spec": {"containers": [{"name": CONTAINER, "env": [variable]}]}}));
}
