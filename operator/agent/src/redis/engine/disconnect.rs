//! Disconnects application clients from a replica. `larder_protocol::disconnect` says when, and why.

use larder_protocol::disconnect::Disconnect;
use redis::{Pipeline, RedisResult, aio::MultiplexedConnection, cmd};

use super::{acl, info::Info};

/// These are not in the ACL category `write`, but can run commands that are.
const INDIRECT_WRITES: [&str; 4] = ["exec", "eval", "evalsha", "fcall"];

pub async fn apply(engine: &mut MultiplexedConnection, whom: Option<Disconnect>) -> RedisResult<()> {
    match whom {
        Some(Disconnect::AllClients) => all_of_type(engine, "normal").await,
        Some(Disconnect::Writers) => writers(engine).await,
        None => Ok(()),
    }
}

/// `kind` is a client type of `CLIENT KILL`.
pub async fn all_of_type(engine: &mut MultiplexedConnection, kind: &str) -> RedisResult<()> {
    commands(engine, &[kind]).await?.exec_async(engine).await
}

/// The commands that disconnect all clients of these types.
pub async fn commands(engine: &mut MultiplexedConnection, kinds: &[&str]) -> RedisResult<Pipeline> {
    let mut kills = redis::pipe();
    for user in acl::application_users(engine).await? {
        kinds.iter().for_each(|kind| _ = kills.cmd("CLIENT").arg(&["KILL", "TYPE", kind, "USER", &user]).ignore());
    }
    Ok(kills)
}

/// Call this before the engine gets a new primary, which would answer each blocking command with `UNBLOCKED`. Job queues
/// survive a closed connection, but exit on that error.
pub async fn blocked(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    if !Info(cmd("INFO").arg("clients").query_async(engine).await?).any(&["blocked_clients"]) {
        return Ok(());
    }
    let blocking: Vec<String> = cmd("ACL").arg(&["CAT", "blocking"]).query_async(engine).await?;
    matching(engine, |flags, last| {
        flags.contains('b') && !last.starts_with("wait") && blocking.iter().any(|it| it == last)
    })
    .await
}

/// Disconnects the clients whose last command was a write.
async fn writers(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    let writes: Vec<String> = cmd("ACL").arg(&["CAT", "write"]).query_async(engine).await?;
    matching(engine, |_, last| INDIRECT_WRITES.contains(&last) || writes.iter().any(|write| write == last)).await
}

/// `test` gets each client's flags and its last command.
async fn matching(engine: &mut MultiplexedConnection, test: impl Fn(&str, &str) -> bool) -> RedisResult<()> {
    let clients: String = cmd("CLIENT").arg(&["LIST", "TYPE", "normal"]).query_async(engine).await?;
    let mut kills = redis::pipe();
    for client in clients.lines() {
        let field = |name| client.split(' ').find_map(|pair| pair.strip_prefix(name)).unwrap_or_default();
        if test(field("flags="), field("cmd=")) {
            kills.cmd("CLIENT").arg(&["KILL", "ID", field("id=")]).ignore();
        }
    }
    if kills.is_empty() { Ok(()) } else { kills.exec_async(engine).await }
}
