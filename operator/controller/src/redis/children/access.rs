//! The pods' identity, and their one right: to their own Lease.

use larder_api::names::Names;
use serde_json::json;

use crate::{
    reconcile::{Child, Owner},
    runtime::Kind,
};

const RBAC: &str = "rbac.authorization.k8s.io";

pub fn rights(owner: &Owner, names: &Names) -> [Child; 3] {
    let name = names.base();
    let rule = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": [name], "verbs": ["get", "patch"]});
    let binding = json!({
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": owner.key.namespace}],
    });
    [
        owner.child(Kind::ServiceAccount, name, json!({})),
        owner.child(Kind::Role, name, json!({"rules": [rule]})),
        owner.child(Kind::RoleBinding, name, binding),
    ]
}
