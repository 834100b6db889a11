//! Rules for `external`.

use std::net::IpAddr;

use super::Findings;
use crate::{
    external::{External, ExternalType, MAX_PODS, PLACEHOLDER, TrafficPolicy},
    redis::RedisClusterSpec,
};

const MAX_LABEL: usize = 63;

impl Findings {
    pub(super) fn external(&mut self, spec: &RedisClusterSpec) {
        let Some(external) = &spec.external else { return };
        self.protection(spec, external);
        self.hostname(spec, external);
        self.keys("spec.external.annotations", external.annotations.keys().map(|key| key.to_lowercase()));
        self.ranges("spec.external.loadBalancerSourceRanges", external.load_balancer_source_ranges.iter());
        self.keys("spec.external.loadBalancerClass", external.load_balancer_class.iter().cloned());
        let of_load_balancer = [
            ("loadBalancerSourceRanges", !external.load_balancer_source_ranges.is_empty()),
            ("loadBalancerClass", external.load_balancer_class.is_some()),
            ("externalTrafficPolicy", external.external_traffic_policy == Some(TrafficPolicy::Local)),
        ];
        if external.service_type != ExternalType::LoadBalancer {
            self.need_load_balancer("spec.external", &of_load_balancer);
        }
        let pods = spec.replicas.saturating_mul(spec.shards.unwrap_or(1));
        if pods > MAX_PODS {
            let cause = format!("is for at most {MAX_PODS} pods, and this cache has {pods}");
            self.error("spec.external", cause, "lower spec.shards or spec.replicas");
        }
        if spec.setting("cluster-preferred-endpoint-type").is_some_and(|it| !it.eq_ignore_ascii_case("hostname")) {
            let cause = "would hide from the agent which pod an outside client is redirected to";
            self.error("spec.config[cluster-preferred-endpoint-type]", cause, "remove it, or spec.external");
        }
    }

    fn protection(&mut self, spec: &RedisClusterSpec, external: &External) {
        if spec.tls.is_none() && !external.allow_plaintext {
            let fix = "add `tls: {}`, or set spec.external.allowPlaintext to true";
            self.error("spec.external", "would send passwords and data out of the cluster unencrypted", fix);
        }
        if external.allow_plaintext && spec.tls.as_ref().is_some_and(|tls| tls.require_client_certificate) {
            let cause = "lets clients with no certificate connect, despite requireClientCertificate";
            self.warning("spec.external.allowPlaintext", cause, "remove it when all clients use TLS");
        }
        let anonymous = [
            ("auth", spec.allows_anonymous()),
            ("sentinel", spec.sentinel.as_ref().is_some_and(|sentinel| sentinel.allow_anonymous)),
        ];
        for (field, is_set) in anonymous {
            if is_set && !external.allow_anonymous {
                let fix = "remove it, or set spec.external.allowAnonymous to true";
                self.error(
                    format!("spec.{field}.allowAnonymous"),
                    "would let outside clients in without a password",
                    fix,
                );
            }
        }
        if spec.network_policy.as_ref().is_some_and(|policy| policy.clients.iter().all(|it| it.ip_block.is_none())) {
            let fix = "add an ipBlock for the nodes or, with externalTrafficPolicy Local, for the clients";
            self.warning("spec.networkPolicy.clients", "has no ipBlock, so it admits no outside client", fix);
        }
    }

    fn hostname(&mut self, spec: &RedisClusterSpec, external: &External) {
        const PATH: &str = "spec.external.hostname";
        let Some(template) = &external.hostname else { return };
        let is_label = |label: &str| {
            (1..=MAX_LABEL).contains(&label.len())
                && label.trim_matches('-') == label
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        // A Service's name can fill a label, so nothing may be added to it. Only one fits into the 253 characters.
        let mut labels = template.split('.').filter(|label| *label != PLACEHOLDER);
        let is_name = labels.all(is_label) && template.matches(PLACEHOLDER).count() <= 1;
        if !is_name && template.parse::<IpAddr>().is_err() {
            let fix = format!("write it as in {PLACEHOLDER}.cache.example.com, with no scheme or port");
            self.error(PATH, format!("{template:?} is not a host name"), fix);
        } else if external.shares_hostname()
            && external.service_type == ExternalType::LoadBalancer
            && spec.announces_pods()
        {
            let fix = format!("put {PLACEHOLDER} in it, as in {PLACEHOLDER}.{template}");
            self.error(PATH, "is one name, but each pod gets a load balancer", fix);
        }
    }
}
