//! The objects that install Larder through OLM v1. The plugin applies them, and examples/olm has a copy.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use crate::{
    rbac::{self, Rule},
    webhook,
};

pub const API_VERSION: &str = "olm.operatorframework.io/v1";
const NAME: &str = "larder";
const INSTALLER: &str = "larder-installer";
const RBAC: &str = "rbac.authorization.k8s.io";
/// RBAC cannot limit these to a name.
const CREATE_AND_WATCH: &[&str] = &["create", "list", "watch"];
const CHANGE: &[&str] = &["get", "update", "patch", "delete"];

/// An account can grant only what it has, so the installer needs the operator's own rules.
const OPERATOR: [&[Rule]; 5] = [rbac::CACHES, rbac::OWN_NAMESPACE, rbac::ROUTING, rbac::NODES, rbac::MIGRATION];

const CLUSTER_WIDE: &[Rule] = &[
    Rule {
        why: "Make the ClusterExtension the owner of what is installed.",
        group: "olm.operatorframework.io",
        resources: &["clusterextensions/finalizers"],
        names: &[NAME],
        verbs: &["update"],
    },
    Rule {
        why: "Install the CRDs.",
        group: "apiextensions.k8s.io",
        resources: &["customresourcedefinitions"],
        names: &[],
        verbs: CREATE_AND_WATCH,
    },
    Rule {
        why: "Upgrade the CRDs. It may not delete them.",
        group: "apiextensions.k8s.io",
        resources: &["customresourcedefinitions"],
        names: &["redisclusters.cache.larder.dev", "redisbackups.cache.larder.dev", webhook::CONVERTED_CRD],
        verbs: &["get", "update", "patch"],
    },
    Rule {
        why: "Manage the operator's roles. Their names change with each version.",
        group: RBAC,
        resources: &["clusterroles", "clusterrolebindings"],
        names: &[],
        verbs: &["create", "list", "watch", "get", "update", "patch", "delete"],
    },
    Rule {
        why: "OLM adds this to the roles of an operator that serves all namespaces.",
        group: "",
        resources: &["namespaces"],
        names: &[],
        verbs: &["get", "watch"],
    },
    Rule {
        why: "Install the validating webhook.",
        group: "admissionregistration.k8s.io",
        resources: &["validatingwebhookconfigurations"],
        names: &[],
        verbs: CREATE_AND_WATCH,
    },
    Rule {
        why: "Upgrade the validating webhook.",
        group: "admissionregistration.k8s.io",
        resources: &["validatingwebhookconfigurations"],
        names: &["validate.cache.larder.dev"],
        verbs: CHANGE,
    },
    Rule {
        why: "OLM watches each kind that it has installed in all namespaces.",
        group: "apps",
        resources: &["deployments"],
        names: &[],
        verbs: &["list", "watch"],
    },
    Rule {
        why: "The same, for the webhooks' certificate.",
        group: "cert-manager.io",
        resources: &["issuers", "certificates"],
        names: &[],
        verbs: &["list", "watch"],
    },
];

const OWN_NAMESPACE: &[Rule] = &[
    Rule { why: "Install the operator.", group: "apps", resources: &["deployments"], names: &[], verbs: &["create"] },
    Rule { why: "Upgrade the operator.", group: "apps", resources: &["deployments"], names: &[NAME], verbs: CHANGE },
    Rule {
        why: "Have cert-manager issue the webhooks' certificate.",
        group: "cert-manager.io",
        resources: &["issuers", "certificates"],
        names: &[],
        verbs: &["create", "get", "update", "patch", "delete"],
    },
];

/// The namespace, and the account that OLM installs with. From version 1.11 on, OLM uses its own account instead.
pub fn installer(namespace: &str) -> Vec<Value> {
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": INSTALLER, "namespace": namespace}}),
    ];
    let cluster_wide = CLUSTER_WIDE.iter().chain(OPERATOR.into_iter().flatten());
    objects.extend(rbac::grant(INSTALLER, namespace, rbac::Scope::Cluster, cluster_wide.map(PolicyRule::from)));
    objects.extend(rbac::grant(
        INSTALLER,
        namespace,
        rbac::Scope::Namespace,
        OWN_NAMESPACE.iter().map(PolicyRule::from),
    ));
    objects
}

/// Without `poll_minutes`, OLM reads the image once. It refuses to poll a digest.
pub fn catalog(image: &str, poll_minutes: Option<u32>) -> Value {
    let mut source = json!({"type": "Image", "image": {"ref": image}});
    poll_minutes.into_iter().for_each(|minutes| source["image"]["pollIntervalMinutes"] = minutes.into());
    json!({"apiVersion": API_VERSION, "kind": "ClusterCatalog", "metadata": {"name": NAME}, "spec": {"source": source}})
}

pub fn extension(namespace: &str, channel: &str) -> Value {
    // Another catalog may have a package of the same name.
    let selector = json!({"matchLabels": {"olm.operatorframework.io/metadata.name": NAME}});
    let source =
        json!({"sourceType": "Catalog", "catalog": {"packageName": NAME, "channels": [channel], "selector": selector}});
    let spec = json!({"namespace": namespace, "serviceAccount": {"name": INSTALLER}, "source": source});
    json!({"apiVersion": API_VERSION, "kind": "ClusterExtension", "metadata": {"name": NAME}, "spec": spec})
}
