//! Streams the engine's snapshot into a backup's folder, and removes such a folder.

use anyhow::Result;
use larder_protocol::backup::{BackupFile, BackupManifest, MANIFEST_FILE, RDB_FILE, SHARD_FILE_PREFIX};
use larder_protocol::memory::MIB;
use object_store::{Error, MultipartUpload, ObjectStoreExt};

use super::{bucket::Bucket, checksum::Checksum};
use crate::redis::{RdbStream, engine_name_and_version};

/// One part is in memory at a time. S3 allows 10,000 parts, and some stores require them to be of equal size.
fn part_size(data: u64) -> usize {
    (data / 8000).clamp(8 * MIB, 24 * MIB) as usize
}

pub async fn write(bucket: &Bucket) -> Result<BackupFile> {
    // The backup may be complete already, if the agent restarted before it could report that. If we may not read the
    // bucket, write the backup again.
    if let Some(file) = bucket.manifest_in(&bucket.path).await.or_else(unless_denied)?.and_then(|mut it| it.files.pop())
    {
        return Ok(file);
    }
    let file = write_file(bucket, RDB_FILE).await?;
    write_manifest(bucket, vec![file.clone()]).await.map(|()| file)
}

pub async fn write_file(bucket: &Bucket, name: &str) -> Result<BackupFile> {
    // Start the upload first, so that the engine does not fork if the bucket refuses it.
    let mut upload = bucket.store.put_multipart(&bucket.path.clone().join(name)).await?;
    let streamed = stream(&mut *upload, name).await;
    if streamed.is_err() {
        let _ = upload.abort().await;
    }
    streamed
}

/// Writes the manifest, which makes the backup complete.
pub async fn write_manifest(bucket: &Bucket, files: Vec<BackupFile>) -> Result<()> {
    let (engine, engine_version) = engine_name_and_version().await?;
    let text =
        serde_json::to_vec_pretty(&BackupManifest { format: BackupManifest::FORMAT, engine, engine_version, files })?;
    bucket.store.put(&bucket.path.clone().join(MANIFEST_FILE), text.into()).await?;
    Ok(())
}

fn unless_denied(error: anyhow::Error) -> Result<Option<BackupManifest>> {
    if matches!(error.downcast_ref(), Some(Error::PermissionDenied { .. })) { Ok(None) } else { Err(error) }
}

async fn stream(upload: &mut dyn MultipartUpload, name: &str) -> Result<BackupFile> {
    let (mut snapshot, mut checksum, mut header) = (RdbStream::request().await?, Checksum::new(), None);
    while let Some(part) = snapshot.next_part(part_size(snapshot.used_memory)).await? {
        header.get_or_insert_with(|| creation_time(&part));
        checksum.add(&part);
        upload.put_part(part.into()).await?;
    }
    upload.complete().await?;
    Ok(BackupFile { taken_at: header.flatten(), ..checksum.into_file(name) })
}

/// The field `ctime` at the start of an RDB file. It is stored as text once it no longer fits into 31 bits.
fn creation_time(start: &[u8]) -> Option<u64> {
    const FIELD: &[u8] = b"\xfa\x05ctime";
    let at = start.windows(FIELD.len()).position(|bytes| bytes == FIELD)?;
    match start[at + FIELD.len()..].split_first()? {
        (0xc2, rest) => Some(u32::from_le_bytes(*rest.first_chunk()?).into()),
        (length, rest) => str::from_utf8(rest.get(..usize::from(*length))?).ok()?.parse().ok(),
    }
}

pub async fn remove(bucket: &Bucket, sharded: bool) -> Result<()> {
    let mut paths = Vec::from([MANIFEST_FILE, RDB_FILE].map(|name| bucket.path.clone().join(name)));
    if sharded {
        // A pod that was replaced during a backup may have left a file that no manifest lists.
        let found =
            bucket.store.list_with_delimiter(Some(&bucket.path)).await?.objects.into_iter().map(|it| it.location);
        paths.extend(found.filter(|path| path.filename().is_some_and(|name| name.starts_with(SHARD_FILE_PREFIX))));
    }
    for path in paths {
        match bucket.store.delete(&path).await {
            Err(Error::NotFound { .. }) => {}
            other => other?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::creation_time;

    #[test]
    fn the_time_of_a_snapshot_is_read_in_both_encodings() {
        assert_eq!(creation_time(b"REDIS0011\xfa\x05ctime\xc2\x00\x00\x00\x6b\xfa"), Some(0x6b00_0000));
        assert_eq!(creation_time(b"REDIS0011\xfa\x05ctime\x0a2200000000\xfa"), Some(2_200_000_000));
        assert_eq!(creation_time(b"REDIS0011\xfa\x05ctime\xc2\x00"), None);
    }
}
