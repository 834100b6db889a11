//! Finds the RDB file for a URL, and downloads it. The engine validates the content when it loads the file.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use larder_protocol::{
    backup::{BackupFile, MANIFEST_FILE},
    launch::env,
};
use object_store::{Error, ObjectStoreExt, path::Path};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{bucket::Bucket, checksum::Checksum};
use crate::redis::DOWNLOAD_PATH;

/// Returns `None` for a shard that the backup does not have. A backup without shards goes entirely to shard 0.
pub async fn download(bucket: &Bucket, shard: Option<u32>) -> Result<Option<BackupFile>> {
    let files = find(bucket).await?;
    ensure!(
        shard.is_some() || files.len() == 1,
        "it has {} shards; restore it into a cluster with spec.shards",
        files.len()
    );
    let Some((path, expected)) = files.into_iter().nth(shard.unwrap_or(0) as usize) else { return Ok(None) };
    let (mut chunks, mut checksum) = (bucket.store.get(&path).await?.into_stream(), Checksum::new());
    let cannot_write = || format!("cannot write {DOWNLOAD_PATH}");
    let mut copy = tokio::fs::File::create(DOWNLOAD_PATH).await.with_context(cannot_write)?;
    while let Some(chunk) = chunks.try_next().await? {
        checksum.add(&chunk);
        copy.write_all(&chunk).await.with_context(cannot_write)?;
    }
    copy.flush().await.and(copy.sync_all().await).with_context(cannot_write)?;
    let file =
        BackupFile { shard: expected.as_ref().and_then(|it| it.shard.clone()), ..checksum.into_file(path.as_ref()) };
    if let Some(BackupFile { bytes, sha256, .. }) = expected.filter(|expected| expected.sha256 != file.sha256) {
        let found = format!("{} bytes with the SHA-256 {}", file.bytes, file.sha256);
        bail!("{path} is damaged: it has {found}, and its manifest says {bytes} bytes with {sha256}");
    }
    let mut start = Vec::new();
    tokio::fs::File::open(DOWNLOAD_PATH).await?.take(6).read_to_end(&mut start).await?;
    let is_redis = std::env::var(env::ENGINE).is_ok_and(|engine| engine == "redis");
    ensure!(!(is_redis && start == b"VALKEY"), "{path} is from Valkey 9 or later, whose files Redis cannot read");
    // With a volume, the engine would run any other file as a list of commands, and take an empty one for no data.
    ensure!(start.starts_with(b"REDIS") || start == b"VALKEY", "{path} is no RDB file, or is compressed");
    Ok(Some(file))
}

/// The path of each shard's file, and its entry in the manifest if there is one.
async fn find(bucket: &Bucket) -> Result<Vec<(Path, Option<BackupFile>)>> {
    let is_file = !bucket.path.is_root()
        && match bucket.store.head(&bucket.path).await {
            // Some stores show a folder as an empty object.
            Ok(found) => found.size > 0,
            Err(Error::NotFound { .. }) => false,
            // An error to HEAD has no body, so GET is used to learn the cause.
            Err(_) => bucket.store.get(&bucket.path).await?.meta.size > 0,
        };
    if is_file {
        return Ok(vec![(bucket.path.clone(), None)]);
    }
    let (folder, manifest) = match bucket.manifest_in(&bucket.path).await? {
        Some(manifest) => (bucket.path.clone(), manifest),
        None => {
            let folder = newest(bucket).await?;
            let manifest =
                bucket.manifest_in(&folder).await?.with_context(|| format!("{folder} has just been removed"))?;
            (folder, manifest)
        }
    };
    ensure!(!manifest.files.is_empty(), "the manifest in {folder} has no file");
    Ok(manifest.files.into_iter().map(|file| (folder.clone().join(&*file.name), Some(file))).collect())
}

/// The newest complete backup. Folder names begin with a timestamp, so they sort by age.
async fn newest(bucket: &Bucket) -> Result<Path> {
    let (mut objects, mut complete) = (bucket.store.list(Some(&bucket.path)), BTreeSet::new());
    while let Some(object) = objects.try_next().await? {
        complete.extend(object.location.parent().filter(|_| object.location.filename() == Some(MANIFEST_FILE)));
    }
    let clusters: BTreeSet<_> = complete.iter().filter_map(Path::parent).map(String::from).take(1000).collect();
    ensure!(clusters.len() < 2, "the URL has backups of several clusters; name one of {:?}", Vec::from_iter(clusters));
    complete.pop_last().context("the URL has no complete backup, and is not a file with data")
}
