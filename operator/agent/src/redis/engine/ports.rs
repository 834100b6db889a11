//! Opens and closes the engine's plaintext and TLS ports, and gives it its certificate.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use larder_protocol::{
    launch::{REDIS_PORT, REDIS_TLS_PORT, SECRET_DIR, secret},
    wire::TlsSettings,
};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use super::{acl::sha256, refusal::refusal};

/// In memory. Each certificate gets its own folder, since an engine that refuses a new one rereads the old files.
const TLS_FOLDER: &str = "/dev/shm/larder-tls";

/// The port for clients from outside the Kubernetes cluster. It takes TLS whenever the cache has a certificate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ExternalPort {
    pub plaintext: bool,
}

/// Serves the client ports in the engine's place.
pub trait ClientPorts: Send + Sync {
    /// Why it cannot use these settings.
    fn refusal(&self, tls: &TlsSettings) -> Option<String>;

    fn set(&mut self, plain: bool, tls: Option<&TlsSettings>) -> io::Result<()>;
}

/// The ports on which one engine process can be reached.
#[derive(Default)]
pub struct EnginePorts {
    /// If set, the engine itself listens on no port.
    pub gate: Option<Box<dyn ClientPorts>>,
    plain: bool,
    tls: Option<TlsSettings>,
}

impl EnginePorts {
    /// The settings that were last accepted.
    pub fn tls(&self) -> Option<&TlsSettings> {
        self.tls.as_ref()
    }

    pub fn any_is_open(&self) -> bool {
        self.plain || self.tls.is_some()
    }

    /// The port on which a replica connects to its primary.
    pub fn replication_port(&self) -> u16 {
        if self.tls.as_ref().is_some_and(|tls| tls.replication) { REDIS_TLS_PORT } else { REDIS_PORT }
    }

    /// Returns the error if the engine refuses these TLS settings. No port is closed then, and plaintext is not opened
    /// as a fallback.
    pub async fn set(
        &mut self,
        engine: &mut MultiplexedConnection,
        tls: Option<&TlsSettings>,
    ) -> RedisResult<Option<String>> {
        let plain = tls.is_none_or(|tls| tls.plaintext);
        let refused = if self.tls.as_ref() == tls { None } else { self.set_tls(engine, tls).await? };
        let plain = plain || (self.plain && refused.is_some());
        if let Some(gate) = &mut self.gate {
            gate.set(plain, self.tls.as_ref())?;
            // Clients that discover the replicas read this port from the primary's `INFO`.
            cmd("CONFIG")
                .arg(&["SET", "replica-announce-port"])
                .arg(self.replication_port())
                .exec_async(engine)
                .await?;
        } else if plain {
            cmd("CONFIG").arg(&["SET", "port"]).arg(REDIS_PORT).exec_async(engine).await?;
        } else if self.plain {
            close_plain(engine).await?;
        }
        self.plain = plain;
        Ok(refused)
    }

    async fn set_tls(
        &mut self,
        engine: &mut MultiplexedConnection,
        tls: Option<&TlsSettings>,
    ) -> RedisResult<Option<String>> {
        let refused = match (tls, &self.gate) {
            (Some(tls), Some(gate)) if let Some(cause) = gate.refusal(tls) => Some(cause),
            (Some(tls), gate) => set_tls(engine, tls, if gate.is_some() { 0 } else { REDIS_TLS_PORT }).await?,
            (None, _) => refusal(cmd("CONFIG").arg(&["SET", "tls-port", "0", "tls-replication", "no"]), engine).await?,
        };
        if refused.is_none() {
            self.tls = tls.cloned();
        }
        Ok(refused)
    }
}

/// Writes the certificate files. Returns their folder, and the engine settings that refer to them.
pub fn tls_settings(tls: &TlsSettings) -> io::Result<(PathBuf, Vec<(&'static str, String)>)> {
    let folder = write_files(tls)?;
    let files = [
        ("tls-cert-file", folder.join(secret::SERVER_CERTIFICATE)),
        ("tls-key-file", folder.join(secret::SERVER_KEY)),
        ("tls-ca-cert-file", folder.join(secret::AUTHORITIES)),
        // As a client, the engine uses the internal certificate, since a user's may be valid only for servers.
        ("tls-client-cert-file", Path::new(SECRET_DIR).join(secret::CERTIFICATE)),
        ("tls-client-key-file", Path::new(SECRET_DIR).join(secret::KEY)),
    ];
    let switches = [("tls-auth-clients", tls.require_client_certificate), ("tls-replication", tls.replication)];
    let switches = switches.map(|(name, on)| (name, if on { "yes" } else { "no" }.into()));
    Ok((folder, files.map(|(name, path)| (name, path.to_string_lossy().into())).into_iter().chain(switches).collect()))
}

/// With port 0, the engine uses TLS only for its outgoing connections.
async fn set_tls(engine: &mut MultiplexedConnection, tls: &TlsSettings, port: u16) -> RedisResult<Option<String>> {
    let (folder, settings) = match tls_settings(tls) {
        Ok(written) => written,
        Err(error) => return Ok(Some(format!("cannot write to {TLS_FOLDER}: {error}"))),
    };
    let refused = refusal(cmd("CONFIG").arg(&["SET", "tls-port"]).arg(port).arg(settings), engine).await?;
    let others = fs::read_dir(TLS_FOLDER).into_iter().flatten().flatten().map(|entry| entry.path());
    others.filter(|other| refused.is_none() && *other != folder).for_each(|other| drop(fs::remove_dir_all(other)));
    Ok(refused)
}

pub fn write_files(TlsSettings { certificate, key, authorities, .. }: &TlsSettings) -> io::Result<PathBuf> {
    let folder = Path::new(TLS_FOLDER).join(sha256(format!("{certificate}{authorities}").as_bytes()));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let files =
        [(secret::SERVER_CERTIFICATE, certificate), (secret::SERVER_KEY, key), (secret::AUTHORITIES, authorities)];
    // Do not rewrite unchanged files, since an engine may be reading them.
    let mut new =
        files.into_iter().filter(|(name, text)| !fs::read(folder.join(name)).is_ok_and(|it| it == text.as_bytes()));
    new.try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    Ok(folder)
}

/// Also closes the port's existing connections, which the engine would keep.
pub async fn close_plain(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    cmd("CONFIG").arg(&["SET", "port", "0"]).exec_async(engine).await?;
    let (clients, port): (String, _) = (cmd("CLIENT").arg("LIST").query_async(engine).await?, format!(":{REDIS_PORT}"));
    let addresses = clients.split(' ').filter_map(|field| field.strip_prefix("laddr="));
    for address in addresses.filter(|address| address.ends_with(&port)).collect::<BTreeSet<_>>() {
        cmd("CLIENT").arg(&["KILL", "LADDR", address]).exec_async(engine).await?;
    }
    Ok(())
}
