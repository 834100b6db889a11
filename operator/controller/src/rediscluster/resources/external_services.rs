//! The Services for clients from outside the Kubernetes cluster.

use k8s_openapi::{
    api::core::v1::{Service, ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::api::ObjectMeta;
use larder_api::external::{External, ExternalType, PLACEHOLDER};
use larder_protocol::launch::{EXTERNAL_PORT, EXTERNAL_SENTINEL_PORT, REDIS_PORT, SENTINEL_PORT};

use crate::{
    kubernetes::{Child, Owner},
    workload::service_port,
};

const EXTERNAL_DNS: &str = "external-dns.alpha.kubernetes.io/hostname";

/// `targets` has the selector.
pub fn service(owner: &Owner, name: &str, spec: &External, targets: ServiceSpec, has_sentinel: bool) -> Child {
    let port = |name, port, target: u16| ServicePort {
        target_port: Some(IntOrString::Int(target.into())),
        ..service_port(name, port, "tcp")
    };
    let mut ports = vec![port("redis", REDIS_PORT, EXTERNAL_PORT)];
    ports.extend(has_sentinel.then(|| port("sentinel", SENTINEL_PORT, EXTERNAL_SENTINEL_PORT)));

    // One name for all node ports belongs to the nodes, and not to a Service.
    let owns_hostname = spec.service_type == ExternalType::LoadBalancer || !spec.shares_hostname();
    let hostname = spec.hostname_of(name).filter(|host| owns_hostname && host.parse::<std::net::IpAddr>().is_err());
    let own = spec.annotations.iter().map(|(key, value)| (key.clone(), value.replace(PLACEHOLDER, name)));
    let annotations = hostname.map(|host| (EXTERNAL_DNS.into(), host)).into_iter().chain(own).collect();
    let spec = ServiceSpec {
        type_: Some(format!("{:?}", spec.service_type)),
        ports: Some(ports),
        load_balancer_source_ranges: Some(spec.load_balancer_source_ranges.clone()).filter(|it| !it.is_empty()),
        load_balancer_class: spec.load_balancer_class.clone(),
        external_traffic_policy: spec.external_traffic_policy.map(|policy| format!("{policy:?}")),
        ..targets
    };
    let metadata = ObjectMeta { annotations: Some(annotations), ..ObjectMeta::default() };
    owner.child(name, Service { metadata, spec: Some(spec), status: None })
}
