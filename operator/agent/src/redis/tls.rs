//! TLS on the ports that the agent serves, to the other pods, and to servers outside the cache.

use std::{fs, io, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use larder_protocol::{
    launch::{SECRET_DIR, secret},
    source::SourceTlsFiles,
    wire::TlsSettings,
};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs::default_provider, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier},
};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::stream::{self, Stream};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte of a TLS connection. No command begins with it.
const TLS_HANDSHAKE: u8 = 0x16;
/// By default, rustls would keep four of these for each client that does not read.
const TLS_RECORD: usize = 16 * 1024;

/// What a port takes. With both TLS and plaintext, a client's first byte decides.
pub struct Handshake {
    pub acceptor: Option<TlsAcceptor>,
    pub plaintext: bool,
}

impl Handshake {
    pub async fn run(mut self, socket: TcpStream) -> io::Result<Box<dyn Stream>> {
        stream::tune(&socket)?;
        if self.plaintext && self.acceptor.is_some() {
            let mut first = [0];
            socket.peek(&mut first).await?;
            self.acceptor.take_if(|_| first != [TLS_HANDSHAKE]);
        }
        match self.acceptor {
            Some(acceptor) => {
                let mut stream = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await??;
                stream.get_mut().1.set_buffer_limit(Some(TLS_RECORD));
                Ok(Box::new(stream))
            }
            None if self.plaintext => Ok(Box::new(socket)),
            None => Err(io::ErrorKind::ConnectionRefused.into()),
        }
    }
}

/// Caches the TLS acceptor until the settings change.
#[derive(Default)]
pub struct AcceptorCache(Option<(TlsSettings, Option<TlsAcceptor>)>);

impl AcceptorCache {
    pub fn get(&mut self, tls: &TlsSettings) -> Option<TlsAcceptor> {
        self.0.take_if(|(known, _)| known != tls);
        let build = || acceptor(tls).inspect_err(|error| tracing::warn!(%error, "cannot serve a port with TLS")).ok();
        self.0.get_or_insert_with(|| (tls.clone(), build())).1.clone()
    }
}

pub fn acceptor(tls: &TlsSettings) -> Result<TlsAcceptor> {
    let (provider, mut clients) = (Arc::new(default_provider()), WebPkiClientVerifier::no_client_auth());
    if tls.require_client_certificate {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&tls.authorities));
        clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
    }
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config =
        builder.with_client_cert_verifier(clients).with_single_cert(certificates(&tls.certificate), key(&tls.key)?)?;
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(Arc::new(config).into())
}

/// The cache's internal certificate, as settings that admit only its own pods.
pub fn internal() -> io::Result<TlsSettings> {
    let read = |file| fs::read_to_string(Path::new(SECRET_DIR).join(file));
    let (certificate, key) = (read(secret::CERTIFICATE)?, read(secret::KEY)?);
    let authorities = certificate.clone();
    Ok(TlsSettings { certificate, key, authorities, require_client_certificate: true, ..TlsSettings::default() })
}

/// Connects to another pod of this cache. If the port has TLS, `certificate` is the one that it serves.
pub async fn connect_to_sibling(address: SocketAddr, certificate: Option<&str>) -> io::Result<Box<dyn Stream>> {
    let socket = TcpStream::connect(address).await?;
    stream::tune(&socket)?;
    let Some(certificate) = certificate else { return Ok(Box::new(socket)) };
    let connector = sibling_connector(certificate, &internal()?).map_err(io::Error::other)?;
    Ok(Box::new(connector.connect(address.ip().into(), socket).await?))
}

fn sibling_connector(served: &str, identity: &TlsSettings) -> Result<TlsConnector> {
    let (provider, own) = (default_provider(), certificates(served).into_iter().next());
    let verifier = SameCertificate(own.context("there is no certificate")?, provider.signature_verification_algorithms);
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(builder.with_client_auth_cert(certificates(&identity.certificate), key(&identity.key)?)?).into())
}

/// Connects to a server outside the cache, whose certificate must be valid for `name`.
pub async fn connect_to_server(socket: TcpStream, name: String, files: &SourceTlsFiles) -> Result<Box<dyn Stream>> {
    let (mut roots, public) = (RootCertStore::empty(), || webpki_root_certs::TLS_SERVER_ROOT_CERTS.to_vec());
    roots.add_parsable_certificates(files.authorities.as_deref().map_or_else(public, certificates));
    ensure!(!roots.is_empty(), "ca.crt has no certificate");
    let builder = ClientConfig::builder_with_provider(default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    let config = match &files.identity {
        Some((chain, pem)) => {
            let key = key(pem).context("tls.key has no key")?;
            builder.with_client_auth_cert(certificates(chain), key).context("tls.crt and tls.key are unusable")?
        }
        None => builder.with_no_client_auth(),
    };
    Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name.try_into()?, socket).await?))
}

pub fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect()
}

fn key(pem: &str) -> Result<PrivateKeyDer<'static>> {
    // The parser's own message can quote a line of its input.
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| anyhow!("the key is not PEM"))
}

/// Accepts only the certificate that this pod serves. A user's certificate need not name the pods, and a user's CA may
/// sign for others too.
#[derive(Debug)]
struct SameCertificate(CertificateDer<'static>, WebPkiSupportedAlgorithms);

impl ServerCertVerifier for SameCertificate {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        (*presented == self.0).then(ServerCertVerified::assertion).ok_or(CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.1)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_schemes()
    }
}
