//! The target's part in a migration that another pod runs.

use anyhow::{Error, Result};
use larder_protocol::shards::{
    Ask,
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
pub async fn answer_migration_request(request: Ask, ready: bool) -> Option<String> {
    execute(request, ready).await.err().map(|error| truncate(&one_line(&error)))
}

async fn execute(request: Ask, ready: bool) -> Result<()> {
    let engine = &mut connect_with_mounted_password().await?;
    let operations = match request {
        Ask::Library(code) => return Ok(libraries::load(engine, &code).await?),
        Ask::Import { slots, from } => {
            plan_import(slots, from, &read_view(engine).await?, ready).map_err(Error::msg)?
        }
        Ask::Own(slots) => plan_ownership(slots, &read_view(engine).await?),
    };
    // One by one, so that none runs after an error.
    for operation in operations {
        apply(engine, &[operation]).await?;
    }
    Ok(())
}
