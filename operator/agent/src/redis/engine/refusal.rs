//! What the engine says when it refuses, cut to fit a status.

use redis::{Cmd, RedisResult, aio::MultiplexedConnection};

const MAX_CHARACTERS: usize = 300;

/// The engine's words, if it refuses the command itself. That it is busy or loading is an error, and passes.
pub async fn refusal(command: &Cmd, engine: &mut MultiplexedConnection) -> RedisResult<Option<String>> {
    match command.exec_async(engine).await {
        Err(error) if error.code() == Some("ERR") => Ok(Some(truncate(error.detail().unwrap_or_default()))),
        other => other.map(|()| None),
    }
}

pub fn truncate(error: &str) -> String {
    error.chars().take(MAX_CHARACTERS).collect()
}
