//! Putting objects into a lab.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::command::Run;
use crate::lab::Lab;
use crate::wait::wait_for;

impl Lab {
    pub(crate) fn apply(&self, objects: &[Value]) -> Result<()> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        self.command("kubectl")?.args(["apply", "--server-side", "--force-conflicts", "-f", "-"]).feed(&list).map(drop)
    }

    /// Returns once they are served.
    pub(crate) fn apply_crds(&self, crds: &[Value]) -> Result<()> {
        self.apply(crds)?;
        self.wait_for_crds()
    }

    pub(crate) fn apply_crd_folder(&self, folder: &Path) -> Result<()> {
        self.command("kubectl")?.args(["apply", "--server-side", "-f"]).arg(folder).read()?;
        self.wait_for_crds()
    }

    pub(crate) fn wait_for_crds(&self) -> Result<()> {
        // kubectl fails at once on a CRD that has no conditions yet.
        wait_for("the CRDs", Duration::from_secs(120), || {
            self.command("kubectl")?.args(["wait", "--for=condition=Established", "crd", "--all"]).read().map(drop)
        })
    }
}

/// Gives a cluster role to a user or, by its user name, to a ServiceAccount.
pub(crate) fn binding(role: &str, user: &str) -> Value {
    const RBAC: &str = "rbac.authorization.k8s.io";
    json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": format!("{user}:{role}")},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": user}]})
}

pub(crate) fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}
