//! The operator's permissions, each with its reason. The chart's roles are generated from these.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use crate::webhook;

pub struct Rule {
    pub why: &'static str,
    pub group: &'static str,
    pub resources: &'static [&'static str],
    /// The `resourceNames`. If empty, the rule applies to all names.
    pub names: &'static [&'static str],
    pub verbs: &'static [&'static str],
}

impl From<&Rule> for PolicyRule {
    fn from(rule: &Rule) -> Self {
        let list = |words: &[&str]| Vec::from_iter(words.iter().map(ToString::to_string));
        Self {
            api_groups: Some(list(&[rule.group])),
            resources: Some(list(rule.resources)),
            resource_names: (!rule.names.is_empty()).then(|| list(rule.names)),
            verbs: list(rule.verbs),
            non_resource_urls: None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Cluster,
    Namespace,
}

/// A role with these rules, and its binding to the ServiceAccount. Both are named after the account.
pub fn grant(account: &str, namespace: &str, scope: Scope, rules: impl Iterator<Item = PolicyRule>) -> [Value; 2] {
    const GROUP: &str = "rbac.authorization.k8s.io";
    let (kind, metadata) = match scope {
        Scope::Cluster => ("ClusterRole", json!({"name": account})),
        Scope::Namespace => ("Role", json!({"name": account, "namespace": namespace})),
    };
    let (version, subject) =
        (format!("{GROUP}/v1"), json!({"kind": "ServiceAccount", "name": account, "namespace": namespace}));
    [
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": Vec::from_iter(rules)}),
        json!({"apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata, "subjects": [subject],
            "roleRef": {"apiGroup": GROUP, "kind": kind, "name": account}}),
    ]
}

/// `update` is needed when a manual edit has left a child in a state that server-side apply cannot repair.
const MANAGE: &[&str] = &["get", "list", "watch", "create", "patch", "update"];
const MANAGE_AND_DELETE: &[&str] = &["get", "list", "watch", "create", "patch", "update", "delete"];

/// Needed in each namespace that has caches.
pub const CACHES: &[Rule] = &[
    Rule {
        why: "Watch the caches.",
        group: crate::GROUP,
        resources: &["redisclusters", "memcacheds"],
        names: &[],
        verbs: &["get", "list", "watch"],
    },
    Rule {
        why: "Set the final backup's finalizer, and rewrite a v1alpha1 Memcached as v1. No spec is changed.",
        group: crate::GROUP,
        resources: &["redisclusters", "memcacheds"],
        names: &[],
        verbs: &["patch"],
    },
    Rule {
        why: "Create scheduled backups, and delete old ones.",
        group: crate::GROUP,
        resources: &["redisbackups"],
        names: &[],
        verbs: &["get", "list", "watch", "create", "patch", "delete"],
    },
    Rule {
        why: "Write the status, and set blockOwnerDeletion on children.",
        group: crate::GROUP,
        resources: &[
            "redisclusters/status",
            "memcacheds/status",
            "redisbackups/status",
            "redisclusters/finalizers",
            "memcacheds/finalizers",
            "redisbackups/finalizers",
        ],
        names: &[],
        verbs: &["update"],
    },
    Rule {
        why: "Manage StatefulSets. One is deleted and recreated, keeping its pods, when its storage changes.",
        group: "apps",
        resources: &["statefulsets"],
        names: &[],
        verbs: MANAGE_AND_DELETE,
    },
    Rule {
        why: "Manage Services, and delete the Sentinel Service when it is turned off.",
        group: "",
        resources: &["services"],
        names: &[],
        verbs: MANAGE_AND_DELETE,
    },
    Rule {
        why: "Manage each cache's Secrets and ServiceAccount, and read users' passwords and certificates.",
        group: "",
        resources: &["secrets", "serviceaccounts"],
        names: &[],
        verbs: MANAGE,
    },
    Rule {
        why: "Delete a removed user's connection Secret, and change children's owners, for which the API server requires delete.",
        group: "",
        resources: &["secrets", "serviceaccounts"],
        names: &[],
        verbs: &["delete"],
    },
    Rule {
        why: "Restart pods in a safe order, and attach them to a recreated StatefulSet.",
        group: "",
        resources: &["pods"],
        names: &[],
        verbs: &["list", "watch", "patch", "delete"],
    },
    Rule {
        why: "Run a pod that deletes a backup's files when its RedisCluster no longer exists.",
        group: "",
        resources: &["pods"],
        names: &[],
        verbs: &["create"],
    },
    Rule {
        why: "Expand volumes, set their owner and labels, and delete them for a restore that a user has confirmed.",
        group: "",
        resources: &["persistentvolumeclaims"],
        names: &[],
        verbs: &["get", "list", "watch", "patch", "delete"],
    },
    Rule {
        why: "Record Events, and read those that say why a pod cannot start.",
        group: "",
        resources: &["events"],
        names: &[],
        verbs: &["list", "create"],
    },
    Rule {
        why: "Manage the Lease that records each RedisCluster's primary, and the one that holds children for a last backup.",
        group: "coordination.k8s.io",
        resources: &["leases"],
        names: &[],
        verbs: MANAGE_AND_DELETE,
    },
    Rule {
        why: "Give a RedisCluster's pods access to their Lease and their write Service. Holding them for a last backup needs delete.",
        group: "rbac.authorization.k8s.io",
        resources: &["roles", "rolebindings"],
        names: &[],
        verbs: MANAGE_AND_DELETE,
    },
    Rule {
        why: "Keep the DNS names of removed and restarting pods, which some clients go on using.",
        group: "discovery.k8s.io",
        resources: &["endpointslices"],
        names: &[],
        verbs: MANAGE_AND_DELETE,
    },
    Rule {
        why: "OpenShift requires this to point such a name at a Service.",
        group: "discovery.k8s.io",
        resources: &["endpointslices/restricted"],
        names: &[],
        verbs: &["create"],
    },
    Rule {
        why: "Manage NetworkPolicies, and delete one when it is turned off.",
        group: "networking.k8s.io",
        resources: &["networkpolicies"],
        names: &[],
        verbs: MANAGE_AND_DELETE,
    },
    Rule {
        why: "Manage disruption budgets, and delete that of a removed shard.",
        group: "policy",
        resources: &["poddisruptionbudgets"],
        names: &[],
        verbs: MANAGE_AND_DELETE,
    },
];

/// Needed in the operator's own namespace.
pub const OWN_NAMESPACE: &[Rule] = &[Rule {
    why: "Leader election, and lending namespaces to a canary.",
    group: "coordination.k8s.io",
    resources: &["leases"],
    names: &[],
    verbs: &["get", "list", "watch", "create", "update"],
}];

/// Needed in the operator's own namespace, if it issues the webhooks' certificate itself.
pub const OWN_CERTIFICATE: &[Rule] = &[
    Rule {
        why: "Create the Secret for the webhooks' certificate. RBAC cannot limit create to one name.",
        group: "",
        resources: &["secrets"],
        names: &[],
        verbs: &["create"],
    },
    Rule {
        why: "Read and renew the webhooks' certificate.",
        group: "",
        resources: &["secrets"],
        names: &[webhook::OWN_SECRET],
        verbs: &["get", "list", "watch", "update"],
    },
];

/// Needed cluster-wide, if the operator issues the webhooks' certificate itself.
pub const TRUST: &[Rule] = &[
    Rule {
        why: "Give the API server the CA of the validating webhook.",
        group: "admissionregistration.k8s.io",
        resources: &["validatingwebhookconfigurations"],
        names: &[webhook::CONFIGURATION],
        verbs: &["get", "list", "watch", "patch"],
    },
    Rule {
        why: "Give the API server the CA of the conversion webhook.",
        group: "apiextensions.k8s.io",
        resources: &["customresourcedefinitions"],
        names: &[webhook::CONVERTED_CRD],
        verbs: &["get", "list", "watch", "patch"],
    },
];

pub const ROUTING_POLICY: &str = "larder-routing";
pub const CRD_POLICY: &str = "larder-crds";

/// Needed cluster-wide, so that a failover can move the write Service while no operator runs, and no uninstall deletes caches.
pub const ROUTING: &[Rule] = &[Rule {
    why: "Keep two admission policies: a cache pod may only point its write Service at itself, and no CRD is deleted by accident.",
    group: "admissionregistration.k8s.io",
    resources: &["validatingadmissionpolicies", "validatingadmissionpolicybindings"],
    names: &[ROUTING_POLICY, CRD_POLICY],
    verbs: &["get", "list", "watch", "create", "patch"],
}];

/// Needed cluster-wide, so that a drain need not wait for a cache that has one pod and no volume, and for a canary.
pub const NODES: &[Rule] = &[
    Rule {
        why: "See which nodes are cordoned, so that a lone pod can hand over before it is evicted, and their zones, to spread primaries.",
        group: "",
        resources: &["nodes"],
        names: &[],
        verbs: &["list", "watch"],
    },
    Rule {
        why: "See which namespaces are labelled for a canary.",
        group: "",
        resources: &["namespaces"],
        names: &[],
        verbs: &["list"],
    },
];

/// Needed cluster-wide for the storage migration, if the operator serves all namespaces and has webhooks.
pub const MIGRATION: &[Rule] = &[
    Rule {
        why: "Find out whether Memcacheds may be stored in an older API version.",
        group: "apiextensions.k8s.io",
        resources: &["customresourcedefinitions"],
        names: &[webhook::CONVERTED_CRD],
        verbs: &["get", "list", "watch"],
    },
    Rule {
        why: "Record that all Memcacheds are stored in the current API version.",
        group: "apiextensions.k8s.io",
        resources: &["customresourcedefinitions/status"],
        names: &[webhook::CONVERTED_CRD],
        verbs: &["patch"],
    },
];
