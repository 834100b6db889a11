//! Keeps applications from using up the connections that replicas, the agent and backups need.
//!
//! The engine's `maxclients` is higher than the user's by a reserve. The gate refuses applications beyond the user's limit.
//! Without a gate, the agent disconnects them.

use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use super::{acl::application_users, info::Info};

pub const SETTING: &str = "maxclients";
/// The engines' own default.
pub const DEFAULT: &str = "10000";
const RESERVE: u64 = 256;
/// More than the agent ever has open.
const OWN_CONNECTIONS: u64 = 16;

/// A value that is no number is left for the engine to refuse.
pub fn with_reserve(value: &str) -> String {
    value.parse::<u32>().map_or(value.into(), |clients| (u64::from(clients) + RESERVE).to_string())
}

/// How many connections applications may have. The engine lowers its own limit if it cannot open enough files.
pub fn for_applications(info: &Info) -> u64 {
    info.number(SETTING).saturating_sub(RESERVE + info.number("cluster_connections")).max(1)
}

/// Disconnects the newest clients beyond the limit.
pub async fn enforce(engine: &mut MultiplexedConnection, info: &Info) -> RedisResult<()> {
    let limit = for_applications(info);
    if info.number("connected_clients") <= limit + OWN_CONNECTIONS {
        return Ok(());
    }
    let (users, clients) =
        (application_users(engine).await?, cmd("CLIENT").arg("LIST").query_async::<String>(engine).await?);
    let id = |client: &str| {
        let field = |name| client.split(' ').find_map(|pair| pair.strip_prefix(name));
        // The primary's link belongs to no user, and has the flag M.
        let is_application = users.iter().any(|user| field("user=") == Some(user)) && !field("flags=")?.contains('M');
        field("id=")?.parse::<u64>().ok().filter(|_| is_application)
    };
    let (mut ids, mut kills) = (Vec::from_iter(clients.lines().filter_map(id)), redis::pipe());
    ids.sort_unstable();
    ids.iter().skip(limit as usize).for_each(|id| _ = kills.cmd("CLIENT").arg(&["KILL", "ID"]).arg(id));
    if kills.is_empty() { Ok(()) } else { kills.exec_async(engine).await }
}
