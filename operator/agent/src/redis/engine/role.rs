//! How an engine is given the mode that the failover protocol asks for. That differs in cluster mode.

use std::sync::Arc;

use larder_protocol::failover::{EngineMode, PAUSE_TIME};
use redis::{Cmd, RedisResult, aio::MultiplexedConnection, cmd};

use super::{
    acl::SystemUsers,
    info::Info,
    live_config::LiveConfig,
    supervisor::{DesiredState, DriverContext},
};

/// One value serves one engine process. After an error, a method is called again.
pub trait EngineRole: Send + 'static {
    /// Whether the other pods can reach the engine. Until then, it stays detached.
    fn is_reachable(&self) -> bool;

    /// Whether the engine may be taking writes, or may have clients that think so.
    fn may_have_writers(&self) -> bool;

    /// Whether gossip has undone the engine's promotion.
    fn is_demoted(&self) -> bool;

    /// Whether only a new engine process could follow the primary.
    fn needs_restart(&self) -> bool;

    /// Whether clients are waiting for something that only a sample shows.
    fn polls_fast(&self) -> bool;

    /// Called after the system users have been defined anew.
    fn set_logins(
        &mut self,
        engine: &mut MultiplexedConnection,
        users: &SystemUsers,
    ) -> impl Future<Output = RedisResult<()>> + Send;

    fn close_external_port(&mut self);

    /// Returns the error if the TLS settings are refused.
    fn set_ports(
        &mut self,
        engine: &mut MultiplexedConnection,
        config: &Arc<LiveConfig>,
    ) -> impl Future<Output = RedisResult<Option<String>>> + Send;

    fn enter(
        &mut self,
        engine: &mut MultiplexedConnection,
        mode: EngineMode,
        desired: &DesiredState,
    ) -> impl Future<Output = RedisResult<()>> + Send;

    /// Called before each sample. `is_current` is false if another mode has been requested since.
    fn maintain(
        &mut self,
        engine: &mut MultiplexedConnection,
        mode: EngineMode,
        desired: &DesiredState,
        is_current: bool,
    ) -> impl Future<Output = RedisResult<()>> + Send;

    /// Called with each sample, before that is sent.
    fn observe(&mut self, info: &Info, context: &DriverContext);

    /// Called after each sample.
    fn close_clients(
        &mut self,
        engine: &mut MultiplexedConnection,
        info: &Info,
    ) -> impl Future<Output = RedisResult<()>> + Send;
}

pub fn pause() -> Cmd {
    cmd("CLIENT").arg("PAUSE").arg(PAUSE_TIME.as_millis() as u64).arg("WRITE").take()
}

pub fn unpause() -> Cmd {
    cmd("CLIENT").arg("UNPAUSE").take()
}
