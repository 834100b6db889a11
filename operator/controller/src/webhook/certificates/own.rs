//! Keeps the operator's own certificate in a Secret, and its CAs where the API server looks for them.
//!
//! Every replica does this, leader or not, since none can be ready without a certificate. Each write is a
//! compare-and-swap.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::Timestamp;
use larder_api::webhook::{CONFIGURATION, CONVERTED_CRD, INJECT_CA, OWN_SECRET, SERVICE};
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    Serving,
    issue::Issued,
    rotation::{Keyring, Situation, Step},
};
use crate::{
    args::Webhooks,
    reconcile::{secret, secret_entry},
    runtime::{Api, Error, Key, Kind, http::Hold, watch},
};

const RETRY: Duration = Duration::from_secs(2);
/// A timer does not notice that the wall clock has jumped.
const LONGEST_WAIT: i64 = 3600;

const SERVING_KEYS: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];
const NEXT_KEYS: [&str; 3] = ["next-tls.crt", "next-tls.key", "next-ca.crt"];
const RETIRED_KEY: &str = "retired-ca.crt";

pub struct Keeper {
    api: Api,
    secret: Key,
    lifetime: i64,
    serving: Arc<Serving>,
    in_use: Option<Issued>,
    /// The keyring whose bundle was last seen in every target, and since when.
    trusted: Option<(Keyring, Instant)>,
}

fn targets() -> [(Kind, Key); 2] {
    [
        (Kind::ValidatingWebhookConfiguration, Key::global(CONFIGURATION)),
        (Kind::CustomResourceDefinition, Key::global(CONVERTED_CRD)),
    ]
}

impl Keeper {
    pub fn new(api: Api, namespace: &str, options: &Webhooks, serving: Arc<Serving>) -> Self {
        let secret = Key { namespace: namespace.into(), name: OWN_SECRET.into() };
        let lifetime = options.webhook_certificate_seconds.into();
        Self { api, secret, lifetime, serving, in_use: None, trusted: None }
    }

    pub async fn run(mut self, hold: Hold) {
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
            found.extend(self.api.get(kind, &key).await?.map(|target| (kind, key, target)));
        }
        let stored = self.api.get(Kind::Secret, &self.secret).await?;
        let keyring = stored.as_ref().and_then(read_keyring);

        let patches = |keyring: &Keyring| -> Vec<_> {
            let bundle = BASE64_STANDARD.encode(keyring.bundle());
            let patch = |target| injection(target, &self.secret.namespace, &bundle);
            found.iter().filter_map(|(kind, key, target)| Some((*kind, key, patch(target)?))).collect()
        };
        let patches = keyring.as_ref().map(patches).unwrap_or_default();
        self.trusted.take_if(|(trusted, _)| Some(&*trusted) != keyring.as_ref() || !patches.is_empty());
        let situation = Situation {
            host: &format!("{SERVICE}.{}.svc", self.secret.namespace),
            lifetime: self.lifetime,
            now: Timestamp::now().as_second(),
            trusted_for: self.trusted.as_ref().map_or(0, |(_, since)| since.elapsed().as_secs() as i64),
            in_use: self.in_use.as_ref(),
        };
        match (situation.step(keyring.as_ref())?, keyring) {
            (Step::Wait(seconds), Some(keyring)) => {
                self.serving.put(&keyring.serving.certificate, &keyring.serving.key)?;
                self.in_use = Some(keyring.serving.clone());
                for (kind, key, patch) in patches {
                    self.api.apply(kind, key, &patch).await?;
                    tracing::info!(%kind, name = key.name, "updated the CAs that the API server trusts");
                }
                self.trusted.get_or_insert((keyring, Instant::now()));
                Ok(Duration::from_secs(seconds.min(LONGEST_WAIT) as u64))
            }
            (Step::Store(keyring, why), _) => {
                self.store(stored, &keyring).await?;
                tracing::info!(secret = self.secret.name, "{why}");
                Ok(Duration::ZERO)
            }
            (Step::Wait(_), None) => Ok(RETRY),
        }
    }

    async fn store(&self, old: Option<Value>, keyring: &Keyring) -> Result<Value, Error> {
        let mut entries: Vec<(&str, &[u8])> = keyring.retired.iter().map(|ca| (RETIRED_KEY, &ca[..])).collect();
        for (keys, issued) in [(SERVING_KEYS, Some(&keyring.serving)), (NEXT_KEYS, keyring.next.as_ref())] {
            let parts = issued.into_iter().flat_map(|it| [&it.certificate[..], &it.key, &it.authority]);
            entries.extend(keys.into_iter().zip(parts));
        }
        let mut new = secret("Opaque", &entries);
        match old {
            Some(mut old) => {
                old["data"] = new["data"].take();
                self.api.replace(Kind::Secret, &self.secret, &old).await
            }
            None => {
                new["metadata"] = json!({"name": self.secret.name, "labels": {"app.kubernetes.io/name": "larder"}});
                self.api.create(Kind::Secret, &self.secret, &new).await
            }
        }
    }
}

fn read_keyring(secret: &Value) -> Option<Keyring> {
    let issued = |keys: [&str; 3]| {
        let [certificate, key, authority] = keys.map(|key| secret_entry(secret, key));
        Some(Issued { certificate: certificate?, key: key?, authority: authority? })
    };
    Some(Keyring {
        serving: issued(SERVING_KEYS)?,
        next: issued(NEXT_KEYS),
        retired: secret_entry(secret, RETIRED_KEY),
    })
}

/// What to apply so that the target trusts the bundle, unless it does or no longer asks for it.
fn injection(target: &Value, namespace: &str, bundle: &str) -> Option<Value> {
    let is_asked = target["metadata"]["annotations"][INJECT_CA] == namespace;
    let is_stale = |webhook: &&Value| is_asked && webhook.is_object() && webhook["clientConfig"]["caBundle"] != bundle;
    let (trust, meta) = (json!({"caBundle": bundle}), &target["metadata"]);
    let metadata = json!({"name": meta["name"], "uid": meta["uid"], "resourceVersion": meta["resourceVersion"]});
    let mut patch = json!({"apiVersion": target["apiVersion"], "kind": target["kind"], "metadata": metadata});
    if let Some(webhooks) = target["webhooks"].as_array() {
        webhooks.iter().find(is_stale)?;
        patch["webhooks"] = webhooks.iter().map(|it| json!({"name": it["name"], "clientConfig": trust})).collect();
    } else {
        Some(&target["spec"]["conversion"]["webhook"]).filter(is_stale)?;
        patch["spec"] = json!({"conversion": {"webhook": {"clientConfig": trust}}});
    }
    Some(patch)
}
