//! The external server, if any, that the holder of the Lease replicates from: in a migration, or in a standby.

use std::{net::SocketAddr, sync::Arc};

use larder_protocol::source::Source;
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use super::refusal::refusal;

#[derive(Clone, PartialEq, Eq)]
pub enum Upstream {
    /// The primary takes writes.
    None,
    /// The primary takes no writes, and waits for the operator to name the source.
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

/// Sets the credentials for replicating from the source.
pub async fn use_source_login(engine: &mut MultiplexedConnection, source: &Source) -> RedisResult<()> {
    let mut set = cmd("CONFIG");
    set.arg(&["SET", "masteruser", source.username.as_deref().unwrap_or_default(), "masterauth"]).arg(&source.password);
    // The source's Sentinels will discover this replica, and must never promote it.
    set.arg(&["replica-priority", "0"]).exec_async(engine).await
}

pub async fn set_tls(engine: &mut MultiplexedConnection, on: bool) -> RedisResult<()> {
    // An engine that was built without TLS knows no such setting.
    refusal(cmd("CONFIG").arg(&["SET", "tls-replication", if on { "yes" } else { "no" }]), engine).await.map(drop)
}
