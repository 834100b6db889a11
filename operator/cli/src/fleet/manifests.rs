//! The objects that install Larder through OLM. `fleet rollout` applies them, and `fleet render` writes them. No I/O.

use serde_json::{Value, json};

use super::config::Ring;

pub const NAME: &str = "larder";

pub struct OlmManifests {
    pub namespace: Value,
    pub group: Value,
    pub source: Value,
    pub subscription: Value,
}

impl OlmManifests {
    pub fn new(namespace: &str, ring: &Ring, catalog: &str) -> Self {
        let object = |version: &str, kind: &str, spec: Value| {
            let metadata = json!({"name": NAME, "namespace": namespace});
            json!({"apiVersion": format!("operators.coreos.com/{version}"), "kind": kind, "metadata": metadata, "spec": spec})
        };
        let source = json!({"sourceType": "grpc", "image": catalog, "displayName": "Larder", "grpcPodConfig": {"securityContextConfig": "restricted"}});
        let subscription = json!({"name": NAME, "channel": ring.channel, "source": NAME, "sourceNamespace": namespace});
        Self {
            namespace: json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
            // An OperatorGroup without target namespaces selects all namespaces.
            group: object("v1", "OperatorGroup", json!({})),
            source: object("v1alpha1", "CatalogSource", source),
            subscription: object("v1alpha1", "Subscription", subscription),
        }
    }
}
