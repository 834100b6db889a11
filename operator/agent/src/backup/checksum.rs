//! The size and SHA-256 of a file that is streamed.

use aws_lc_rs::digest::{Context, SHA256};
use larder_protocol::backup::BackupFile;

pub struct Checksum(Context, u64);

impl Checksum {
    pub fn new() -> Self {
        Self(Context::new(&SHA256), 0)
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
        self.1 += bytes.len() as u64;
    }

    pub fn into_file(self, name: &str) -> BackupFile {
        BackupFile {
            name: name.into(),
            bytes: self.1,
            sha256: hex::encode(self.0.finish()),
            taken_at: None,
            shard: None,
        }
    }
}
