//! Moves slots to another shard. `larder_protocol::shards::agent` gives the order of the steps.
//!
//! | Module | Job |
//! |---|---|
//! | `export`, `import` | Carry out the steps of the source and of the target |
//! | `atomic`, `key_by_key` | The two ways of copying the keys |
//! | `libraries` | Copies the function libraries |
//! | `purge` | Deletes the keys of slots that the shard does not own |
//! | `context` | What a task needs from the agent, and its connections |

mod atomic;
mod context;
mod export;
mod import;
mod key_by_key;
mod libraries;
mod purge;

use anyhow::Result;
use larder_protocol::shards::agent::Task;

pub use atomic::choose_method;
pub use context::TaskContext;

use crate::{random::random_id, redis::event::ImportRequest};

/// `import` is the source's request, for [`Task::Import`].
pub async fn run(context: TaskContext, task: Task, import: Option<ImportRequest>) -> Result<()> {
    let password = import.as_ref().map_or_else(random_id, |request| Ok(request.password.clone()))?;
    let engine = context.create_user(&password).await?;
    let result = match (task, import) {
        (_, Some(request)) => import::run(&context, engine, request).await,
        (Task::Export(migration), _) => export::run(&context, engine, migration, password).await,
        _ => context.unless_stopped(purge::foreign_slots(&context, engine)).await,
    };
    result.and(context.delete_user().await)
}
