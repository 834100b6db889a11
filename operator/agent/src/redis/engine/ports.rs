//! The engine's two ports, and its certificate.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use larder_protocol::{
    launch::{REDIS_PORT, REDIS_TLS_PORT, SECRET_DIR, secret},
    wire::Tls,
};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use super::{live::refusal, sha256};

/// In memory. Each certificate has a folder in it, since an engine that refuses one reads the last again.
const FILES: &str = "/dev/shm/larder-tls";

/// As they are in one run of the engine.
#[derive(Default)]
pub struct Ports {
    plain: bool,
    tls: Option<Tls>,
}

impl Ports {
    pub fn any_is_open(&self) -> bool {
        self.plain || self.tls.is_some()
    }

    /// The one that a primary is dialled at.
    pub fn of_primary(&self) -> u16 {
        if self.tls.as_ref().is_some_and(|tls| tls.replication) { REDIS_TLS_PORT } else { REDIS_PORT }
    }

    /// Gives the cause if the engine cannot have this TLS. Nothing is closed then, and no plaintext takes its place.
    pub async fn set(&mut self, engine: &mut MultiplexedConnection, tls: Option<&Tls>) -> RedisResult<Option<String>> {
        let plain = tls.is_none_or(|tls| tls.plaintext);
        if plain {
            cmd("CONFIG").arg(&["SET", "port"]).arg(REDIS_PORT).exec_async(engine).await?;
            self.plain = true;
        }
        if self.tls.as_ref() != tls {
            if let Some(cause) = set_tls(engine, tls).await? {
                return Ok(Some(cause));
            }
            self.tls = tls.cloned();
        }
        if self.plain && !plain {
            close_plain(engine).await?;
            self.plain = false;
        }
        Ok(None)
    }
}

async fn set_tls(engine: &mut MultiplexedConnection, tls: Option<&Tls>) -> RedisResult<Option<String>> {
    let mut set = cmd("CONFIG");
    let Some(tls) = tls else {
        return refusal(set.arg(&["SET", "tls-port", "0", "tls-replication", "no"]), engine).await;
    };
    let folder = match write_files(tls) {
        Ok(folder) => folder,
        Err(error) => return Ok(Some(format!("cannot write to {FILES}: {error}"))),
    };
    set.arg("SET").arg("tls-port").arg(REDIS_TLS_PORT);
    for (name, path) in [
        ("tls-cert-file", folder.join(secret::SERVER_CERTIFICATE)),
        ("tls-key-file", folder.join(secret::SERVER_KEY)),
        ("tls-ca-cert-file", folder.join(secret::AUTHORITIES)),
        // A user's certificate may be for servers only.
        ("tls-client-cert-file", Path::new(SECRET_DIR).join(secret::CERTIFICATE)),
        ("tls-client-key-file", Path::new(SECRET_DIR).join(secret::KEY)),
    ] {
        set.arg(name).arg(&*path.to_string_lossy());
    }
    for (name, on) in [("tls-auth-clients", tls.require_client_certificate), ("tls-replication", tls.replication)] {
        set.arg(name).arg(if on { "yes" } else { "no" });
    }
    let refused = refusal(&set, engine).await?;
    let others = fs::read_dir(FILES).into_iter().flatten().flatten().map(|entry| entry.path());
    others.filter(|other| refused.is_none() && *other != folder).for_each(|other| drop(fs::remove_dir_all(other)));
    Ok(refused)
}

fn write_files(Tls { certificate, key, authorities, .. }: &Tls) -> io::Result<PathBuf> {
    let folder = Path::new(FILES).join(sha256(format!("{certificate}{authorities}").as_bytes()));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let files =
        [(secret::SERVER_CERTIFICATE, certificate), (secret::SERVER_KEY, key), (secret::AUTHORITIES, authorities)];
    files.into_iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    Ok(folder)
}

/// The engine itself would keep the connections that came by it.
async fn close_plain(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    cmd("CONFIG").arg(&["SET", "port", "0"]).exec_async(engine).await?;
    let (clients, port): (String, _) = (cmd("CLIENT").arg("LIST").query_async(engine).await?, format!(":{REDIS_PORT}"));
    let addresses = clients.split(' ').filter_map(|field| field.strip_prefix("laddr="));
    for address in addresses.filter(|address| address.ends_with(&port)).collect::<BTreeSet<_>>() {
        cmd("CLIENT").arg(&["KILL", "LADDR", address]).exec_async(engine).await?;
    }
    Ok(())
}
