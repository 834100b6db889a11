//! `larder-agent store`: one piece of work with a bucket.
//!
//! It is a process of its own, so that its buffers go back to the system, and no stall or crash of it can delay a fence.

mod backup;
mod bucket;
mod restore;

use anyhow::{Result, anyhow};
use aws_lc_rs::digest::{Context, SHA256};
use larder_protocol::transfer::{File, Part, Verb, Work};

use self::bucket::Bucket;
use crate::causes::explain;

/// Prints the file that it wrote or read, as JSON.
#[tokio::main(flavor = "current_thread")]
pub async fn run(work: &Work) -> Result<()> {
    let outcome = async {
        let bucket = Bucket::open(work)?;
        match (work.verb, &work.part) {
            (Verb::BackUp, Some(Part::File(name))) => backup::write_file(&bucket, name).await.map(Some),
            (Verb::BackUp, Some(Part::Manifest(files))) => backup::seal(&bucket, files.clone()).await.map(|()| None),
            (Verb::BackUp, _) => backup::write(&bucket).await.map(Some),
            (Verb::Restore, Some(Part::Shard(index))) => restore::download(&bucket, Some(*index)).await,
            (Verb::Restore, _) => restore::download(&bucket, None).await,
            (Verb::Remove, part) => backup::remove(&bucket, part.is_some()).await.map(|()| None),
        }
    };
    let file = outcome.await.map_err(|error| anyhow!(bucket::without_secrets(explain(&error))))?;
    println!("{}", serde_json::json!(file));
    Ok(())
}

struct Checksum(Context, u64);

impl Checksum {
    fn new() -> Self {
        Self(Context::new(&SHA256), 0)
    }

    fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
        self.1 += bytes.len() as u64;
    }

    fn of_file(self, name: &str) -> File {
        File { name: name.into(), bytes: self.1, sha256: hex::encode(self.0.finish()), shard: None }
    }
}
