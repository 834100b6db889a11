//! Copies the function libraries (`FUNCTION LOAD`) from a migration's source to its target.

use anyhow::Result;
use larder_protocol::{shards::MigrationRequest, wire::MAX_FRAME};
use larder_telemetry::event;
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use crate::redis::{
    cluster::peer_client::PeerClient,
    engine::info::{ReplyMap, map_text},
};

pub async fn copy(engine: &mut MultiplexedConnection, target: &mut PeerClient) -> Result<()> {
    let libraries: Vec<ReplyMap> = cmd("FUNCTION").arg(&["LIST", "WITHCODE"]).query_async(engine).await?;
    for library in libraries {
        let (name, code) = (map_text(&library, "library_name"), map_text(&library, "library_code"));
        if code.len() < MAX_FRAME / 2 {
            target.request(MigrationRequest::LoadLibrary(code)).await?;
        } else {
            tracing::warn!(event = event::RESHARDING, "the function library {name} is too large to copy");
        }
    }
    Ok(())
}

/// Keeps a library of the same name, if there is one.
pub async fn load(engine: &mut MultiplexedConnection, code: &str) -> RedisResult<()> {
    match cmd("FUNCTION").arg("LOAD").arg(code).exec_async(engine).await {
        Err(error) if error.detail().is_some_and(|detail| detail.contains("already exists")) => Ok(()),
        result => result,
    }
}
