//! The NetworkPolicy, for a cache that asks for one.

use k8s_openapi::{
    api::networking::v1::{
        IPBlock, NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
        util::intstr::IntOrString,
    },
};
use larder_api::{names::Names, network};
use larder_protocol::launch::PROBE_PORT;

use crate::kubernetes::{Child, Owner};

/// The ports that each kind of caller may reach.
pub struct AllowedPorts {
    pub clients: &'static [u16],
    /// For the cache's own pods.
    pub peers: &'static [u16],
    pub operator: &'static [u16],
    /// Ports that admit only a certificate, and whose callers have no address known here.
    pub anyone: &'static [u16],
}

pub fn network_policy(owner: &Owner, names: &Names, policy: &network::NetworkPolicy, allowed: &AllowedPorts) -> Child {
    let own_pods = owner.selector_of(names);
    let peers = NetworkPolicyPeer { pod_selector: Some(own_pods.clone()), ..NetworkPolicyPeer::default() };
    let rules = [
        (policy.clients.iter().map(client).collect(), allowed.clients),
        (vec![peers], allowed.peers),
        (vec![operator()], allowed.operator),
    ];
    // In a rule, an empty list would stand for everyone, or for every port.
    let rules = rules.into_iter().filter(|(from, ports)| !from.is_empty() && !ports.is_empty());
    // The probe port is open to all: the kubelet, the API server and Prometheus have no label or address known here.
    let rules = rules
        .map(|(from, ports)| rule(Some(from), ports))
        .chain([rule(None, &[&[PROBE_PORT], allowed.anyone].concat())]);
    let spec = NetworkPolicySpec {
        pod_selector: Some(own_pods),
        policy_types: Some(vec!["Ingress".into()]),
        ingress: Some(rules.collect()),
        egress: None,
    };
    owner.child(names.base(), NetworkPolicy { spec: Some(spec), ..NetworkPolicy::default() })
}

fn rule(from: Option<Vec<NetworkPolicyPeer>>, ports: &[u16]) -> NetworkPolicyIngressRule {
    let port = |port: &u16| NetworkPolicyPort {
        port: Some(IntOrString::Int((*port).into())),
        protocol: Some("TCP".into()),
        end_port: None,
    };
    NetworkPolicyIngressRule { from, ports: Some(ports.iter().map(port).collect()) }
}

/// The operator in any namespace, so that it can be moved. The agent's port still demands the cache's own certificate.
fn operator() -> NetworkPolicyPeer {
    let labels = [("app.kubernetes.io/name", "larder"), ("app.kubernetes.io/component", "operator")];
    NetworkPolicyPeer {
        namespace_selector: Some(LabelSelector::default()),
        pod_selector: Some(LabelSelector {
            match_labels: Some(labels.map(|(name, value)| (name.into(), value.into())).into()),
            match_expressions: None,
        }),
        ip_block: None,
    }
}

fn client(client: &network::NetworkPeer) -> NetworkPolicyPeer {
    NetworkPolicyPeer {
        pod_selector: client.pod_selector.as_ref().map(selector),
        namespace_selector: client.namespace_selector.as_ref().map(selector),
        ip_block: client.ip_block.clone().map(|block| IPBlock { cidr: block.cidr, except: unless_empty(block.except) }),
    }
}

fn selector(selector: &network::LabelSelector) -> LabelSelector {
    let requirement = |expression: &network::LabelRequirement| LabelSelectorRequirement {
        key: expression.key.clone(),
        operator: format!("{:?}", expression.operator),
        values: unless_empty(expression.values.clone()),
    };
    LabelSelector {
        match_labels: Some(selector.match_labels.clone()).filter(|labels| !labels.is_empty()),
        match_expressions: unless_empty(selector.match_expressions.iter().map(requirement).collect()),
    }
}

fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}
