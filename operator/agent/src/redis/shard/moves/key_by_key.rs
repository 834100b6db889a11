//! Moves slots with `MIGRATE`. While a slot is marked, clients are sent to whichever end has their key.

use anyhow::Result;
use larder_protocol::shards::{Ask, Slots};
use redis::{Value, cmd, pipe};

use super::{Call, Job, set_slots};
use crate::{memory::MIB, redis::engine::OPERATOR_USER};

/// Marked together, since an engine syncs its file of nodes after each batch of changes.
const SLOTS_AT_ONCE: usize = 64;
const KEYS_AT_ONCE: usize = 256;
/// Both engines hold a batch in memory, and serve nobody meanwhile. A larger key goes alone.
const BYTES_AT_ONCE: u64 = 2 * MIB;
/// With no byte sent or received, as while the target unpacks a large key.
const TIMEOUT_MS: u32 = 60_000;

impl Job {
    pub(super) async fn move_keys(&mut self, target: &mut Call) -> Result<()> {
        let (from, to) = (self.transfer.from.clone(), self.transfer.to.clone());
        for batch in Vec::from_iter(self.transfer.slots.iter()).chunks(SLOTS_AT_ONCE) {
            if self.is_stopping() {
                break;
            }
            let slots = Slots::from_iter(batch.iter().copied());
            target.ask(Ask::Import { slots: slots.clone(), from: from.clone() }).await?;
            set_slots(&mut self.engine, &slots, &["MIGRATING", &to]).await?;
            for slot in slots.iter() {
                while self.move_some(slot).await? {}
            }
            // The target first: until it owns them, each end would send clients to the other.
            target.ask(Ask::Own(slots.clone())).await?;
            set_slots(&mut self.engine, &slots, &["NODE", &to]).await?;
        }
        Ok(())
    }

    /// Gives whether the slot may have more. No key is added to a marked slot here.
    async fn move_some(&mut self, slot: u16) -> Result<bool> {
        let engine = &mut self.engine;
        let keys: Vec<Vec<u8>> =
            cmd("CLUSTER").arg("GETKEYSINSLOT").arg(slot).arg(KEYS_AT_ONCE).query_async(engine).await?;
        if keys.is_empty() {
            return Ok(false);
        }
        // One that has expired meanwhile is answered with a redirection.
        let mut sizes = pipe();
        keys.iter().for_each(|key| _ = sizes.cmd("MEMORY").arg("USAGE").arg(key));
        let sizes: Vec<Value> = sizes.ignore_errors().query_async(engine).await?;
        let sizes = sizes.iter().map(|size| if let Value::Int(bytes) = size { *bytes as u64 } else { 0 });
        let mut left = &keys[..];
        for count in batches(sizes) {
            let mut migrate = cmd("MIGRATE");
            // If both ends have a key, clients have been using this one.
            migrate.arg(&self.address).arg("").arg(0).arg(TIMEOUT_MS).arg("REPLACE");
            migrate.arg(&["AUTH2", OPERATOR_USER, &self.accounts.operator_password, "KEYS"]).arg(&left[..count]);
            migrate.exec_async(engine).await?;
            left = &left[count..];
        }
        Ok(keys.len() == KEYS_AT_ONCE)
    }
}

/// How many keys of these sizes each command takes.
fn batches(sizes: impl Iterator<Item = u64>) -> Vec<usize> {
    let mut batches: Vec<(usize, u64)> = Vec::new();
    for size in sizes {
        match batches.last_mut().filter(|(_, bytes)| bytes + size <= BYTES_AT_ONCE) {
            Some((keys, bytes)) => (*keys, *bytes) = (*keys + 1, *bytes + size),
            None => batches.push((1, size)),
        }
    }
    batches.into_iter().map(|(keys, _)| keys).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_key_goes_alone() {
        assert_eq!(batches([10, 10, 100 * MIB, MIB, MIB, 1].into_iter()), [2, 1, 2, 1]);
    }
}
