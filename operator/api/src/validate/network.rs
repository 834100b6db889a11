//! Rules for `tls`, `networkPolicy` and `service`.

use std::net::IpAddr;

use super::Findings;
use crate::{
    network::{LabelSelector, NetworkPolicy, SelectorOperator},
    redis::{ServiceConfig, ServiceType},
    tls::TlsConfig,
};

impl Findings {
    pub(super) fn network(&mut self, tls: Option<&TlsConfig>, policy: Option<&NetworkPolicy>) {
        if tls.is_some_and(|tls| tls.allow_plaintext && tls.require_client_certificate) {
            let cause = "lets clients with no certificate connect, despite requireClientCertificate";
            self.warning("spec.tls.allowPlaintext", cause, "remove it when all clients use TLS");
        }
        let Some(policy) = policy else { return };
        if policy.clients.is_empty() {
            self.warning("spec.networkPolicy.clients", "is empty, so this policy admits no client", "add a client");
        }
        for (index, client) in policy.clients.iter().enumerate() {
            let path = format!("spec.networkPolicy.clients[{index}]");
            client.pod_selector.iter().for_each(|it| self.selector(&format!("{path}.podSelector"), it));
            client.namespace_selector.iter().for_each(|it| self.selector(&format!("{path}.namespaceSelector"), it));
            let ranges = client.ip_block.iter().flat_map(|block| [&block.cidr].into_iter().chain(&block.except));
            self.ranges(&format!("{path}.ipBlock"), ranges);
        }
    }

    pub(super) fn service(&mut self, path: &str, service: &ServiceConfig) {
        self.labels(&format!("{path}.labels"), &service.labels);
        self.keys(&format!("{path}.annotations"), service.annotations.keys().map(|key| key.to_lowercase()));
        self.ranges(&format!("{path}.loadBalancerSourceRanges"), service.load_balancer_source_ranges.iter());
        self.keys(&format!("{path}.loadBalancerClass"), service.load_balancer_class.iter().cloned());
        if service.node_port.is_some() && service.service_type == ServiceType::ClusterIP {
            let fix = format!("set {path}.type to NodePort or LoadBalancer");
            self.error(format!("{path}.nodePort"), "has no effect with the type ClusterIP", fix);
        }
        let of_load_balancer = [
            ("loadBalancerSourceRanges", !service.load_balancer_source_ranges.is_empty()),
            ("loadBalancerClass", service.load_balancer_class.is_some()),
        ];
        if service.service_type != ServiceType::LoadBalancer {
            self.need_load_balancer(path, &of_load_balancer);
        }
    }

    /// Refuses each of the `fields` under `path` that is set.
    pub(super) fn need_load_balancer(&mut self, path: &str, fields: &[(&str, bool)]) {
        for (field, _) in fields.iter().filter(|(_, is_set)| *is_set) {
            let fix = format!("remove it, or set {path}.type to LoadBalancer");
            self.error(format!("{path}.{field}"), "is only for a load balancer", fix);
        }
    }

    pub(super) fn ranges<'a>(&mut self, path: &str, ranges: impl Iterator<Item = &'a String>) {
        for range in ranges.filter(|range| !is_cidr(range)) {
            self.error(path, format!("{range:?} is not a CIDR range"), "write it as in 192.0.2.0/24");
        }
    }

    fn selector(&mut self, path: &str, selector: &LabelSelector) {
        self.labels(&format!("{path}.matchLabels"), &selector.match_labels);
        for (index, it) in selector.match_expressions.iter().enumerate() {
            if matches!(it.operator, SelectorOperator::In | SelectorOperator::NotIn) == it.values.is_empty() {
                let fix = "give values for In and NotIn, and none for Exists and DoesNotExist";
                self.error(format!("{path}.matchExpressions[{index}].values"), "does not match the operator", fix);
            }
        }
    }
}

fn is_cidr(text: &str) -> bool {
    let parts = text.split_once('/').and_then(|(ip, bits)| ip.parse::<IpAddr>().ok().zip(bits.parse::<u8>().ok()));
    parts.is_some_and(|(ip, bits)| bits <= if ip.is_ipv4() { 32 } else { 128 })
}
