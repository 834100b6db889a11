//! Puts the operator's CAs into the two objects that tell the API server how to call the webhooks.

use k8s_openapi::ByteString;
use kube::{api::ObjectMeta, core::TypeMeta};
use larder_api::webhook::{CONFIGURATION, CONVERTED_CRD, INJECT_CA};
use serde::{Deserialize, Serialize};

use crate::runtime::{Key, Kind};

pub fn targets() -> [(Kind, Key); 2] {
    [
        (Kind::ValidatingWebhookConfiguration, Key::global(CONFIGURATION)),
        (Kind::CustomResourceDefinition, Key::global(CONVERTED_CRD)),
    ]
}

/// A ValidatingWebhookConfiguration or a CRD, reduced to its CA bundles. Kubernetes's own types have required fields,
/// and applying those would take them over from Helm.
#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    #[serde(flatten)]
    types: TypeMeta,
    metadata: ObjectMeta,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    webhooks: Vec<Webhook>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spec: Option<CrdSpec>,
}

#[derive(Clone, Serialize, Deserialize)]
struct CrdSpec {
    conversion: Option<Conversion>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Conversion {
    webhook: Option<Webhook>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(default)]
    client_config: ClientConfig,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientConfig {
    ca_bundle: Option<ByteString>,
}

impl Target {
    /// What to apply so that the target trusts the bundle. Returns `None` if it does already, or if it does not ask the
    /// operator in this namespace for its CAs.
    pub fn patch_to_trust(&self, bundle: &[u8], namespace: &str) -> Option<Self> {
        let ObjectMeta { name, uid, resource_version, annotations, .. } = self.metadata.clone();
        annotations?.get(INJECT_CA).filter(|asked| *asked == namespace)?;
        let mut patch =
            Self { metadata: ObjectMeta { name, uid, resource_version, ..ObjectMeta::default() }, ..self.clone() };
        let conversion = patch.spec.as_mut().and_then(|spec| spec.conversion.as_mut()?.webhook.as_mut());
        let mut is_stale = false;
        for webhook in patch.webhooks.iter_mut().chain(conversion) {
            let old = webhook.client_config.ca_bundle.replace(ByteString(bundle.into()));
            is_stale |= old.is_none_or(|old| old.0 != bundle);
        }
        is_stale.then_some(patch)
    }
}
