//! The NetworkPolicy, for a cache that asks for one.

use larder_api::{names::Names, network::NetworkPolicy};
use larder_protocol::launch::PROBE_PORT;
use serde_json::{Value, json};

use crate::{
    reconcile::Pass,
    runtime::{Kind, Result},
};

/// The ports that each may reach.
pub struct Admission {
    pub clients: &'static [u16],
    pub peers: &'static [u16],
    pub operator: &'static [u16],
}

pub async fn tend(pass: &Pass, names: &Names, policy: Option<&NetworkPolicy>, admission: &Admission) -> Result<()> {
    let Some(policy) = policy else { return pass.remove(Kind::NetworkPolicy, names.base()).await };
    let own = json!({"matchLabels": pass.owner.selector()});
    // In any namespace, so that it can move. Its port takes only the cluster's own certificate.
    let operator = json!({"app.kubernetes.io/name": "larder", "app.kubernetes.io/component": "operator"});
    let ports = |ports: &[u16]| ports.iter().map(|port| json!({"port": port, "protocol": "TCP"})).collect::<Value>();
    let rules = [
        (json!(policy.clients), admission.clients),
        (json!([{"podSelector": own}]), admission.peers),
        (json!([{"namespaceSelector": {}, "podSelector": {"matchLabels": operator}}]), admission.operator),
    ];
    // In a rule, an empty list stands for everyone, or for every port.
    let rules = rules.into_iter().filter(|(from, to)| *from != json!([]) && !to.is_empty());
    // The kubelet, the API server and Prometheus have no label or address that could be known here.
    let probes = json!({"ports": ports(&[PROBE_PORT])});
    let rules: Vec<_> = rules.map(|(from, to)| json!({"from": from, "ports": ports(to)})).chain([probes]).collect();
    let spec = json!({"podSelector": own, "policyTypes": ["Ingress"], "ingress": rules});
    pass.apply(&pass.owner.child(Kind::NetworkPolicy, names.base(), json!({"spec": spec}))).await.map(drop)
}
