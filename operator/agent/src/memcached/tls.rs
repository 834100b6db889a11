//! Memcached's listeners with TLS, and the reloading of its certificate.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use larder_protocol::launch::{MEMCACHED_PORT, MEMCACHED_TLS_PORT, SECRET_DIR, env, secret};

use super::connection::{connect, query};

/// The agent's own port: on loopback, and without TLS.
pub const LOCAL_PORT: u16 = 11210;
const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[group(id = "tls")]
pub struct TlsArgs {
    /// Serve TLS, with the files of the mounted Secret
    #[arg(long = "tls", env = env::TLS)]
    pub enabled: bool,
    /// With --tls, keep port 11211 without TLS
    #[arg(long, env = env::ALLOW_PLAINTEXT)]
    allow_plaintext: bool,
    /// With --tls, require a certificate from each client
    #[arg(long, env = env::REQUIRE_CLIENT_CERTIFICATE)]
    require_client_certificate: bool,
}

impl TlsArgs {
    pub fn for_memcached(&self) -> [String; 3] {
        let usual = if self.allow_plaintext { "notls:" } else { "" };
        let mut options = format!(
            "--extended=ssl_chain_cert={SECRET_DIR}/{},ssl_key={SECRET_DIR}/{}",
            secret::SERVER_CERTIFICATE,
            secret::SERVER_KEY
        );
        if self.require_client_certificate {
            options += &format!(",ssl_verify_mode=2,ssl_ca_cert={SECRET_DIR}/{}", secret::AUTHORITIES);
        }
        let listen = format!("--listen=*:{MEMCACHED_TLS_PORT},{usual}*:{MEMCACHED_PORT},notls:127.0.0.1:{LOCAL_PORT}");
        ["--enable-ssl".into(), listen, options]
    }
}

fn mounted() -> [Option<Vec<u8>>; 2] {
    [secret::SERVER_CERTIFICATE, secret::AUTHORITIES].map(|name| std::fs::read(Path::new(SECRET_DIR).join(name)).ok())
}

/// Call this before the engine starts, so that no change is missed.
pub fn reload_on_change() -> impl Future<Output = ()> {
    let (mut loaded, mut is_failing) = (mounted(), false);
    async move {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let now = mounted();
            if now == loaded {
                continue;
            }
            let result = reload().await;
            match &result {
                Ok(()) => tracing::info!("loaded a new certificate"),
                Err(error) if !is_failing => tracing::warn!(%error, "cannot load the new certificate"),
                Err(_) => {}
            }
            is_failing = result.is_err();
            loaded = if is_failing { loaded } else { now };
        }
    }
}

async fn reload() -> Result<()> {
    let answer = query(&mut connect().await?, "refresh_certs").await?;
    ensure!(answer.starts_with("OK"), "{}", answer.trim_end());
    Ok(())
}
