//! Keeps the placeholder while the engine needs it: to replicate through the [`ClusterTunnel`], or as the source of open slots.

use std::net::IpAddr;

use larder_protocol::{
    launch::{PEER_PORT, REDIS_TLS_PORT},
    shards::{
        ClusterView, Slots,
        agent::{ClusterOp, leave_primary, trim_placeholder},
    },
};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use super::{
    commands::{apply, meet_placeholder_at, read_view},
    tunnel::{Certificate, ClusterTunnel, Destination},
};
use crate::redis::engine::{live_config::LiveConfig, supervisor::DesiredState, upstream::Upstream};

const ON_ERROR: &str = "propagation-error-behavior";
/// The engine drops the placeholder after one node timeout. This is ten years.
const NEVER_MS: u64 = 315_000_000_000;

/// The settings that depend on what the engine needs its placeholder for.
pub fn settings(has_tunnel: bool, is_importing: bool, config: &LiveConfig) -> [(&'static str, String); 2] {
    // A server that is not in cluster mode can send `SELECT`. If the engine ignored its error, it would apply the following
    // writes to database 0.
    let on_error =
        if has_tunnel && config.has_foreign_source { "panic" } else { config.setting(ON_ERROR).unwrap_or("ignore") };
    let timeout = if has_tunnel || is_importing { NEVER_MS } else { config.node_timeout_ms };
    [("cluster-node-timeout", timeout.to_string()), (ON_ERROR, on_error.into())]
}

/// One value serves one engine process.
pub struct Placeholder {
    tunnel: ClusterTunnel,
    /// The engine knows a placeholder, and that has the tunnel's port.
    is_at_tunnel: bool,
    /// The engine has the current [`settings`].
    is_configured: bool,
    /// Slots are open, and the placeholder is their source.
    is_importing: bool,
}

impl Placeholder {
    pub fn new(tunnel: ClusterTunnel, is_at_tunnel: bool) -> Self {
        Self { tunnel, is_at_tunnel, is_configured: false, is_importing: false }
    }

    pub fn config_changed(&mut self) {
        self.is_configured = false;
    }

    /// Whether the engine replicates from wherever the tunnel leads.
    pub fn is_in_use(&self, view: &ClusterView) -> bool {
        self.is_at_tunnel && view.follows_placeholder()
    }

    /// Makes a replica that has joined the cluster replicate through the tunnel again, and returns the view then.
    pub async fn return_to_tunnel(
        &mut self,
        engine: &mut MultiplexedConnection,
        mut view: ClusterView,
        config: &LiveConfig,
    ) -> RedisResult<ClusterView> {
        if view.me.follows.is_none() || view.follows_placeholder() {
            return Ok(view);
        }
        if !self.is_at_tunnel || view.placeholder.is_none() {
            apply(engine, &Vec::from_iter(view.placeholder.map(|other| ClusterOp::Forget(other.id)))).await?;
            cmd("CONFIG").arg("SET").arg(&settings(true, false, config)).exec_async(engine).await?;
            meet_placeholder_at(engine, self.tunnel.port()).await?;
            (self.is_at_tunnel, self.is_configured, view) = (true, false, read_view(engine).await?);
        }
        apply(engine, &[leave_primary(&view)]).await?;
        read_view(engine).await
    }

    pub fn close(&self) {
        self.point_at(None);
    }

    pub fn lead_to_source(&self, upstream: &Upstream) {
        self.point_at(match upstream {
            Upstream::Source { address, .. } => Some(Destination { address: *address, certificate: Certificate::None }),
            Upstream::None | Upstream::Pending => None,
        });
    }

    pub fn lead_to_holder(&self, address: IpAddr, desired: &DesiredState) {
        let LiveConfig { tls, engine_port, .. } = &*desired.config;
        let (port, certificate) = match tls.as_ref().filter(|_| *engine_port == REDIS_TLS_PORT) {
            _ if !desired.standalone_holder => (PEER_PORT, Certificate::Internal),
            Some(tls) => (*engine_port, Certificate::Public(tls.certificate.clone())),
            None => (*engine_port, Certificate::None),
        };
        self.point_at(Some(Destination { address: (address, port).into(), certificate }));
    }

    fn point_at(&self, destination: Option<Destination>) {
        self.tunnel.point_at(destination.filter(|_| self.is_at_tunnel));
    }

    /// Call this with each new view. `slots` are the shard's.
    pub async fn maintain(
        &mut self,
        engine: &mut MultiplexedConnection,
        view: &ClusterView,
        slots: &Slots,
        config: &LiveConfig,
    ) -> RedisResult<()> {
        if self.is_at_tunnel && view.placeholder.is_none() {
            self.close();
            (self.is_at_tunnel, self.is_configured) = (false, false);
        }
        let is_importing = view.placeholder.is_some() && !view.open_slots.is_empty();
        if !self.is_configured || is_importing != self.is_importing {
            let settings = settings(self.is_at_tunnel, is_importing, config);
            cmd("CONFIG").arg("SET").arg(&settings).exec_async(engine).await?;
            (self.is_configured, self.is_importing) = (true, is_importing);
        }
        apply(engine, trim_placeholder(view, slots).filter(|_| self.is_in_use(view)).as_slice()).await
    }
}
