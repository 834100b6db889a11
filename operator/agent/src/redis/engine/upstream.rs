//! Whom the engine of the Lease's holder obeys.

use std::{net::SocketAddr, sync::Arc};

use larder_protocol::transfer::Source;
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use super::{acl::SystemUsers, refusal::refusal};

#[derive(Clone, PartialEq, Eq)]
pub enum Upstream {
    /// It takes writes.
    None,
    /// It takes none, and waits to be told of its source.
    Pending,
    Source {
        epoch: u64,
        address: SocketAddr,
        source: Arc<Source>,
    },
}

impl Upstream {
    pub fn in_epoch(&self, epoch: u64) -> Self {
        match self {
            Self::Source { epoch: meant_for, .. } if *meant_for != epoch => Self::Pending,
            other => other.clone(),
        }
    }
}

/// How the engine logs in to the source, by way of the tunnel.
pub async fn use_source_login(engine: &mut MultiplexedConnection, source: &Source) -> RedisResult<()> {
    let mut set = cmd("CONFIG");
    set.arg(&["SET", "masteruser", source.username.as_deref().unwrap_or_default(), "masterauth"]).arg(&source.password);
    // The source's Sentinels will find this replica, and must never choose it.
    set.arg(&["replica-priority", "0"]).exec_async(engine).await?;
    set_tls(engine, false).await
}

/// How it logs in to another pod.
pub async fn use_cluster_login(engine: &mut MultiplexedConnection, users: &SystemUsers, tls: bool) -> RedisResult<()> {
    users.use_replica_login(engine).await?;
    set_tls(engine, tls).await
}

async fn set_tls(engine: &mut MultiplexedConnection, on: bool) -> RedisResult<()> {
    // An engine that was built without TLS knows no such setting.
    refusal(cmd("CONFIG").arg(&["SET", "tls-replication", if on { "yes" } else { "no" }]), engine).await.map(drop)
}
