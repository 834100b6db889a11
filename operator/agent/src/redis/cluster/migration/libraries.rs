//! Copies the function libraries (`FUNCTION LOAD`) to a move's target. Each primary has its own, so a new shard would
//! otherwise have none.

use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use crate::redis::engine::info::{ReplyMap, map_text};

/// The target keeps a library of the same name, if it has one.
pub async fn copy(engine: &mut MultiplexedConnection, target: &mut MultiplexedConnection) -> RedisResult<()> {
    let libraries: Vec<ReplyMap> = cmd("FUNCTION").arg(&["LIST", "WITHCODE"]).query_async(engine).await?;
    for library in libraries {
        match cmd("FUNCTION").arg("LOAD").arg(map_text(&library, "library_code")).exec_async(target).await {
            Err(error) if error.detail().is_some_and(|detail| detail.contains("already exists")) => {}
            result => result?,
        }
    }
    Ok(())
}
