//! Moves the keys of an open slot with `MIGRATE`.

use std::net::SocketAddr;

use anyhow::Result;
use larder_protocol::shards::agent::{StepOutput, key_batches};
use redis::{Value, aio::MultiplexedConnection, cmd, pipe};

use crate::redis::engine::acl::OPERATOR_USER;

const KEYS_PER_STEP: usize = 256;
/// How long `MIGRATE` may see no traffic, as while the target unpacks a large key.
const IDLE_TIMEOUT_MS: u32 = 60_000;

/// The source adds no new key to a migrating slot, so repeated calls empty it.
pub async fn move_keys(
    engine: &mut MultiplexedConnection,
    slot: u16,
    target: SocketAddr,
    password: &str,
) -> Result<StepOutput> {
    let keys: Vec<Vec<u8>> =
        cmd("CLUSTER").arg("GETKEYSINSLOT").arg(slot).arg(KEYS_PER_STEP).query_async(engine).await?;
    if keys.is_empty() {
        return Ok(StepOutput::Done);
    }
    // For a key that has expired in the meantime, the reply is a redirection.
    let mut sizes = pipe();
    keys.iter().for_each(|key| _ = sizes.cmd("MEMORY").arg("USAGE").arg(key));
    let sizes: Vec<Value> = sizes.ignore_errors().query_async(engine).await?;
    let sizes = sizes.iter().map(|size| if let Value::Int(bytes) = size { *bytes as u64 } else { 0 });
    let mut left = &keys[..];
    for count in key_batches(sizes) {
        let mut migrate = cmd("MIGRATE");
        // REPLACE: if both nodes have a key, clients have been using the source's copy.
        migrate.arg(target.ip().to_string()).arg(target.port()).arg("").arg(0).arg(IDLE_TIMEOUT_MS).arg("REPLACE");
        migrate.arg(&["AUTH2", OPERATOR_USER, password, "KEYS"]).arg(&left[..count]);
        migrate.exec_async(engine).await?;
        left = &left[count..];
    }
    Ok(if keys.len() == KEYS_PER_STEP { StepOutput::MoreKeys } else { StepOutput::Done })
}
