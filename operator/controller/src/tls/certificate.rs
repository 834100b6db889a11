//! Finds the certificate that a cache should serve.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, ensure};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use larder_api::{
    names::Names,
    tls::{CertificateStatus, TlsConfig},
};
use larder_protocol::launch::secret::{AUTHORITIES, SERVER_CERTIFICATE, SERVER_KEY};

use super::{
    authority::Authority,
    chain::{Pair, only_certificates},
};
use crate::{
    kubernetes::{Child, Owner, Problems, Reader, Reason, SecretData},
    runtime::{Error, Result},
};

/// The longest wait for a renewal. A timer stands still while its node is suspended.
pub(super) const MAX_REQUEUE: Duration = Duration::from_secs(6 * 3600);
/// How often an unusable Secret is checked again: a certificate that is not yet valid will become so.
pub(super) const RECHECK_UNUSABLE: Duration = Duration::from_secs(300);

/// All in PEM.
#[derive(Clone)]
pub struct Certificate {
    pub server: Pair,
    pub authorities: String,
    /// For applications, if they need a client certificate and the CA is the operator's.
    client: Option<Pair>,
}

/// Where the certificate for `spec.tls` comes from.
#[derive(Clone)]
pub enum CertificateSource {
    /// The user's Secret of this name, if it exists.
    User { name: String, secret: Option<SecretData> },
    /// The cache's own CA, with whatever was missing or due for renewal newly issued.
    OwnAuthority { authority: Box<Authority>, secret_name: String, require_client_certificate: bool },
}

impl CertificateSource {
    /// Reads the cache's CA. New keys are generated here, since the plan must not depend on chance; they are stored only
    /// when the plan is executed. Clients may dial any of `services`, and the pods' names are under the last one.
    pub async fn observe(
        reader: Reader<'_>,
        tls: &TlsConfig,
        user_secrets: &BTreeMap<String, SecretData>,
        names: &Names,
        services: &[String],
        now: Timestamp,
    ) -> Result<Self> {
        if let Some(name) = tls.secret_name.clone() {
            return Ok(Self::User { secret: user_secrets.get(&name).cloned(), name });
        }
        let secret_name = names.ca_secret();
        // The store may lag, and a CA that exists must never be replaced.
        let stored = match reader.child::<Secret>(&secret_name)? {
            None => reader.fetch_child(&secret_name).await?,
            stored => stored,
        };
        let stored = stored.map(SecretData::from).unwrap_or_default();
        let hosts = [hosts(&reader.resource().owner.key.namespace, services), tls.dns_names.clone()].concat();
        let authority = Authority::renew(|key| stored.text(key), names.base(), &hosts, now.as_second())
            .map_err(|error| Error::Internal(format!("cannot issue a certificate: {error:#}")))?;
        let require_client_certificate = tls.require_client_certificate;
        Ok(Self::OwnAuthority { authority: authority.into(), secret_name, require_client_certificate })
    }

    /// The Secret that holds the cache's own CA. It must be stored before any certificate from it is handed out.
    pub fn ca_secret(&self, owner: &Owner) -> Option<Child> {
        let Self::OwnAuthority { authority, secret_name, .. } = self else { return None };
        Some(owner.child(secret_name, SecretData::from_iter(authority.entries()).into_secret("kubernetes.io/tls")))
    }

    /// The certificate to serve. If the user's Secret is unusable, that is recorded and `current` stays in use.
    pub fn certificate(
        &self,
        current: Option<&Certificate>,
        now: Timestamp,
        problems: &mut Problems,
    ) -> Option<Certificate> {
        let (certificate, due) = match self {
            Self::OwnAuthority { authority, require_client_certificate, .. } => {
                let Authority { server, client, bundle, due, .. } = (**authority).clone();
                (Certificate { server, authorities: bundle, client: require_client_certificate.then_some(client) }, due)
            }
            Self::User { name, secret } => match Certificate::from_user(secret.as_ref(), now) {
                Ok(found) => found,
                Err(fault) => {
                    let message = format!("Secret {name}, named in spec.tls.secretName: {fault:#}");
                    problems.failures.push(Reason::new("CertificateUnavailable", message));
                    problems.requeue_after(RECHECK_UNUSABLE);
                    return current.cloned();
                }
            },
        };
        problems.requeue_after(Duration::from_secs((due - now.as_second()).max(1) as u64).min(MAX_REQUEUE));
        Some(certificate)
    }
}

impl Certificate {
    /// The one that the pods were last given.
    pub fn in_system_secret(secret: &SecretData) -> Option<Self> {
        let server = Pair { certificate: secret.text(SERVER_CERTIFICATE)?, key: secret.text(SERVER_KEY)? };
        Some(Self { server, authorities: secret.text(AUTHORITIES)?, client: None })
    }

    /// Also returns when it expires, in seconds since 1970.
    pub(super) fn from_user(secret: Option<&SecretData>, now: Timestamp) -> anyhow::Result<(Self, i64)> {
        let secret = secret.context("it does not exist")?;
        let entry = |key| secret.text(key).with_context(|| format!("it has no key {key}, or that is empty"));
        let (server, authorities) = (Pair { certificate: entry("tls.crt")?, key: entry("tls.key")? }, entry("ca.crt")?);
        let expiry = server.check(&authorities, now.as_second())?;
        ensure!(server.leaf().is_some_and(|leaf| leaf.is_for_servers), "tls.crt is not for servers");
        // Applications get the CAs, so a private key that was pasted in with them must be left out.
        Ok((Self { server, authorities: only_certificates(&authorities), client: None }, expiry))
    }

    /// The entries for the system Secret.
    pub fn for_pods(&self) -> [(&str, &[u8]); 3] {
        let Pair { certificate, key } = &self.server;
        [(SERVER_CERTIFICATE, certificate), (SERVER_KEY, key), (AUTHORITIES, &self.authorities)]
            .map(|(name, text)| (name, text.as_bytes()))
    }

    /// The entries for the connection Secret.
    pub fn for_applications(&self) -> Vec<(&str, &[u8])> {
        let client = self.client.iter().flat_map(|pair| pair.entries(["tls.crt", "tls.key"]));
        [("ssl", &b"true"[..]), (AUTHORITIES, self.authorities.as_bytes())].into_iter().chain(client).collect()
    }

    pub fn status(&self) -> Option<CertificateStatus> {
        let leaf = self.server.leaf()?;
        Some(CertificateStatus {
            not_after: Timestamp::from_second(leaf.validity.end).ok()?.to_string(),
            sha256: leaf.sha256,
        })
    }
}

fn hosts(namespace: &str, services: &[String]) -> Vec<String> {
    let of_pods = services.last().map(|service| format!("*.{service}"));
    let spellings = |name: String| {
        [String::new(), format!(".{namespace}"), format!(".{namespace}.svc"), format!(".{namespace}.svc.cluster.local")]
            .map(|domain| format!("{name}{domain}"))
    };
    // localhost is for a port-forward.
    services.iter().cloned().chain(of_pods).flat_map(spellings).chain(["localhost".into()]).collect()
}

#[cfg(test)]
impl CertificateSource {
    /// A source whose certificates and keys are fixed words, so that the children built from it never change.
    pub fn fixed(tls: &TlsConfig) -> Self {
        let pair = |name| Pair { certificate: format!("{name} certificate"), key: format!("{name} key") };
        let mut authority = Authority::renew(|_| None, "shop", &[], 1_800_000_000).unwrap();
        (authority.server, authority.client, authority.bundle) = (pair("server"), pair("client"), "authorities".into());
        let require_client_certificate = tls.require_client_certificate;
        Self::OwnAuthority { authority: authority.into(), secret_name: "ca".into(), require_client_certificate }
    }
}
