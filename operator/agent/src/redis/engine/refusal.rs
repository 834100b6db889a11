//! The engine's error messages, truncated to fit into a status.

use redis::{Cmd, RedisResult, aio::MultiplexedConnection};

const MAX_CHARACTERS: usize = 300;

/// Runs a command, and returns the engine's message if it is invalid. `BUSY` and `LOADING` are returned as errors.
pub async fn refusal(command: &Cmd, engine: &mut MultiplexedConnection) -> RedisResult<Option<String>> {
    match command.exec_async(engine).await {
        Err(error) if error.code() == Some("ERR") => Ok(Some(truncate(error.detail().unwrap_or_default()))),
        other => other.map(|()| None),
    }
}

pub fn truncate(error: &str) -> String {
    error.chars().take(MAX_CHARACTERS).collect()
}
