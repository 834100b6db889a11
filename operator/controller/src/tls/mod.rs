//! A cache's certificate: from the user's Secret, or from a CA that the operator keeps for it.

mod authority;
mod chain;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    names::Names,
    tls::{CertificateStatus, Tls},
};
use larder_protocol::launch::secret::{AUTHORITIES, SERVER_CERTIFICATE, SERVER_KEY};
use serde_json::Value;

pub use self::authority::{BACKDATED, parameters};
use self::{authority::Authority, chain::Pair};
use crate::{
    reconcile::{Pass, Problem, Problems, secret, secret_text},
    runtime::{Error, Kind, Result},
};

const UNAVAILABLE: &str = "CertificateUnavailable";
/// Timers stand still while a node sleeps, and a certificate that is not yet valid will be.
const LOOK_AGAIN: Duration = Duration::from_secs(6 * 3600);
const LOOK_AGAIN_AT_FAULT: Duration = Duration::from_secs(300);

/// All as PEM.
#[derive(Clone)]
pub struct Certificate {
    pub server: Pair,
    pub authorities: String,
    /// For applications, if they need one and the CA is the operator's.
    client: Option<Pair>,
}

impl Certificate {
    /// The one that the pods were last given.
    pub fn stored(pass: &Pass, names: &Names) -> Option<Self> {
        let secret = pass.child(Kind::Secret, &names.system_secret())?.value();
        let server =
            Pair { certificate: secret_text(&secret, SERVER_CERTIFICATE)?, key: secret_text(&secret, SERVER_KEY)? };
        Some(Self { server, authorities: secret_text(&secret, AUTHORITIES)?, client: None })
    }

    /// A user's Secret that is unusable is noted as a problem, and leaves the stored certificate if there is one.
    /// `services` are those that clients may dial; the pods' names are under the last.
    pub async fn obtain(
        pass: &Pass,
        tls: &Tls,
        names: &Names,
        services: &[String],
        problems: &mut Problems,
    ) -> Result<Option<Self>> {
        let now = Timestamp::now().as_second();
        let (certificate, due) = match &tls.secret_name {
            None => Self::issued(pass, tls, names, services, now).await?,
            Some(name) => {
                match Self::given(pass.context.api.get(Kind::Secret, &pass.owner.key.sibling(name)).await?, now) {
                    Ok(found) => found,
                    Err(fault) => {
                        let message = format!("Secret {name}, named in spec.tls.secretName: {fault:#}");
                        problems.found.push(Problem::new(UNAVAILABLE, message));
                        problems.look_again(LOOK_AGAIN_AT_FAULT);
                        return Ok(Self::stored(pass, names));
                    }
                }
            }
        };
        problems.look_again(Duration::from_secs((due - now).max(1) as u64).min(LOOK_AGAIN));
        Ok(Some(certificate))
    }

    /// With the time at which it expires.
    fn given(secret: Option<Value>, now: i64) -> anyhow::Result<(Self, i64)> {
        let secret = secret.ok_or(anyhow::anyhow!("it does not exist"))?;
        let entry = |key| secret_text(&secret, key).ok_or(anyhow::anyhow!("it has no key {key}, or that is empty"));
        let (server, authorities) = (Pair { certificate: entry("tls.crt")?, key: entry("tls.key")? }, entry("ca.crt")?);
        let end = server.check(&authorities, now)?;
        anyhow::ensure!(server.leaf().is_some_and(|leaf| leaf.is_for_servers), "tls.crt is not for servers");
        // Applications get these, so a key that was pasted in with them must not come along.
        Ok((Self { server, authorities: chain::only_certificates(&authorities), client: None }, end))
    }

    /// With the time at which a certificate must be renewed.
    async fn issued(pass: &Pass, tls: &Tls, names: &Names, services: &[String], now: i64) -> Result<(Self, i64)> {
        let name = names.ca_secret();
        // A CA that the cache has only missed must not be replaced.
        let stored = match pass.child(Kind::Secret, &name) {
            None => pass.reread(Kind::Secret, &name).await?.filter(|stored| pass.owner.owns(stored)),
            cached => cached,
        };
        let stored = stored.map(|stored| stored.value()).unwrap_or_default();
        let hosts = [hosts(&pass.owner.key.namespace, services), tls.dns_names.clone()].concat();
        let authority = Authority::tend(|key| secret_text(&stored, key), names.base(), &hosts, now)
            .map_err(|error| Error::Internal(format!("cannot issue a certificate: {error:#}")))?;
        pass.apply(&pass.owner.child(Kind::Secret, &name, secret("kubernetes.io/tls", &authority.entries()))).await?;
        let Authority { server, client, bundle, due, .. } = authority;
        Ok((Self { server, authorities: bundle, client: tls.require_client_certificate.then_some(client) }, due))
    }

    pub fn for_pods(&self) -> [(&str, &[u8]); 3] {
        let Pair { certificate, key } = &self.server;
        [(SERVER_CERTIFICATE, certificate), (SERVER_KEY, key), (AUTHORITIES, &self.authorities)]
            .map(|(name, text)| (name, text.as_bytes()))
    }

    pub fn for_applications(&self) -> Vec<(&str, &[u8])> {
        let client = self.client.iter().flat_map(|pair| pair.entries(["tls.crt", "tls.key"]));
        [("ssl", &b"true"[..]), (AUTHORITIES, self.authorities.as_bytes())].into_iter().chain(client).collect()
    }

    pub fn describe(&self) -> Option<CertificateStatus> {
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
    // The last is for a port-forward.
    services.iter().cloned().chain(of_pods).flat_map(spellings).chain(["localhost".into()]).collect()
}
