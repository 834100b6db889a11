use super::error::{Error, Result};

/// Cryptographically random bytes, in hex.
pub fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Error::Internal("no random numbers are available".into()))?;
    Ok(hex::encode(bytes))
}
