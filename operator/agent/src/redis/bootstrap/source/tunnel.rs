//! A loopback port that forwards to the source. The engine's own TLS would not verify the host name, and would trust
//! the source's CA for this cluster's clients too. The engine would also copy a source that has restarted empty.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use larder_protocol::{
    bootstrap::source::History,
    source::{Source, SourceTlsFiles},
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{
    io::{BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::TlsConnector;

use super::history;
use crate::stream::Stream;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// A host and a port.
pub type Endpoint = (String, u16);

/// Sets `diverged` while the engine is kept from syncing. All connections close when the `endpoint` changes, or the future is
/// dropped.
pub async fn serve(
    listener: TcpListener,
    source: Arc<Source>,
    endpoint: watch::Receiver<Option<Endpoint>>,
    diverged: watch::Sender<Option<History>>,
) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        let local = larder_link::listen::accept(&listener).await;
        let (source, mut endpoint, diverged) = (source.clone(), endpoint.clone(), diverged.clone());
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let _ = timeout(CONNECT_TIMEOUT, endpoint.wait_for(Option::is_some)).await;
            let Some(current) = endpoint.borrow_and_update().clone() else { return };
            tokio::select! {
                result = relay(local, &source, &current, &diverged) => result.unwrap_or_else(|error| {
                    tracing::debug!(error = format!("{error:#}"), "a connection to the source has ended")
                }),
                Ok(()) = endpoint.changed() => {}
            }
        });
    }
}

async fn relay(
    mut local: TcpStream,
    source: &Source,
    endpoint: &Endpoint,
    diverged: &watch::Sender<Option<History>>,
) -> Result<()> {
    let mut remote = BufReader::new(connect(source, endpoint).await?);
    let refused = timeout(CONNECT_TIMEOUT, history::diverged(&mut remote, source)).await??;
    diverged.send_replace(refused.clone());
    if refused.is_none() {
        local.set_nodelay(true)?;
        copy_bidirectional(&mut local, &mut remote).await?;
    }
    Ok(())
}

pub async fn connect(source: &Source, endpoint: &Endpoint) -> Result<Box<dyn Stream>> {
    timeout(CONNECT_TIMEOUT, dial(source, endpoint)).await.context("the connection timed out")?
}

/// Each server of the source must have a certificate for the name in the spec, since it may announce only an address.
async fn dial(source: &Source, (host, port): &Endpoint) -> Result<Box<dyn Stream>> {
    let socket = TcpStream::connect((&**host, *port)).await?;
    socket.set_nodelay(true)?;
    let Some(tls) = &source.tls else { return Ok(Box::new(socket)) };
    Ok(Box::new(TlsConnector::from(Arc::new(config(tls)?)).connect(source.host.clone().try_into()?, socket).await?))
}

fn config(SourceTlsFiles { authorities, identity }: &SourceTlsFiles) -> Result<ClientConfig> {
    let certificates = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect::<Vec<_>>();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        authorities.as_deref().map_or(webpki_root_certs::TLS_SERVER_ROOT_CERTS.to_vec(), certificates),
    );
    ensure!(!roots.is_empty(), "ca.crt has no certificate");
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    let Some((chain, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok().context("tls.key has no key")?;
    builder.with_client_auth_cert(certificates(chain), key).context("tls.crt and tls.key are unusable")
}
