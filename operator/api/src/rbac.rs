//! The operator's rights, each with the reason for it. The chart's roles are generated from these.

pub struct Rule {
    pub why: &'static str,
    pub group: &'static str,
    pub resources: &'static [&'static str],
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
        verbs: &["get", "list", "watch"],
    },
    Rule {
        why: "Their status, and owner references that hold up their deletion in the foreground.",
        group: crate::GROUP,
        resources: &["redisclusters/status", "memcacheds/status", "redisclusters/finalizers", "memcacheds/finalizers"],
        verbs: &["update"],
    },
    Rule {
        why: "The pods' StatefulSet, which is replaced under its pods when the volume changes.",
        group: "apps",
        resources: &["statefulsets"],
        verbs: KEEP_AND_DELETE,
    },
    Rule {
        why: "The Services; the one for Sentinel can be turned off.",
        group: "",
        resources: &["services"],
        verbs: KEEP_AND_DELETE,
    },
    Rule {
        why: "Credentials, users' password Secrets, and the pods' identity.",
        group: "",
        resources: &["secrets", "serviceaccounts"],
        verbs: KEEP,
    },
    Rule {
        why: "Rollouts restart pods in a safe order, and a StatefulSet that replaces a deleted one is given its pods.",
        group: "",
        resources: &["pods"],
        verbs: &["list", "watch", "patch", "delete"],
    },
    Rule {
        why: "Volumes grow, and can be given an owner, for which the API server asks for the right to delete.",
        group: "",
        resources: &["persistentvolumeclaims"],
        verbs: &["get", "list", "watch", "patch", "delete"],
    },
    Rule {
        why: "Its own Events, and those that say why a pod cannot start.",
        group: "",
        resources: &["events"],
        verbs: &["list", "create"],
    },
    Rule {
        why: "Each cluster's record of its primary.",
        group: "coordination.k8s.io",
        resources: &["leases"],
        verbs: KEEP,
    },
    Rule {
        why: "The pods' right to that Lease.",
        group: "rbac.authorization.k8s.io",
        resources: &["roles", "rolebindings"],
        verbs: KEEP,
    },
    Rule { why: "Disruption budgets.", group: "policy", resources: &["poddisruptionbudgets"], verbs: KEEP },
];

/// In the operator's own namespace.
pub const OWN_NAMESPACE: &[Rule] = &[Rule {
    why: "Leader election.",
    group: "coordination.k8s.io",
    resources: &["leases"],
    verbs: &["get", "create", "update"],
}];
