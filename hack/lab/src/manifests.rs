//! Putting objects into a lab.

use anyhow::Result;
use serde_json::{Value, json};

use crate::command::Run;
use crate::lab::Lab;

impl Lab {
    pub(crate) fn apply(&self, objects: &[Value]) -> Result<()> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        self.command("kubectl")?.args(["apply", "--server-side", "--force-conflicts", "-f", "-"]).feed(&list).map(drop)
    }

    /// Returns once they are served.
    pub(crate) fn apply_crds(&self, crds: &[Value]) -> Result<()> {
        self.apply(crds)?;
        self.command("kubectl")?.args(["wait", "--for=condition=Established", "crd", "--all"]).read().map(drop)
    }
}
