//! The parts of Services that both kinds of cache share.

use k8s_openapi::{
    api::core::v1::{Service, ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};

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
