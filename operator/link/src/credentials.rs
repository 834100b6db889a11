use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::Resumption,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier},
};

use crate::LinkError;

/// The name in every cluster's certificate.
pub const SERVER_NAME: &str = "larder-agent";

/// One cluster's certificate and key, for both the client and the server side of a link.
#[derive(Clone)]
pub struct LinkCredentials {
    pub(crate) client: Arc<ClientConfig>,
    pub(crate) server: Arc<ServerConfig>,
}

impl LinkCredentials {
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, LinkError> {
        Self::build(certificate, key).map_err(|error| LinkError::Credentials(error.to_string()))
    }

    fn build(certificate: &[u8], key: &[u8]) -> Result<Self, Box<dyn std::error::Error>> {
        let certificate = CertificateDer::from_pem_slice(certificate)?;
        // The parser's own message can quote a line of its input.
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "the key is not PEM")?;
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let (roots, provider) = (Arc::new(roots), Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

        let mut client = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots.clone())
            .with_client_auth_cert(vec![certificate.clone()], key.clone_key())?;
        client.resumption = Resumption::disabled();
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots, provider).build()?)
            .with_single_cert(vec![certificate], key)?;
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
        Ok(Self { client: Arc::new(client), server: Arc::new(server) })
    }
}
