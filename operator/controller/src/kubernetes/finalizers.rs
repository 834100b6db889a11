//! Finalizers. Larder uses them only for work outside Kubernetes, such as files in a bucket.

use kube::api::ObjectMeta;

use super::writer::Writer;
use crate::runtime::Result;

/// The list with this finalizer added or removed. A patch replaces the whole list, so it must carry the resource
/// version that the list was read at.
pub fn finalizers_with(finalizers: &[String], name: &str, present: bool) -> Vec<String> {
    finalizers.iter().filter(|other| *other != name).cloned().chain(present.then(|| name.into())).collect()
}

impl Writer<'_> {
    pub async fn set_finalizer(&mut self, name: &str, present: bool) -> Result<()> {
        let finalizers = Some(finalizers_with(&self.context.resource.finalizers, name, present));
        let why = format!("the finalizer {name} is {}", if present { "needed" } else { "no longer needed" });
        self.patch_own_metadata(ObjectMeta { finalizers, ..ObjectMeta::default() }, &why).await
    }
}
