//! The target's part in a migration that another pod runs.

use anyhow::{Error, Result};
use larder_protocol::shards::{
    MigrationRequest,
    agent::{plan_import, plan_ownership},
};

use super::libraries;
use crate::{
    error_chain::one_line,
    redis::{
        cluster::commands::{apply, read_view},
        engine::{connection::connect_with_mounted_password, refusal::truncate},
    },
};

/// Returns the error, if the request failed.
pub async fn answer_migration_request(request: MigrationRequest, ready: bool) -> Option<String> {
    execute(request, ready).await.err().map(|error| truncate(&one_line(&error)))
}

async fn execute(request: MigrationRequest, ready: bool) -> Result<()> {
    let engine = &mut connect_with_mounted_password().await?;
    let operations = match request {
        MigrationRequest::LoadLibrary(code) => return Ok(libraries::load(engine, &code).await?),
        MigrationRequest::Import { slots, from } => {
            plan_import(slots, from, &read_view(engine).await?, ready).map_err(Error::msg)?
        }
        MigrationRequest::TakeOwnership(slots) => plan_ownership(slots, &read_view(engine).await?),
    };
    // One by one, so that none runs after an error.
    for operation in operations {
        apply(engine, &[operation]).await?;
    }
    Ok(())
}
