//! Keeps the operator's own certificate in a Secret, and its CAs where the API server looks for them.
//!
//! Every replica does this, leader or not, since none can be ready without a certificate. Each write is a
//! compare-and-swap.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::api::ObjectMeta;
use larder_api::webhook::{OWN_SECRET, SERVICE};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    ca_injection::{Target, targets},
    issue::Issued,
    rotation::{CertificateSet, Rotation, RotationStep},
    serving::ServingCertificate,
};
use crate::{
    args::Webhooks,
    kubernetes::SecretData,
    observability::endpoints::NotReady,
    runtime::{Api, Error, Key, Kind, watch},
};

const RETRY: Duration = Duration::from_secs(2);
/// A timer does not notice that the wall clock has jumped.
const LONGEST_WAIT: i64 = 3600;

const SERVING_KEYS: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];
const NEXT_KEYS: [&str; 3] = ["next-tls.crt", "next-tls.key", "next-ca.crt"];
const RETIRED_KEY: &str = "retired-ca.crt";

pub struct CertificateRotator {
    api: Api,
    secret: Key,
    lifetime: i64,
    serving: Arc<ServingCertificate>,
    in_use: Option<Issued>,
    /// The certificates whose bundle was last seen in every target, and since when.
    trusted: Option<(CertificateSet, Instant)>,
}

impl CertificateRotator {
    pub fn new(api: Api, namespace: &str, options: &Webhooks, serving: Arc<ServingCertificate>) -> Self {
        let secret = Key { namespace: namespace.into(), name: OWN_SECRET.into() };
        let lifetime = options.webhook_certificate_seconds.into();
        Self { api, secret, lifetime, serving, in_use: None, trusted: None }
    }

    pub async fn run(mut self, hold: NotReady) {
        let (changed, api, mut hold) = (Notify::new(), self.api.clone(), Some(hold));
        let watched = targets().into_iter().chain([(Kind::Secret, self.secret.clone())]);
        let watches = futures::future::join_all(watched.map(|(kind, key)| watch::one(&api, kind, key, &changed)));
        let keep = async {
            loop {
                let wait = self.advance().await.unwrap_or_else(|error| {
                    if !error.downcast_ref().is_some_and(Error::is_race) {
                        tracing::warn!(error = format!("{error:#}"), "cannot keep the webhooks' certificate");
                    }
                    RETRY
                });
                hold.take_if(|_| self.trusted.is_some());
                let _ = timeout(wait, changed.notified()).await;
            }
        };
        tokio::join!(watches, keep);
    }

    /// Takes one step, and gives the time until the next.
    async fn advance(&mut self) -> Result<Duration> {
        // The targets are read before the Secret. So a write to one either has the newest bundle, or is a conflict,
        // or is followed by that of the replica that changed the Secret.
        let mut found = Vec::new();
        for (kind, key) in targets() {
            let target = self.api.get_raw(kind, &key).await?.map(|raw| raw.decode::<Target>()).transpose()?;
            found.extend(target.map(|target| (kind, key, target)));
        }
        let stored = self.api.get::<Secret>(&self.secret).await?;
        let certificates = stored.clone().and_then(|secret| read_certificates(&secret.into()));

        let patches = |certificates: &CertificateSet| -> Vec<_> {
            let bundle = certificates.bundle();
            let patch = |target: &Target| target.patch_to_trust(&bundle, &self.secret.namespace);
            found.iter().filter_map(|(kind, key, target)| Some((*kind, key, patch(target)?))).collect()
        };
        let patches = certificates.as_ref().map(patches).unwrap_or_default();
        self.trusted.take_if(|(trusted, _)| Some(&*trusted) != certificates.as_ref() || !patches.is_empty());
        let rotation = Rotation {
            host: &format!("{SERVICE}.{}.svc", self.secret.namespace),
            lifetime: self.lifetime,
            now: Timestamp::now().as_second(),
            trusted_for: self.trusted.as_ref().map_or(0, |(_, since)| since.elapsed().as_secs() as i64),
            in_use: self.in_use.as_ref(),
        };
        match (rotation.step(certificates.as_ref())?, certificates) {
            (RotationStep::Wait(seconds), Some(certificates)) => {
                self.serving.put(&certificates.serving.certificate, &certificates.serving.key)?;
                self.in_use = Some(certificates.serving.clone());
                for (kind, key, patch) in patches {
                    self.api.apply(kind, key, &patch).await?;
                    tracing::info!(%kind, name = key.name, "updated the CAs that the API server trusts");
                }
                self.trusted.get_or_insert((certificates, Instant::now()));
                Ok(Duration::from_secs(seconds.min(LONGEST_WAIT) as u64))
            }
            (RotationStep::Store(certificates, why), _) => {
                self.store(stored, &certificates).await?;
                tracing::info!(secret = self.secret.name, "{why}");
                Ok(Duration::ZERO)
            }
            (RotationStep::Wait(_), None) => Ok(RETRY),
        }
    }

    async fn store(&self, old: Option<Secret>, certificates: &CertificateSet) -> Result<(), Error> {
        let mut entries: Vec<(&str, &[u8])> = certificates.retired.iter().map(|ca| (RETIRED_KEY, &ca[..])).collect();
        for (keys, issued) in [(SERVING_KEYS, Some(&certificates.serving)), (NEXT_KEYS, certificates.next.as_ref())] {
            let parts = issued.into_iter().flat_map(|it| [&it.certificate[..], &it.key, &it.authority]);
            entries.extend(keys.into_iter().zip(parts));
        }
        let new = SecretData::from_iter(entries).into_secret("Opaque");
        let written = match old {
            Some(old) => self.api.replace(Kind::Secret, &self.secret, &Secret { data: new.data, ..old }).await,
            None => {
                let labels = Some([("app.kubernetes.io/name".into(), "larder".into())].into());
                let metadata = ObjectMeta { name: Some(self.secret.name.clone()), labels, ..ObjectMeta::default() };
                self.api.create(Kind::Secret, &self.secret, &Secret { metadata, ..new }).await
            }
        };
        written.map(drop)
    }
}

fn read_certificates(secret: &SecretData) -> Option<CertificateSet> {
    let issued = |keys: [&str; 3]| {
        let [certificate, key, authority] = keys.map(|key| secret.bytes(key));
        Some(Issued { certificate: certificate?, key: key?, authority: authority? })
    };
    Some(CertificateSet { serving: issued(SERVING_KEYS)?, next: issued(NEXT_KEYS), retired: secret.bytes(RETIRED_KEY) })
}
