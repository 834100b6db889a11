//! Disconnects application clients from a replica. `larder_protocol::disconnect` says when, and why.

use larder_protocol::disconnect::Disconnect;
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use super::acl;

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
    let mut kills = redis::pipe();
    for user in acl::application_users(engine).await? {
        kills.cmd("CLIENT").arg(&["KILL", "TYPE", kind, "USER", &user]).ignore();
    }
    kills.exec_async(engine).await
}

/// Disconnects the clients whose last command was a write.
async fn writers(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    let writes: Vec<String> = cmd("ACL").arg(&["CAT", "write"]).query_async(engine).await?;
    let clients: String = cmd("CLIENT").arg(&["LIST", "TYPE", "normal"]).query_async(engine).await?;
    let mut kills = redis::pipe();
    for client in clients.lines() {
        let field = |name| client.split(' ').find_map(|pair| pair.strip_prefix(name));
        if let Some((id, last)) = field("id=").zip(field("cmd="))
            && (INDIRECT_WRITES.contains(&last) || writes.iter().any(|write| write == last))
        {
            kills.cmd("CLIENT").arg(&["KILL", "ID", id]).ignore();
        }
    }
    if kills.is_empty() { Ok(()) } else { kills.exec_async(engine).await }
}
