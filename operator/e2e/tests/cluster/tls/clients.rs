//! Clients that check the server's certificate and name, and a user's CA.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use larder_e2e::{Resource, TestEnv};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use redis::{ClientTlsConfig, Connection, TlsCertificates};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::json;

const TIMEOUT: Duration = Duration::from_secs(10);

/// The certificates that a client connects with, as PEM.
#[derive(Clone)]
pub struct TlsClient {
    pub authorities: Vec<u8>,
    /// A certificate and its key.
    pub identity: Option<[Vec<u8>; 2]>,
}

pub struct Stream(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl TlsClient {
    /// Reads the certificates from the connection Secret.
    pub fn of(cache: &Resource) -> Self {
        let entry = |key| cache.env.secret(&cache.base, key);
        let has_identity = cache.env.get("secret", &cache.base)["data"]["tls.key"].is_string();
        Self { authorities: entry("ca.crt"), identity: has_identity.then(|| ["tls.crt", "tls.key"].map(entry)) }
    }

    pub fn anonymous(&self) -> Self {
        Self { identity: None, ..self.clone() }
    }

    /// The certificates for redis-rs, which also needs rustls to have a default crypto provider.
    pub fn certificates(&self) -> TlsCertificates {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client_tls =
            self.identity.clone().map(|[client_cert, client_key]| ClientTlsConfig { client_cert, client_key });
        TlsCertificates { client_tls, root_cert: Some(self.authorities.clone()) }
    }

    pub fn redis(&self, uri: &str) -> Result<Connection> {
        self.redis_with_timeout(uri, TIMEOUT)
    }

    pub fn redis_with_timeout(&self, uri: &str, timeout: Duration) -> Result<Connection> {
        let mut connection =
            redis::Client::build_with_tls(uri, self.certificates())?.get_connection_with_timeout(timeout)?;
        connection.set_read_timeout(Some(timeout))?;
        redis::cmd("PING").exec(&mut connection)?;
        Ok(connection)
    }

    pub fn stream(&self, address: &str) -> Result<Stream> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&self.authorities).flatten());
        let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
        let config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some([chain, key]) => {
                let chain = CertificateDer::pem_slice_iter(chain).flatten().collect();
                builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key)?)?
            }
        };
        let host = address.rsplit_once(':').context("it has no port")?.0.to_owned();
        let (mut tls, mut socket) =
            (ClientConnection::new(Arc::new(config), host.try_into()?)?, TcpStream::connect(address)?);
        socket.set_read_timeout(Some(TIMEOUT))?;
        tls.complete_io(&mut socket)?;
        Ok(Stream(BufReader::new(StreamOwned::new(tls, socket))))
    }
}

impl Stream {
    /// The first line of the answer.
    pub fn ask(&mut self, command: &str) -> Result<String> {
        write!(self.0.get_mut(), "{command}\r\n")?;
        Ok((&mut self.0).lines().next().context("it hung up")??)
    }

    pub fn fingerprint(&self) -> String {
        let leaf = &self.0.get_ref().conn.peer_certificates().unwrap()[0];
        digest(&SHA256, leaf).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// Writes the Secret `name` as a user's issuer would: from a new root, by way of an intermediate, for servers only.
pub fn issue(env: &TestEnv, name: &str) -> TlsClient {
    let key = || KeyPair::generate().unwrap();
    let parameters = |name: &str, hosts: &[String]| {
        let mut parameters = CertificateParams::new(hosts).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters
    };
    let ca = |name| {
        let mut ca = parameters(name, &[]);
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca
    };
    let root = CertifiedIssuer::self_signed(ca("root"), key()).unwrap();
    let intermediate = CertifiedIssuer::signed_by(ca("intermediate"), key(), &root).unwrap();
    let hosts = ["shop-redis", "*.pages-memcached"].map(|host| format!("{host}.{}.svc", env.namespace));
    let [server, client] = [ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth].map(|usage| {
        let (mut leaf, key) = (parameters("leaf", &hosts), key());
        leaf.extended_key_usages = vec![usage];
        [leaf.signed_by(&key, &intermediate).unwrap().pem() + &intermediate.pem(), key.serialize_pem()].map(Vec::from)
    });
    let [certificate, key, ca] = [&server[0], &server[1], root.pem().as_bytes()].map(|pem| BASE64_STANDARD.encode(pem));
    let data = json!({"tls.crt": certificate, "tls.key": key, "ca.crt": ca});
    env.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}));
    TlsClient { authorities: root.pem().into(), identity: Some(client) }
}
