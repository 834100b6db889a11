//! A certificate with a CA of its own. The CA's key is thrown away, so it can never sign another.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use rcgen::{BasicConstraints, CertifiedIssuer, ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
};

use crate::tls::{BACKDATED, parameters};

/// As PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Issued {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    pub authority: Vec<u8>,
}

/// In seconds.
#[derive(Clone, Copy)]
pub struct Life {
    pub total: i64,
    pub left: i64,
}

impl Issued {
    /// Times are Unix times, in seconds.
    pub fn new(host: &str, now: i64, lifetime: i64) -> Result<Self> {
        let mut authority = parameters(&format!("larder-webhook-ca-{now}"), &[], now, lifetime)?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let (mut leaf, key) = (parameters("larder-webhook", &[host.into()], now, lifetime)?, KeyPair::generate()?);
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let certificate = leaf.signed_by(&key, &authority)?.pem().into();
        Ok(Self { certificate, key: key.serialize_pem().into(), authority: authority.pem().into() })
    }

    /// `None` unless a client that trusts the CA would accept it now.
    pub fn life(&self, host: &str, now: i64) -> Option<Life> {
        let (certified, validity) = super::serving::read(&self.certificate, &self.key).ok()?;
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&self.authority).ok()?).ok()?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build().ok()?;
        let time = UnixTime::since_unix_epoch(Duration::from_secs(now.try_into().ok()?));
        verifier.verify_server_cert(certified.cert.first()?, &[], &host.try_into().ok()?, &[], time).ok()?;
        Some(Life { total: validity.end - validity.start - BACKDATED, left: validity.end - now })
    }
}
