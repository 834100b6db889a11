//! Random IDs and passwords.

use std::io;

/// 20 random bytes in hex, as a node ID has.
pub fn random_id() -> io::Result<String> {
    let mut bytes = [0; 20];
    aws_lc_rs::rand::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(hex::encode(bytes))
}
