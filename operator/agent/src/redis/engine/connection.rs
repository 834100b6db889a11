//! Connections to the local engine, over its Unix socket.

use std::path::{Path, PathBuf};

use larder_protocol::launch::AGENT_DIR;
use redis::{AsyncConnectionConfig, RedisResult, aio::MultiplexedConnection, cmd};

use super::acl::OPERATOR_USER;
use crate::redis::settings::secret::MountedSecret;

pub fn socket_path() -> PathBuf {
    Path::new(AGENT_DIR).join("engine.sock")
}

pub fn without_timeouts() -> AsyncConnectionConfig {
    AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None)
}

/// Logs in as the system user. Commands have no timeout.
pub async fn connect(password: &str) -> RedisResult<MultiplexedConnection> {
    let client = redis::Client::open(format!("unix://{}", socket_path().display()))?;
    let mut engine = client.get_multiplexed_async_connection_with_config(&without_timeouts()).await?;
    cmd("AUTH").arg(OPERATOR_USER).arg(password).exec_async(&mut engine).await?;
    Ok(engine)
}

pub async fn connect_with_mounted_password() -> anyhow::Result<MultiplexedConnection> {
    Ok(connect(&MountedSecret::read()?.operator_password).await?)
}

/// A connection that the engine does not close when it evicts clients to free memory.
pub async fn connect_as_driver(password: &str) -> RedisResult<MultiplexedConnection> {
    let mut engine = connect(password).await?;
    cmd("CLIENT").arg(&["NO-EVICT", "on"]).exec_async(&mut engine).await?;
    Ok(engine)
}
