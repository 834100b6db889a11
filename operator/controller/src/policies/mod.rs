//! Larder's admission policies. The operator creates them, and not the chart: OLM cannot install one, and they must
//! outlive an uninstall, as the caches do.

mod crds;
mod routing;
mod spec;

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, ValidatingAdmissionPolicyBindingSpec,
    ValidatingAdmissionPolicySpec,
};
use kube::api::ObjectMeta;
use larder_api::rbac::{CRD_POLICY, ROUTING_POLICY};
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Duration, sleep},
};

use crate::{
    kubernetes::differences,
    runtime::{Api, Key, Kind, KnownKind, Result, watch},
};

const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Policy {
    name: &'static str,
    spec: fn() -> ValidatingAdmissionPolicySpec,
    /// What follows if it cannot be installed.
    without: &'static str,
}

pub const ROUTING: Policy =
    Policy { name: ROUTING_POLICY, spec: routing::policy, without: "a failover needs a running operator" };
pub const CRDS: Policy =
    Policy { name: CRD_POLICY, spec: crds::policy, without: "nothing keeps the CRDs from being deleted" };

impl Policy {
    /// Returns false if the operator is not allowed to, as when it serves only some namespaces and has no cluster-wide rights.
    pub async fn install(self, api: &Api) -> bool {
        self.retry(|| async move { self.apply(api).await.map(|()| true) }).await
    }

    /// For a canary, which leaves the policy to the current operator.
    pub async fn exists(self, api: &Api) -> bool {
        self.retry(|| async move {
            Ok(api.get_raw(Kind::ValidatingAdmissionPolicyBinding, &Key::global(self.name)).await?.is_some())
        })
        .await
    }

    /// Repairs the policy whenever someone edits or deletes it. Never returns.
    pub async fn keep(self, api: Api) {
        let changed = Notify::new();
        let watch = |kind| watch::one(&api, kind, Key::global(self.name), &changed);
        let repair = async {
            loop {
                changed.notified().await;
                self.install(&api).await;
                // Two versions of the operator may disagree about it during an upgrade.
                sleep(RETRY).await;
            }
        };
        futures::join!(watch(Kind::ValidatingAdmissionPolicy), watch(Kind::ValidatingAdmissionPolicyBinding), repair);
    }

    async fn retry<F: Future<Output = Result<bool>>>(self, attempt: impl Fn() -> F) -> bool {
        loop {
            match attempt().await {
                Ok(is_there) => return is_there,
                Err(error) if error.is_rejection() || error.code() == Some(404) => {
                    tracing::warn!(%error, "no admission policy {}, so {}", self.name, self.without);
                    return false;
                }
                Err(error) => tracing::warn!(%error, "cannot reach the admission policy {}", self.name),
            }
            sleep(RETRY).await;
        }
    }

    async fn apply(self, api: &Api) -> Result<()> {
        let labels = [("app.kubernetes.io/managed-by".into(), "larder".into())];
        let metadata =
            ObjectMeta { name: Some(self.name.into()), labels: Some(labels.into()), ..ObjectMeta::default() };
        let binding = ValidatingAdmissionPolicyBindingSpec {
            policy_name: Some(self.name.into()),
            validation_actions: Some(vec!["Deny".into()]),
            ..ValidatingAdmissionPolicyBindingSpec::default()
        };
        self.apply_one(
            api,
            ValidatingAdmissionPolicy { metadata: metadata.clone(), spec: Some((self.spec)()), status: None },
        )
        .await?;
        self.apply_one(api, ValidatingAdmissionPolicyBinding { metadata, spec: Some(binding) }).await
    }

    async fn apply_one<K: KnownKind>(self, api: &Api, object: K) -> Result<()> {
        let key = Key::global(self.name);
        let live = api.get_raw(K::KIND, &key).await?;
        if live.is_none_or(|live| !differences(&json!(object), &json!(live.parse())).is_empty()) {
            api.apply(K::KIND, &key, &object).await?;
        }
        Ok(())
    }
}
