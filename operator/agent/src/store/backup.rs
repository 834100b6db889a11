//! Streams the engine's snapshot into a backup's folder, and removes such a folder.

use anyhow::{Context, Result};
use larder_protocol::transfer::{File, MANIFEST_FILE, Manifest, RDB_FILE};
use object_store::{Error, MultipartUpload, ObjectStoreExt};

use super::{Bucket, Checksum};
use crate::{memory::MIB, redis::Snapshot};

/// One part is in memory at a time. S3 takes 10,000 of them, and some stores want all to be of one size.
fn part_size(data: u64) -> usize {
    (data / 8000).clamp(8 * MIB, 24 * MIB) as usize
}

pub async fn write(bucket: &Bucket) -> Result<File> {
    // The agent may have restarted before the operator heard of the end. With no right to read, it is made again.
    if let Some(file) = bucket.manifest_in(&bucket.path).await.or_else(unless_denied)?.and_then(|mut it| it.files.pop())
    {
        return Ok(file);
    }
    // Before the engine forks, which is in vain if the bucket refuses.
    let mut upload = bucket.store.put_multipart(&bucket.path.clone().join(RDB_FILE)).await?;
    let manifest = match stream(&mut *upload).await {
        Ok(manifest) => manifest,
        Err(error) => {
            let _ = upload.abort().await;
            return Err(error);
        }
    };
    let text = serde_json::to_vec_pretty(&manifest)?;
    bucket.store.put(&bucket.path.clone().join(MANIFEST_FILE), text.into()).await?;
    manifest.files.into_iter().next().context("the manifest has no file")
}

fn unless_denied(error: anyhow::Error) -> Result<Option<Manifest>> {
    if matches!(error.downcast_ref(), Some(Error::PermissionDenied { .. })) { Ok(None) } else { Err(error) }
}

async fn stream(upload: &mut dyn MultipartUpload) -> Result<Manifest> {
    let (mut snapshot, mut checksum) = (Snapshot::request().await?, Checksum::new());
    while let Some(part) = snapshot.next_part(part_size(snapshot.used_memory)).await? {
        checksum.add(&part);
        upload.put_part(part.into()).await?;
    }
    upload.complete().await?;
    let Snapshot { engine, version, .. } = snapshot;
    Ok(Manifest { format: Manifest::FORMAT, engine, engine_version: version, files: vec![checksum.of_file(RDB_FILE)] })
}

pub async fn remove(bucket: &Bucket) -> Result<()> {
    for name in [MANIFEST_FILE, RDB_FILE] {
        match bucket.store.delete(&bucket.path.clone().join(name)).await {
            Err(Error::NotFound { .. }) => {}
            other => other?,
        }
    }
    Ok(())
}
