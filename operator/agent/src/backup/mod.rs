//! `larder-agent store`: uploads, downloads or removes one backup.
//!
//! It runs as a separate process, so that its buffers are freed afterwards, and its stall or crash cannot delay a
//! fence.

mod bucket;
mod checksum;
mod download;
mod upload;

use anyhow::{Result, anyhow};
use larder_protocol::backup::{ShardScope, StoreOperation, StoreRequest};

use self::bucket::Bucket;
use crate::error_chain::one_line;

/// Prints the file that it wrote or read, as JSON.
#[tokio::main(flavor = "current_thread")]
pub async fn run(request: &StoreRequest) -> Result<()> {
    let result = async {
        let bucket = Bucket::open(request)?;
        match (request.operation, &request.scope) {
            (StoreOperation::BackUp, Some(ShardScope::File(name))) => upload::write_file(&bucket, name).await.map(Some),
            (StoreOperation::BackUp, Some(ShardScope::Manifest(files))) => {
                upload::write_manifest(&bucket, files.clone()).await.map(|()| None)
            }
            (StoreOperation::BackUp, _) => upload::write(&bucket).await.map(Some),
            (StoreOperation::Restore, Some(ShardScope::Shard(index))) => {
                download::download(&bucket, Some(*index)).await
            }
            (StoreOperation::Restore, _) => download::download(&bucket, None).await,
            (StoreOperation::Remove, part) => upload::remove(&bucket, part.is_some()).await.map(|()| None),
        }
    };
    let file = result.await.map_err(|error| anyhow!(bucket::without_secrets(one_line(&error))))?;
    println!("{}", serde_json::json!(file));
    Ok(())
}
