//! Reads certificates, and checks that engines and clients can use them.

use std::{net::IpAddr, ops::Range};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use sha2::{Digest, Sha256};
use x509_parser::{parse_x509_certificate, prelude::*};

/// The limit for the certificate, its key and the CAs together. They go to the agents in one frame.
const MAX_BYTES: usize = 64 * 1024;
/// The issuer's clock may be ahead by so many seconds.
const SKEW: i64 = 60;

/// As PEM. The certificate may be followed by its chain.
#[derive(Clone, PartialEq, Eq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub struct CertificateDetails {
    pub name: String,
    pub hosts: Vec<String>,
    /// Seconds since 1970.
    pub validity: Range<i64>,
    pub sha256: String,
    pub is_for_servers: bool,
    pub is_for_clients: bool,
    pub is_authority: bool,
}

impl CertificateDetails {
    /// Whether a client that dials this host accepts the certificate.
    pub fn covers(&self, host: &str) -> bool {
        let address = host.parse::<IpAddr>().ok();
        let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}")).unwrap_or_default();
        self.hosts.iter().any(|name| match address {
            Some(address) => name.parse() == Ok(address),
            None => name.eq_ignore_ascii_case(host) || name.eq_ignore_ascii_case(&wildcard),
        })
    }
}

fn decode(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map_while(Result::ok).collect()
}

fn encode(der: &CertificateDer) -> String {
    let lines: Vec<_> = der.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

pub fn only_certificates(pem: &str) -> String {
    decode(pem).iter().map(encode).collect()
}

/// Reads the first certificate in the text.
pub fn details(pem: &str) -> Option<CertificateDetails> {
    let der = decode(pem).into_iter().next()?;
    let (_, certificate) = parse_x509_certificate(&der).ok()?;
    let host = |name: &GeneralName| match name {
        GeneralName::DNSName(name) => Some(name.to_string()),
        GeneralName::IPAddress(bytes) => {
            let address =
                <[u8; 4]>::try_from(*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(*bytes).map(IpAddr::from));
            Some(address.ok()?.to_string())
        }
        _ => None,
    };
    let names = certificate.subject_alternative_name().ok()?;
    Some(CertificateDetails {
        name: certificate.subject().iter_common_name().filter_map(|name| name.as_str().ok()).collect(),
        hosts: names.iter().flat_map(|names| &names.value.general_names).filter_map(host).collect(),
        validity: certificate.validity().not_before.timestamp()..certificate.validity().not_after.timestamp(),
        is_for_servers: certificate.extended_key_usage().ok()?.is_none_or(|usage| usage.value.server_auth),
        is_for_clients: certificate.extended_key_usage().ok()?.is_none_or(|usage| usage.value.client_auth),
        is_authority: certificate.is_ca(),
        sha256: hex::encode(Sha256::digest(&der)),
    })
}

impl Pair {
    pub fn leaf(&self) -> Option<CertificateDetails> {
        details(&self.certificate)
    }

    pub fn entries(&self, [certificate, key]: [&'static str; 2]) -> [(&'static str, &[u8]); 2] {
        [(certificate, self.certificate.as_bytes()), (key, self.key.as_bytes())]
    }

    /// Returns the earliest expiry in the chain. The chain must end in a root CA, since a replica accepts no other.
    pub fn check(&self, authorities: &str, now: i64) -> Result<i64> {
        let bytes = self.certificate.len() + self.key.len() + authorities.len();
        ensure!(bytes <= MAX_BYTES, "it has {bytes} bytes, and may have {MAX_BYTES}; leave other CAs out of ca.crt");
        // The parser's own message can quote a line of its input.
        let key =
            PrivateKeyDer::from_pem_slice(self.key.as_bytes()).ok().context("tls.key is not an unencrypted PEM key")?;
        let (chain, trusted) = (decode(&self.certificate), decode(authorities));
        ensure!(!chain.is_empty(), "tls.crt is not a PEM certificate");
        let all = [&chain[..], &trusted].concat();
        let parsed: Result<Vec<_>, _> = all.iter().map(|der| parse_x509_certificate(der).map(|it| it.1)).collect();
        let parsed = parsed.context("a certificate is damaged")?;
        CertifiedKey::from_der(chain.clone(), key, &rustls::crypto::aws_lc_rs::default_provider())
            .context("tls.key is not the key of tls.crt, or is of an unknown kind")?;

        let (mut place, mut end) = (0, i64::MAX);
        for _ in 0..parsed.len() {
            let (certificate, validity) = (&parsed[place], parsed[place].validity());
            let (from, to) = (validity.not_before.timestamp(), validity.not_after.timestamp());
            let (subject, time) = (certificate.subject(), Timestamp::from_second);
            ensure!(now < to, "the certificate of \"{subject}\" expired at {}", time(to)?);
            ensure!(from <= now + SKEW, "the certificate of \"{subject}\" is not valid until {}", time(from)?);
            end = end.min(to);
            if certificate.issuer() == subject && trusted.contains(&all[place]) {
                return Ok(end);
            }
            let signs = |issuer: &X509Certificate| {
                issuer.subject() == certificate.issuer()
                    && certificate.verify_signature(Some(issuer.public_key())).is_ok()
            };
            // A CA that was renewed with its old key may be there twice. ca.crt comes last, and wins a tie.
            let issuers = (0..parsed.len()).filter(|other| *other != place && signs(&parsed[*other]));
            let Some(issuer) = issuers.max_by_key(|other| (*other >= chain.len(), parsed[*other].validity().not_after))
            else {
                break;
            };
            place = issuer;
        }
        bail!("tls.crt does not lead to a root CA in ca.crt")
    }
}
