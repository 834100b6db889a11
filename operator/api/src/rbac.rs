//! The operator's rights, each with the reason for it. The chart's roles are generated from these.

use crate::webhook;

pub struct Rule {
    pub why: &'static str,
    pub group: &'static str,
    pub resources: &'static [&'static str],
    /// If empty, objects of any name.
    pub names: &'static [&'static str],
    pub verbs: &'static [&'static str],
}

/// `update` is for a child that a hand edit has left in a state that no apply can mend.
const KEEP: &[&str] = &["get", "list", "watch", "create", "patch", "update"];
const KEEP_AND_DELETE: &[&str] = &["get", "list", "watch", "create", "patch", "update", "delete"];

/// In each namespace that has caches.
pub const CACHES: &[Rule] = &[
    Rule {
        why: "The resources that it serves.",
        group: crate::GROUP,
        resources: &["redisclusters", "memcacheds"],
        names: &[],
        verbs: &["get", "list", "watch"],
    },
    Rule {
        why: "A last backup's finalizer; and a Memcached written as v1alpha1 is restated in v1. No spec is changed.",
        group: crate::GROUP,
        resources: &["redisclusters", "memcacheds"],
        names: &[],
        verbs: &["patch"],
    },
    Rule {
        why: "Backups, which a schedule makes and its retention removes.",
        group: crate::GROUP,
        resources: &["redisbackups"],
        names: &[],
        verbs: &["get", "list", "watch", "create", "patch", "delete"],
    },
    Rule {
        why: "Their status, and owner references that hold up their deletion in the foreground.",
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
        why: "The pods' StatefulSet, which is replaced under its pods when the volume changes.",
        group: "apps",
        resources: &["statefulsets"],
        names: &[],
        verbs: KEEP_AND_DELETE,
    },
    Rule {
        why: "The Services; the one for Sentinel can be turned off.",
        group: "",
        resources: &["services"],
        names: &[],
        verbs: KEEP_AND_DELETE,
    },
    Rule {
        why: "Credentials, users' passwords and certificates, and the pods' identity.",
        group: "",
        resources: &["secrets", "serviceaccounts"],
        names: &[],
        verbs: KEEP,
    },
    Rule {
        why: "Rollouts restart pods in a safe order, and a StatefulSet that replaces a deleted one is given its pods.",
        group: "",
        resources: &["pods"],
        names: &[],
        verbs: &["list", "watch", "patch", "delete"],
    },
    Rule {
        why: "The files of a backup whose cluster is gone are removed by a pod of its own.",
        group: "",
        resources: &["pods"],
        names: &[],
        verbs: &["create"],
    },
    Rule {
        why: "Volumes grow, and can be given an owner, for which the API server asks for the right to delete.",
        group: "",
        resources: &["persistentvolumeclaims"],
        names: &[],
        verbs: &["get", "list", "watch", "patch", "delete"],
    },
    Rule {
        why: "Its own Events, and those that say why a pod cannot start.",
        group: "",
        resources: &["events"],
        names: &[],
        verbs: &["list", "create"],
    },
    Rule {
        why: "Each cluster's record of its primary.",
        group: "coordination.k8s.io",
        resources: &["leases"],
        names: &[],
        verbs: KEEP,
    },
    Rule {
        why: "The pods' right to that Lease.",
        group: "rbac.authorization.k8s.io",
        resources: &["roles", "rolebindings"],
        names: &[],
        verbs: KEEP,
    },
    Rule {
        why: "A cache's NetworkPolicy, which can be turned off.",
        group: "networking.k8s.io",
        resources: &["networkpolicies"],
        names: &[],
        verbs: KEEP_AND_DELETE,
    },
    Rule {
        why: "Disruption budgets. A shard's goes with it.",
        group: "policy",
        resources: &["poddisruptionbudgets"],
        names: &[],
        verbs: KEEP_AND_DELETE,
    },
];

/// In the operator's own namespace.
pub const OWN_NAMESPACE: &[Rule] = &[Rule {
    why: "Leader election.",
    group: "coordination.k8s.io",
    resources: &["leases"],
    names: &[],
    verbs: &["get", "create", "update"],
}];

/// In the operator's own namespace, if it keeps the webhooks' certificate.
pub const OWN_CERTIFICATE: &[Rule] = &[
    Rule {
        why: "A create cannot be limited to a name.",
        group: "",
        resources: &["secrets"],
        names: &[],
        verbs: &["create"],
    },
    Rule {
        why: "The webhooks' certificate.",
        group: "",
        resources: &["secrets"],
        names: &[webhook::OWN_SECRET],
        verbs: &["get", "list", "watch", "update"],
    },
];

/// In the whole cluster, if it keeps the webhooks' certificate.
pub const TRUST: &[Rule] = &[
    Rule {
        why: "The CAs that the API server trusts for validation.",
        group: "admissionregistration.k8s.io",
        resources: &["validatingwebhookconfigurations"],
        names: &[webhook::CONFIGURATION],
        verbs: &["get", "list", "watch", "patch"],
    },
    Rule {
        why: "And those for conversion.",
        group: "apiextensions.k8s.io",
        resources: &["customresourcedefinitions"],
        names: &[webhook::CONVERTED_CRD],
        verbs: &["get", "list", "watch", "patch"],
    },
];

/// In the whole cluster, if it serves all namespaces and has webhooks.
pub const MIGRATION: &[Rule] = &[
    Rule {
        why: "Whether Memcacheds may be stored in an older version.",
        group: "apiextensions.k8s.io",
        resources: &["customresourcedefinitions"],
        names: &[webhook::CONVERTED_CRD],
        verbs: &["get", "list", "watch"],
    },
    Rule {
        why: "The record that none is any more.",
        group: "apiextensions.k8s.io",
        resources: &["customresourcedefinitions/status"],
        names: &[webhook::CONVERTED_CRD],
        verbs: &["patch"],
    },
];
