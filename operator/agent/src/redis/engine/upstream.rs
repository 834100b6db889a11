//! Whom the engine of the Lease's holder obeys.

use std::{net::SocketAddr, sync::Arc};

use larder_protocol::transfer::Source;
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use super::{Accounts, refusal::refusal};

#[derive(Clone, PartialEq, Eq)]
pub enum Upstream {
    /// It takes writes.
    Nobody,
    /// It takes none, and waits to be told of its source.
    Awaited,
    Source {
        epoch: u64,
        address: SocketAddr,
        source: Arc<Source>,
    },
}

impl Upstream {
    pub fn in_epoch(&self, epoch: u64) -> Self {
        match self {
            Self::Source { epoch: meant_for, .. } if *meant_for != epoch => Self::Awaited,
            other => other.clone(),
        }
    }
}

/// How the engine logs in to the source, by way of the tunnel.
pub async fn dial_as_guest(engine: &mut MultiplexedConnection, source: &Source) -> RedisResult<()> {
    let mut set = cmd("CONFIG");
    set.arg(&["SET", "masteruser", source.username.as_deref().unwrap_or_default(), "masterauth"]).arg(&source.password);
    // The source's Sentinels will find this replica, and must never choose it.
    set.arg(&["replica-priority", "0"]).exec_async(engine).await?;
    set_tls(engine, false).await
}

/// How it logs in to another pod.
pub async fn dial_as_member(engine: &mut MultiplexedConnection, accounts: &Accounts, tls: bool) -> RedisResult<()> {
    accounts.dial_as_replica(engine).await?;
    set_tls(engine, tls).await
}

async fn set_tls(engine: &mut MultiplexedConnection, on: bool) -> RedisResult<()> {
    // An engine that was built without TLS knows no such setting.
    refusal(cmd("CONFIG").arg(&["SET", "tls-replication", if on { "yes" } else { "no" }]), engine).await.map(drop)
}
