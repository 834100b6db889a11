//! Holds the certificate that the webhooks' server presents.

use std::{
    ops::Range,
    sync::{Arc, PoisonError, RwLock},
};

use anyhow::{Context, Result};
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::observability::Labels;

/// Each handshake takes the certificate that was last put here.
#[derive(Debug)]
pub struct ServingCertificate {
    current: RwLock<Option<Arc<CertifiedKey>>>,
    expiry: Family<Labels, Gauge>,
}

impl ServingCertificate {
    pub fn new(expiry: Family<Labels, Gauge>) -> Self {
        Self { current: RwLock::default(), expiry }
    }

    /// Keeps the last certificate if this one cannot be used.
    pub(super) fn put(&self, chain: &[u8], key: &[u8]) -> Result<()> {
        let (new, validity) = read(chain, key)?;
        let mut current = self.current.write().unwrap_or_else(PoisonError::into_inner);
        if current.as_ref().is_none_or(|old| old.cert != new.cert) {
            let expires = k8s_openapi::jiff::Timestamp::from_second(validity.end)?;
            self.expiry.get_or_create(&vec![("certificate", "webhook".into())]).set(validity.end);
            *current = Some(Arc::new(new));
            tracing::info!(%expires, "serving a new certificate");
        }
        Ok(())
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// A chain with its key, which may be PKCS#8, SEC1 or PKCS#1, and the Unix times between which it is valid.
pub(super) fn read(chain: &[u8], key: &[u8]) -> Result<(CertifiedKey, Range<i64>)> {
    // The parser's own message can quote a line of its input.
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key is not PEM")?;
    let chain: Vec<_> = CertificateDer::pem_slice_iter(chain).map_while(Result::ok).collect();
    let (_, leaf) = x509_parser::parse_x509_certificate(chain.first().context("the certificate is not PEM")?)?;
    let validity = leaf.validity().not_before.timestamp()..leaf.validity().not_after.timestamp();
    let certified = CertifiedKey::from_der(chain, key, &rustls::crypto::aws_lc_rs::default_provider());
    Ok((certified.context("the key is not the certificate's, or is of an unknown kind")?, validity))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::webhook::certificates::issue::Issued;

    #[test]
    fn a_half_replaced_pair_leaves_the_last_good_one() {
        let [old, new] = [0, 1].map(|_| Issued::new("a.svc", 1_800_000_000, 60).unwrap());
        let serving = ServingCertificate::new(Family::default());
        serving.put(&old.certificate, &old.key).unwrap();
        for (chain, key) in [(&*new.certificate, &*old.key), (b"", &new.key), (&new.certificate, b"secret text")] {
            assert!(!format!("{:#}", serving.put(chain, key).unwrap_err()).contains("secret text"));
        }
        let served = serving.current.read().unwrap().clone().unwrap();
        assert_eq!(served.cert, read(&old.certificate, &old.key).unwrap().0.cert);
    }
}
