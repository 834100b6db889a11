//! `larder-agent store`: uploads, downloads or removes one backup.
//!
//! It runs as a separate process, so that its buffers are freed afterwards, and its stall or crash cannot delay a
//! fence.

mod bucket;
mod checksum;
mod download;
mod upload;

use anyhow::{Result, anyhow};
use larder_protocol::transfer::{Part, Verb, Work};

use self::bucket::Bucket;
use crate::error_chain::one_line;

/// Prints the file that it wrote or read, as JSON.
#[tokio::main(flavor = "current_thread")]
pub async fn run(work: &Work) -> Result<()> {
    let result = async {
        let bucket = Bucket::open(work)?;
        match (work.verb, &work.part) {
            (Verb::BackUp, Some(Part::File(name))) => upload::write_file(&bucket, name).await.map(Some),
            (Verb::BackUp, Some(Part::Manifest(files))) => {
                upload::write_manifest(&bucket, files.clone()).await.map(|()| None)
            }
            (Verb::BackUp, _) => upload::write(&bucket).await.map(Some),
            (Verb::Restore, Some(Part::Shard(index))) => download::download(&bucket, Some(*index)).await,
            (Verb::Restore, _) => download::download(&bucket, None).await,
            (Verb::Remove, part) => upload::remove(&bucket, part.is_some()).await.map(|()| None),
        }
    };
    let file = result.await.map_err(|error| anyhow!(bucket::without_secrets(one_line(&error))))?;
    println!("{}", serde_json::json!(file));
    Ok(())
}
