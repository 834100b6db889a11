//! Finalizers, which exist only for what is outside the cluster.

use serde_json::{Value, json};

use super::Pass;
use crate::runtime::Result;

fn finalizers(metadata: &Value) -> impl Iterator<Item = &str> {
    metadata["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// A merge replaces the whole list, so it carries the version that was read.
pub fn finalizer_patch(metadata: &Value, name: &str, present: bool) -> Value {
    let list: Vec<_> = finalizers(metadata).filter(|other| *other != name).chain(present.then_some(name)).collect();
    json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": list}})
}

impl Pass {
    pub fn has_finalizer(&self, name: &str) -> bool {
        finalizers(self.metadata()).any(|other| other == name)
    }

    pub async fn set_finalizer(&mut self, name: &str, present: bool) -> Result<()> {
        if self.has_finalizer(name) == present {
            return Ok(());
        }
        let api = self
            .context
            .api
            .because(format!("the finalizer {name} is {}", if present { "wanted" } else { "done with" }));
        let root =
            api.merge(self.owner.kind, &self.owner.key, &finalizer_patch(self.metadata(), name, present)).await?;
        self.replace_root(root);
        Ok(())
    }
}
