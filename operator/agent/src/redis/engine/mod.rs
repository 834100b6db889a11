//! The engine: its config, its process, and the connection over which it is steered.

mod accounts;
mod config;
mod driver;
mod evict;
mod info;
mod live;
mod metrics;
mod ports;
mod refusal;
mod snapshot;
mod steward;
mod supervisor;
mod trial;
mod upstream;

use std::path::{Path, PathBuf};

pub use accounts::{Accounts, OPERATOR_USER, sha256};
pub use config::NODES_FILE;
pub use driver::News;
pub use info::Info;
use larder_protocol::launch::AGENT_DIR;
pub use live::Live;
pub use metrics::{Figures, set_lag};
pub use ports::tls_settings;
use redis::{AsyncConnectionConfig, RedisResult, aio::MultiplexedConnection, cmd};
pub use refusal::shortened;
pub use snapshot::Snapshot;
pub use steward::Reading;
pub use supervisor::Supervisor;
pub use trial::remove_refused;
pub use upstream::Upstream;

pub fn socket_path() -> PathBuf {
    Path::new(AGENT_DIR).join("engine.sock")
}

/// With the password that is mounted now.
pub async fn connect_anew() -> anyhow::Result<MultiplexedConnection> {
    Ok(connect(&super::secrets::Secrets::read()?.operator_password).await?)
}

/// As the system user, and with no time limit.
pub async fn connect(password: &str) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
    let client = redis::Client::open(format!("unix://{}", socket_path().display()))?;
    let mut engine = client.get_multiplexed_async_connection_with_config(&config).await?;
    cmd("AUTH").arg(OPERATOR_USER).arg(password).exec_async(&mut engine).await?;
    Ok(engine)
}
