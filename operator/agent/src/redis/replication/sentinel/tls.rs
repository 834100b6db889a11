//! TLS on Sentinel's port, with the engine's certificate.

use std::sync::Arc;

use larder_protocol::wire::TlsSettings;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier},
};
use tokio_rustls::TlsAcceptor;

/// Caches the TLS acceptor until the settings change.
#[derive(Default)]
pub struct AcceptorCache(Option<(TlsSettings, Option<TlsAcceptor>)>);

impl AcceptorCache {
    pub fn get(&mut self, tls: &TlsSettings) -> Option<TlsAcceptor> {
        self.0.take_if(|(known, _)| known != tls);
        let build = || config(tls).inspect_err(|error| tracing::warn!(%error, "cannot serve Sentinel's port with TLS"));
        self.0.get_or_insert_with(|| (tls.clone(), build().ok().map(|config| Arc::new(config).into()))).1.clone()
    }
}

fn config(tls: &TlsSettings) -> anyhow::Result<ServerConfig> {
    let certificates = |text: &str| CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect::<Vec<_>>();
    // The parser's own message can quote a line of its input.
    let key = PrivateKeyDer::from_pem_slice(tls.key.as_bytes()).map_err(|_| anyhow::anyhow!("the key is not PEM"))?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut clients = WebPkiClientVerifier::no_client_auth();
    if tls.require_client_certificate {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&tls.authorities));
        clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
    }
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config =
        builder.with_client_cert_verifier(clients).with_single_cert(certificates(&tls.certificate), key)?;
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(config)
}
