//! The ports of a shard's pod.
//!
//! An engine has one certificate and one list of CAs, for clients, replication and the bus alike. So it gets only the
//! cache's internal certificate, and the gate serves the user's, under `Async` too.

use std::{io, path::Path};

use larder_protocol::{
    launch::{PEER_PORT, REDIS_PORT, REDIS_TLS_PORT, SECRET_DIR, secret},
    wire::TlsSettings,
};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use super::commands::{announce, meet_again, read_view};
use crate::redis::{
    engine::{
        live_config::LiveConfig,
        ports::{ClientPorts, ExternalPort, close_plain, write_files},
    },
    gate::{ExternalListener, GatePorts},
};

type EngineSettings = Vec<(&'static str, String)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Serving {
    Nobody,
    /// Clients of a standby, whose replies the gate changes.
    Readers,
    Everyone,
}

/// Clients of the Unix socket are told the plaintext port, whether or not they came through TLS.
pub fn announced_port(config: &LiveConfig) -> u16 {
    if config.tls.as_ref().is_some_and(|tls| !tls.plaintext) { REDIS_TLS_PORT } else { REDIS_PORT }
}

pub fn bus_settings(config: &LiveConfig) -> io::Result<EngineSettings> {
    let internal = |file| Path::new(SECRET_DIR).join(file).to_string_lossy().into_owned();
    // The engines of version 1 present the user's certificate.
    let authorities = match config.tls.as_ref().filter(|_| !config.closed_bus) {
        Some(tls) => write_files(tls)?.join(secret::AUTHORITIES).to_string_lossy().into_owned(),
        None => internal(secret::CERTIFICATE),
    };
    let has_tls = config.closed_bus || config.tls.is_some();
    let switch = || if has_tls { "yes" } else { "no" }.to_owned();
    Ok(vec![
        ("tls-cert-file", internal(secret::CERTIFICATE)),
        ("tls-key-file", internal(secret::KEY)),
        ("tls-ca-cert-file", authorities),
        ("tls-auth-clients", "yes".into()),
        ("tls-cluster", switch()),
        ("tls-replication", switch()),
        ("tls-port", if config.closed_bus { PEER_PORT } else { 0 }.to_string()),
        ("cluster-announce-tls-port", if has_tls { config.peer_port } else { 0 }.to_string()),
        ("cluster-announce-port", announced_port(config).to_string()),
        ("replica-announce-port", config.peer_port.to_string()),
    ])
}

pub struct ClusterPorts {
    gate: GatePorts,
    external: ExternalListener,
    external_port: Option<ExternalPort>,
    /// Plaintext clients go through the gate too.
    gated: bool,
    /// What the engine was last given, and whether that closed the bus.
    bus: Option<(EngineSettings, bool)>,
    /// The last settings that the gate could use. `None` if it has refused the first.
    usable: Option<Option<TlsSettings>>,
    serving: Serving,
    engine_listens: bool,
}

impl ClusterPorts {
    pub fn new(gate: GatePorts, gated: bool) -> Self {
        let external = gate.external_listener();
        Self {
            gate,
            external,
            external_port: None,
            gated,
            bus: None,
            usable: None,
            serving: Serving::Nobody,
            engine_listens: false,
        }
    }

    pub fn is_configured(&self) -> bool {
        self.usable.is_some()
    }

    pub fn serving(&self) -> Serving {
        self.serving
    }

    pub fn close_external(&mut self) {
        self.external_port = None;
        self.external.close();
    }

    /// Returns the error if the TLS settings are refused. The earlier ones then stay.
    pub async fn configure(
        &mut self,
        engine: &mut MultiplexedConnection,
        config: &LiveConfig,
    ) -> RedisResult<Option<String>> {
        let refused = config.tls.as_ref().and_then(|tls| self.gate.refusal(tls));
        if refused.is_none() {
            self.usable = Some(config.tls.clone());
        }
        self.external_port = config.external;
        self.listen(engine, self.serving).await?;
        if refused.is_some() {
            return Ok(refused);
        }
        let wanted = (bus_settings(config)?, config.closed_bus);
        if self.bus.as_ref() != Some(&wanted) {
            cmd("CONFIG").arg("SET").arg(&wanted.0).exec_async(engine).await?;
            if let Some((_, was_closed)) = &self.bus {
                let view = read_view(engine).await?;
                // While the bus is being closed, the old links are the only way to a pod that has yet to follow.
                if wanted.1 == *was_closed { announce(engine, &view).await? } else { meet_again(engine, &view).await? }
            }
            self.bus = Some(wanted);
        }
        Ok(None)
    }

    /// Makes the engine read the internal certificate again.
    pub async fn reload_certificate(&self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        let Some((settings, _)) = &self.bus else { return Ok(()) };
        cmd("CONFIG").arg("SET").arg(settings).exec_async(engine).await
    }

    /// A change closes all connections.
    pub async fn serve(&mut self, engine: &mut MultiplexedConnection, serving: Serving) -> RedisResult<()> {
        if serving == self.serving {
            return Ok(());
        }
        self.listen(engine, Serving::Nobody).await?;
        self.gate.gate().set_serves_standby(serving == Serving::Readers);
        self.listen(engine, serving).await
    }

    async fn listen(&mut self, engine: &mut MultiplexedConnection, serving: Serving) -> RedisResult<()> {
        let (tls, open) = (self.usable.as_ref().and_then(Option::as_ref), serving != Serving::Nobody);
        let is_direct = serving == Serving::Everyone && !self.gated && tls.is_none();
        if self.engine_listens && !is_direct {
            close_plain(engine).await?;
            self.engine_listens = false;
        }
        let through_gate = open && !is_direct;
        self.gate.set(through_gate && tls.is_none_or(|tls| tls.plaintext), tls.filter(|_| through_gate))?;
        self.external.set(self.external_port.filter(|_| open), tls)?;
        if is_direct && !self.engine_listens {
            cmd("CONFIG").arg(&["SET", "port"]).arg(REDIS_PORT).exec_async(engine).await?;
            self.engine_listens = true;
        }
        self.serving = serving;
        Ok(())
    }
}
