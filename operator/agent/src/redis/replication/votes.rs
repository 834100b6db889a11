//! Saves the pod's last vote for the next start of this container.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use larder_protocol::failover::SavedVote;

/// In memory. It is lost with a reboot, and the next agent then vouches for no earlier one.
const PATH: &str = "/dev/shm/larder-vote.json";

/// `boot` identifies this agent process.
pub fn load(boot: u64) -> Result<SavedVote> {
    let saved = fs::read(PATH).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let vote = saved.unwrap_or(SavedVote { since_boot: boot, counter: None });
    save(vote).map(|()| vote)
}

/// If the vote cannot be written, the file is deleted, so that no later agent takes it to be complete.
pub fn save(vote: SavedVote) -> Result<()> {
    if fs::write(PATH, serde_json::to_vec(&vote)?).is_err() && Path::new(PATH).exists() {
        fs::remove_file(PATH).with_context(|| format!("cannot write or delete {PATH}"))?;
    }
    Ok(())
}
