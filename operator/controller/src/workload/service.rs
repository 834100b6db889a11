//! The parts of Services that both kinds of cache share.

use std::net::IpAddr;

use k8s_openapi::{
    api::{
        core::v1::{Service, ServicePort, ServiceSpec},
        discovery::v1::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice},
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::api::ObjectMeta;
use larder_api::names::SLICE_MANAGER_LABEL;

use crate::kubernetes::{Child, Owner};

/// A service mesh goes by `app_protocol`.
pub fn service_port(name: &str, port: u16, app_protocol: &str) -> ServicePort {
    ServicePort {
        name: Some(name.into()),
        port: port.into(),
        target_port: Some(IntOrString::Int(port.into())),
        protocol: Some("TCP".into()),
        app_protocol: Some(app_protocol.into()),
        node_port: None,
    }
}

/// Gives each pod a DNS name, whether or not it is ready.
pub fn headless_service(owner: &Owner, name: &str, ports: Vec<ServicePort>) -> Child {
    let spec = ServiceSpec {
        cluster_ip: Some("None".into()),
        publish_not_ready_addresses: Some(true),
        selector: Some(owner.selector()),
        ports: Some(ports),
        ..ServiceSpec::default()
    };
    owner.child(name, Service { spec: Some(spec), ..Service::default() })
}

pub fn cluster_ip(service: Service) -> Option<IpAddr> {
    service.spec?.cluster_ip?.parse().ok()
}

/// Further DNS names under a headless Service.
pub struct NameAliases<'a> {
    pub service: &'a str,
    /// The name and number of one of its ports. CoreDNS publishes no name without a port.
    pub port: (&'a str, u16),
    /// Each host name, and what it resolves to.
    pub addresses: Vec<(String, IpAddr)>,
}

impl NameAliases<'_> {
    pub fn slice(&self) -> EndpointSlice {
        let endpoint = |(name, address): &(String, IpAddr)| Endpoint {
            hostname: Some(name.clone()),
            addresses: vec![address.to_string()],
            conditions: Some(EndpointConditions { ready: Some(true), ..EndpointConditions::default() }),
            ..Endpoint::default()
        };
        let labels = [("kubernetes.io/service-name", self.service), (SLICE_MANAGER_LABEL, larder_api::GROUP)]
            .map(|(name, value)| (name.into(), value.into()));
        let port = EndpointPort {
            name: Some(self.port.0.into()),
            port: Some(self.port.1.into()),
            protocol: Some("TCP".into()),
            app_protocol: None,
        };
        EndpointSlice {
            metadata: ObjectMeta { labels: Some(labels.into()), ..ObjectMeta::default() },
            address_type: if self.addresses.iter().all(|(_, address)| address.is_ipv4()) { "IPv4" } else { "IPv6" }
                .into(),
            endpoints: self.addresses.iter().map(endpoint).collect(),
            ports: Some(vec![port]),
        }
    }
}
