//! Takes over children that have no owner. Tools such as Velero restore them so, and an orphaning deletion leaves them so.

use kube::api::ObjectMeta;

use super::{apply::APPLIED, events::Event, reader::Reader, writer::Writer};
use crate::runtime::{Kind, Result};

impl Writer<'_> {
    /// Call it before the snapshot is taken. A plan made without these children would generate new passwords.
    pub async fn adopt_orphans(&self, prefix: &str) -> Result<()> {
        let (reader, resource) = (Reader::new(self.context), &self.context.resource);
        if resource.deleting || resource.is_paused() {
            return Ok(());
        }
        let mut adopted = Vec::new();
        for kind in Kind::CHILDREN {
            for orphan in reader.labelled(kind, prefix).iter().filter(|it| it.owner.is_none() && !it.deleting) {
                let object = orphan.parse();
                // Kubernetes copies the labels to objects that are not Larder's, such as a Service's EndpointSlices.
                if object.annotation(APPLIED).is_none() {
                    continue;
                }
                // An orphaning deletion can show in the children before it shows in the resource.
                self.confirm_unchanged().await?;
                let owners = [object.metadata.owner_references.unwrap_or_default(), resource.owner.references()];
                let metadata = ObjectMeta {
                    resource_version: Some(orphan.resource_version.clone()),
                    owner_references: Some(owners.concat()),
                    ..ObjectMeta::default()
                };
                self.patch_metadata(kind, &orphan.key.name, metadata, "it has no owner").await?;
                adopted.push(format!("{kind} {}", orphan.key.name));
            }
        }
        if let Some(first) = adopted.first() {
            let message = format!("took over {} children that had no owner, such as {first}", adopted.len());
            self.publish(Event::normal("Adopted", message)).await;
        }
        Ok(())
    }
}
