//! `larder-agent store`: one piece of work with a bucket.
//!
//! It is a process of its own, so that its buffers go back to the system, and no stall or crash of it can delay a fence.

mod backup;
mod bucket;
mod restore;

use anyhow::{Result, anyhow};
use aws_lc_rs::digest::{Context, SHA256};
use larder_protocol::transfer::{File, Verb, Work};
pub use restore::DOWNLOAD;

use self::bucket::Bucket;

/// Prints the file that it wrote or read, as JSON.
#[tokio::main(flavor = "current_thread")]
pub async fn run(work: &Work) -> Result<()> {
    let outcome = async {
        let bucket = Bucket::open(work)?;
        match work.verb {
            Verb::BackUp => backup::write(&bucket).await.map(Some),
            Verb::Restore => restore::download(&bucket).await.map(Some),
            Verb::Remove => backup::remove(&bucket).await.map(|()| None),
        }
    };
    let file = outcome.await.map_err(|error| anyhow!(bucket::without_secrets(explain(&error))))?;
    println!("{}", serde_json::json!(file));
    Ok(())
}

/// The store's errors repeat some of their causes, and leave out others.
fn explain(error: &anyhow::Error) -> String {
    error.chain().map(ToString::to_string).fold(String::new(), |said, cause| match said {
        _ if said.is_empty() => cause,
        _ if said.contains(&cause) => said,
        _ => format!("{said}: {cause}"),
    })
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
        File { name: name.into(), bytes: self.1, sha256: hex::encode(self.0.finish()) }
    }
}
