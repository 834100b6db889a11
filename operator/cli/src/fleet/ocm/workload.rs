//! What a hub sends to each cluster: OLM's objects, and a Job that checks the upgrade.
//!
//! The hub counts a cluster as done once all these objects exist there, whatever their status. So one of them is a ConfigMap
//! that the hub only reads, and that the Job creates when the cluster has passed.

use std::time::Duration;

use k8s_openapi::api::rbac::v1::PolicyRule;
use larder_api::rbac::{self, Rule, Scope};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::fleet::{
    catalog::Target,
    manifests::{NAME, OlmManifests},
};

const CHECK: &str = "larder-check";
const OLM: &str = "operators.coreos.com";

const WORK_AGENT: Rule = Rule {
    why: "The hub's agent may apply OLM's kinds only if a role says so.",
    group: OLM,
    resources: &["operatorgroups", "catalogsources", "subscriptions"],
    names: &[],
    verbs: &["get", "list", "watch", "create", "update", "patch"],
};
const CHECK_CACHES: Rule = Rule {
    why: "See which caches are Ready.",
    group: larder_api::GROUP,
    resources: &["redisclusters", "memcacheds"],
    names: &[],
    verbs: &["list"],
};
const CHECK_OPERATOR: &[Rule] = &[
    Rule { why: "Find the operator's pods.", group: "", resources: &["pods"], names: &[], verbs: &["list"] },
    Rule { why: "Count its reconcile errors.", group: "", resources: &["pods/proxy"], names: &[], verbs: &["get"] },
    Rule {
        why: "Record the verdict.",
        group: "",
        resources: &["configmaps"],
        names: &[],
        verbs: &["get", "create", "patch"],
    },
    Rule { why: "See when the upgrade began.", group: "batch", resources: &["jobs"], names: &[], verbs: &["get"] },
    Rule {
        why: "Follow the upgrade.",
        group: OLM,
        resources: &["operatorgroups", "catalogsources", "subscriptions", "clusterserviceversions"],
        names: &[],
        verbs: &["list"],
    },
];

/// What the Job does in every ring of one Placement.
pub struct CheckSettings {
    soak: Duration,
    timeout: Duration,
    tolerated_errors: u64,
}

impl CheckSettings {
    /// The strictest of the rings' settings. The last ring's soak does not count, since no ring waits for it.
    pub fn of(sequence: &[&Target]) -> Self {
        let rings = || sequence.iter().map(|target| target.ring);
        Self {
            soak: rings().take((sequence.len() - 1).max(1)).map(|ring| ring.soak).max().unwrap_or_default(),
            timeout: rings().map(|ring| ring.timeout).max().unwrap_or_default(),
            tolerated_errors: rings().map(|ring| ring.tolerated_errors).min().unwrap_or_default(),
        }
    }

    /// The Job waits once before the soak, and once after it.
    pub fn deadline(&self) -> Duration {
        self.soak + self.timeout * 2
    }
}

/// Returns the name of the AddOnTemplate, and its `agentSpec`.
pub fn for_target(namespace: &str, target: &Target, settings: &CheckSettings, image: &str) -> (String, Value) {
    let arguments = [
        format!("--catalog={}", target.catalog),
        format!("--wanted-version={}", target.version),
        format!("--soak={}s", settings.soak.as_secs()),
        format!("--timeout={}s", settings.timeout.as_secs()),
        format!("--tolerated-errors={}", settings.tolerated_errors),
    ];
    // A Job cannot be changed, so any other check needs another name.
    let id = format!("{:.10x}", Sha256::digest(json!([arguments, image, target.ring.channel]).to_string()));
    let job = format!("{CHECK}-{id}");
    let metadata = |name: &str| json!({"name": name, "namespace": namespace});

    let olm = OlmManifests::new(namespace, target.ring, &target.catalog);
    let mut manifests = vec![json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "larder-work-agent", "labels": {"open-cluster-management.io/aggregate-to-work": "true"}},
        "rules": [PolicyRule::from(&WORK_AGENT)]})];
    manifests.extend([json!(olm.namespace), json!(olm.group), json!(olm.source), json!(olm.subscription)]);
    // The operator stays when the cluster leaves the add-on, since its caches still need it.
    manifests
        .iter_mut()
        .for_each(|it| it["metadata"]["annotations"] = json!({"addon.open-cluster-management.io/deletion-orphan": ""}));
    manifests.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata(CHECK)}));
    manifests.extend(rbac::grant(CHECK, namespace, Scope::Cluster, [PolicyRule::from(&CHECK_CACHES)].into_iter()));
    manifests.extend(rbac::grant(CHECK, namespace, Scope::Namespace, CHECK_OPERATOR.iter().map(PolicyRule::from)));
    let command = [&["fleet".into(), "check".into(), format!("--job={job}")], &arguments[..]].concat();
    manifests.push(
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata(&job), "spec": job_spec(image, &command)}),
    );
    // The key is invalid on purpose: a hub that ignores `ReadOnly` must fail, and not pass the cluster itself.
    manifests.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(&job), "data": {"only the Job creates this": ""}}));

    let strategy = |group: &str, resource: &str, name: &str, how: Value| json!({"resourceIdentifier": {"group": group, "resource": resource, "namespace": namespace, "name": name}, "updateStrategy": how});
    let (any_check, apply) =
        (format!("{CHECK}-*"), json!({"type": "ServerSideApply", "serverSideApply": {"force": true}}));
    let mut strategies = vec![
        strategy("", "configmaps", &any_check, json!({"type": "ReadOnly"})),
        strategy("batch", "jobs", &any_check, json!({"type": "CreateOnly"})),
    ];
    // An update would remove the user's own fields, such as a Subscription's `config`.
    strategies.extend(WORK_AGENT.resources.iter().map(|resource| strategy(OLM, resource, NAME, apply.clone())));
    let spec = json!({"workload": {"manifests": manifests}, "manifestConfigs": strategies});
    (format!("{NAME}-{}-{id}", target.version), spec)
}

fn job_spec(image: &str, arguments: &[String]) -> Value {
    let container = json!({
        "name": "check", "image": image, "args": arguments, "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    let pod = json!({"serviceAccountName": CHECK, "restartPolicy": "Never", "containers": [container],
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}});
    // A failure is a verdict, but an eviction is not.
    let evictions = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
    json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [evictions]}, "template": {"spec": pod}})
}
