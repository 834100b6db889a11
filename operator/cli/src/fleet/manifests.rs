//! The objects that install Larder through OLM. `fleet rollout` applies them, and `fleet render` writes them. No I/O.

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    api::{ObjectMeta, TypeMeta},
    core::Object,
};

use super::{
    config::Ring,
    olm::{CatalogSource, CatalogSourceSpec, GrpcPodConfig, NoFields, OperatorGroup, Subscription, SubscriptionSpec},
};

pub const NAME: &str = "larder";

pub struct OlmManifests {
    pub namespace: Namespace,
    pub group: OperatorGroup,
    pub source: CatalogSource,
    pub subscription: Subscription,
}

impl OlmManifests {
    pub fn new(namespace: &str, ring: &Ring, catalog: &str) -> Self {
        let source = CatalogSourceSpec {
            source_type: "grpc".into(),
            image: catalog.into(),
            display_name: "Larder".into(),
            grpc_pod_config: GrpcPodConfig { security_context_config: "restricted".into() },
        };
        let subscription = SubscriptionSpec {
            name: NAME.into(),
            channel: ring.channel.clone(),
            source: NAME.into(),
            source_namespace: namespace.into(),
            others: Default::default(),
        };
        let metadata = ObjectMeta { name: Some(namespace.into()), ..ObjectMeta::default() };
        Self {
            namespace: Namespace { metadata, ..Namespace::default() },
            // An OperatorGroup without target namespaces selects all namespaces.
            group: olm_object("v1", "OperatorGroup", namespace, NoFields {}),
            source: olm_object("v1alpha1", "CatalogSource", namespace, source),
            subscription: olm_object("v1alpha1", "Subscription", namespace, subscription),
        }
    }
}

fn olm_object<Spec: Clone, Status: Clone>(
    version: &str,
    kind: &str,
    namespace: &str,
    spec: Spec,
) -> Object<Spec, Status> {
    Object {
        types: Some(TypeMeta { api_version: format!("operators.coreos.com/{version}"), kind: kind.into() }),
        metadata: ObjectMeta { name: Some(NAME.into()), namespace: Some(namespace.into()), ..ObjectMeta::default() },
        spec,
        status: None,
    }
}
