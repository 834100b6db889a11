use std::sync::{Arc, LazyLock};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::Resumption,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
};

use crate::LinkError;

/// The name in every cluster's certificate.
pub const SERVER_NAME: &str = "larder-agent";

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| aws_lc_rs::default_provider().into());

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// One cluster's certificate and key, for both the client and the server side of a link.
#[derive(Clone)]
pub struct LinkCredentials {
    pub(crate) client: Arc<ClientConfig>,
    identity: Arc<SingleCertAndKey>,
    roots: Arc<RootCertStore>,
}

impl LinkCredentials {
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, LinkError> {
        Self::build(certificate, key).map_err(|error| LinkError::Credentials(error.to_string()))
    }

    fn build(certificate: &[u8], key: &[u8]) -> Fallible<Self> {
        let certificate = CertificateDer::from_pem_slice(certificate)?;
        // The parser's own message can quote a line of its input.
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "the key is not PEM")?;
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        roots.roots.shrink_to_fit();
        let identity = SingleCertAndKey::from(CertifiedKey::from_der(vec![certificate], key, &PROVIDER)?);
        let (roots, identity) = (Arc::new(roots), Arc::new(identity));
        let mut client = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots.clone())
            .with_client_cert_resolver(identity.clone());
        client.resumption = Resumption::disabled();
        Ok(Self { client: Arc::new(client), identity, roots })
    }

    pub fn has_certificate_of(&self, other: &Self) -> bool {
        self.roots.roots == other.roots.roots
    }

    /// It is made for each connection, since the operator has the credentials of every cache and accepts none.
    pub(crate) fn server(&self) -> Result<Arc<ServerConfig>, LinkError> {
        let build = || -> Fallible<_> {
            let clients = WebPkiClientVerifier::builder_with_provider(self.roots.clone(), PROVIDER.clone()).build()?;
            let builder =
                ServerConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions()?;
            Ok(builder.with_client_cert_verifier(clients).with_cert_resolver(self.identity.clone()))
        };
        let mut server = build().map_err(|error| LinkError::Credentials(error.to_string()))?;
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;
        Ok(server.into())
    }
}
