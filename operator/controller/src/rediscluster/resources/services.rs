//! The Services, and the ports that the NetworkPolicy opens.

use std::net::IpAddr;

use k8s_openapi::{
    api::core::v1::{Service, ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::api::ObjectMeta;
use larder_api::{
    names::{Names, SERVING_LABEL},
    redis::{RedisClusterSpec, ServiceConfig},
    standby::{self, Standby},
};
use larder_protocol::{
    launch::{
        AGENT_PORT, BUS_PORT, EXTERNAL_PORT, EXTERNAL_SENTINEL_PORT, PEER_PORT, PROBE_PORT, REDIS_PORT, REDIS_TLS_PORT,
        SENTINEL_PORT, SENTINEL_TLS_PORT, STANDBY_PORT,
    },
    record::POD_NAME_LABEL,
};

use crate::{
    kubernetes::{Child, Owner},
    rediscluster::credentials::Ports,
    workload::{AllowedPorts, NameAliases, headless_service, service_port},
};

const ALLOWED_PORTS: AllowedPorts = AllowedPorts {
    clients: &[REDIS_PORT, REDIS_TLS_PORT, SENTINEL_PORT, SENTINEL_TLS_PORT],
    peers: &[REDIS_PORT, REDIS_TLS_PORT, AGENT_PORT, BUS_PORT, PEER_PORT],
    operator: &[AGENT_PORT],
    anyone: &[],
};

const ALLOWED_PORTS_WITH_EXTERNAL: AllowedPorts = AllowedPorts {
    clients: &[REDIS_PORT, REDIS_TLS_PORT, SENTINEL_PORT, SENTINEL_TLS_PORT, EXTERNAL_PORT, EXTERNAL_SENTINEL_PORT],
    ..ALLOWED_PORTS
};

pub fn allowed_ports(spec: &RedisClusterSpec) -> AllowedPorts {
    let for_clients = if spec.external.is_some() { ALLOWED_PORTS_WITH_EXTERNAL } else { ALLOWED_PORTS };
    AllowedPorts { anyone: if spec.standby.is_some() { &[STANDBY_PORT] } else { &[] }, ..for_clients }
}

/// The most that an EndpointSlice can have.
pub const MAX_ENDPOINTS: usize = 1000;

/// The headless Service, by which the pods find each other.
pub fn pods(owner: &Owner, names: &Names, spec: &RedisClusterSpec, open: Ports) -> Child {
    let mut ports = redis_ports(open);
    let between_shards = || vec![service_port("bus", BUS_PORT, "tcp"), service_port("peers", PEER_PORT, "tls")];
    ports.extend(if spec.shards.is_some() { between_shards() } else { sentinel_ports(open) });
    ports.extend([service_port("agent", AGENT_PORT, "tls"), service_port("probes", PROBE_PORT, "http")]);
    // A headless Service cannot map one port to another.
    ports.retain(|port| port.target_port == Some(IntOrString::Int(port.port)));
    headless_service(owner, &names.pods_service(), ports)
}

pub fn of_pod(owner: &Owner, name: &str, pod: Option<&str>, open: Ports) -> Child {
    let spec =
        ServiceSpec { type_: Some("ClusterIP".into()), ports: Some(redis_ports(open)), ..for_pod(owner, pod, true) };
    owner.child(name, Service { spec: Some(spec), ..Service::default() })
}

/// Selects one pod. For a pod that has been removed, it selects every ready pod instead: a client that never reloads the
/// cluster's layout goes on using the Service, and is then redirected.
pub fn for_pod(owner: &Owner, pod: Option<&str>, in_shard: bool) -> ServiceSpec {
    let serving = (pod.is_some() && in_shard).then_some((SERVING_LABEL, "true"));
    let own = pod.map(|pod| (POD_NAME_LABEL, pod)).into_iter().chain(serving);
    ServiceSpec {
        selector: Some(
            owner.selector().into_iter().chain(own.map(|(key, value)| (key.into(), value.into()))).collect(),
        ),
        // Readiness lags behind a failover, and is lost when a node cannot reach the API server.
        publish_not_ready_addresses: pod.map(|_| true),
        ..ServiceSpec::default()
    }
}

/// The names are under the headless Service, since users' certificates cover all of those.
pub fn pod_names(owner: &Owner, names: &Names, addresses: Vec<(String, IpAddr)>) -> Child {
    let aliases = NameAliases { service: &names.pods_service(), port: ("redis", REDIS_PORT), addresses };
    owner.child(&names.pod_names_slice(), aliases.slice())
}

pub fn for_writes(owner: &Owner, is_routed: bool) -> ServiceSpec {
    match is_routed {
        // Any pod can tell a client where the slots are.
        false => ServiceSpec { selector: Some(owner.selector()), ..ServiceSpec::default() },
        // Routing sets the selector from the Lease, which knows the primary sooner than a readiness probe does.
        true => ServiceSpec { publish_not_ready_addresses: Some(true), ..ServiceSpec::default() },
    }
}

pub fn write(owner: &Owner, names: &Names, spec: &RedisClusterSpec, open: Ports, is_routed: bool) -> Child {
    let mut ports = redis_ports(open);
    ports[0].node_port = spec.service.as_ref().and_then(|service| service.node_port);
    with_options(
        owner,
        names.base(),
        spec.service.as_ref(),
        ServiceSpec { ports: Some(ports), ..for_writes(owner, is_routed) },
    )
}

/// Selects every ready pod, the primary too, so that reads go on when it is alone.
pub fn read(owner: &Owner, names: &Names, spec: &RedisClusterSpec, open: Ports) -> Child {
    let targets =
        ServiceSpec { selector: Some(owner.selector()), ports: Some(redis_ports(open)), ..ServiceSpec::default() };
    // It gets no second owner, so that it shows how the cluster was deleted.
    with_options(&Owner { hold: None, ..owner.clone() }, &names.read_service(), spec.service.as_ref(), targets)
}

pub fn sentinel(owner: &Owner, names: &Names, open: Ports) -> Child {
    let spec = ServiceSpec {
        type_: Some("ClusterIP".into()),
        selector: Some(owner.selector()),
        ports: Some(sentinel_ports(open)),
        ..ServiceSpec::default()
    };
    owner.child(&names.sentinel_service(), Service { spec: Some(spec), ..Service::default() })
}

/// For the peer. Any ready pod passes a request on to the one that it is for.
pub fn standby(owner: &Owner, names: &Names, spec: &Standby) -> Child {
    let port = ServicePort {
        target_port: Some(IntOrString::Int(STANDBY_PORT.into())),
        node_port: spec.service.as_ref().and_then(|service| service.node_port),
        ..service_port("standby", standby::PORT, "tls")
    };
    let targets = ServiceSpec { selector: Some(owner.selector()), ports: Some(vec![port]), ..ServiceSpec::default() };
    with_options(owner, &names.standby_service(), spec.service.as_ref(), targets)
}

fn with_options(owner: &Owner, name: &str, options: Option<&ServiceConfig>, targets: ServiceSpec) -> Child {
    let options = options.cloned().unwrap_or_default();
    let metadata =
        ObjectMeta { annotations: Some(options.annotations), labels: Some(options.labels), ..ObjectMeta::default() };
    let spec = ServiceSpec {
        type_: Some(format!("{:?}", options.service_type)),
        load_balancer_source_ranges: Some(options.load_balancer_source_ranges).filter(|ranges| !ranges.is_empty()),
        load_balancer_class: options.load_balancer_class,
        ..targets
    };
    owner.child(name, Service { metadata, spec: Some(spec), status: None })
}

fn redis_ports(open: Ports) -> Vec<ServicePort> {
    plain_and_tls("redis", REDIS_PORT, REDIS_TLS_PORT, open)
}

fn sentinel_ports(open: Ports) -> Vec<ServicePort> {
    plain_and_tls("sentinel", SENTINEL_PORT, SENTINEL_TLS_PORT, open)
}

/// If plaintext is off, the usual port leads to the TLS port too.
fn plain_and_tls(name: &str, plain: u16, tls: u16, open: Ports) -> Vec<ServicePort> {
    // `tcp` makes a service mesh pass the bytes through. Its Redis filters know neither replication nor every command.
    let target = if open.plain { plain } else { tls };
    let usual = ServicePort { target_port: Some(IntOrString::Int(target.into())), ..service_port(name, plain, "tcp") };
    [usual].into_iter().chain(open.tls.then(|| service_port(&format!("{name}-tls"), tls, "tcp"))).collect()
}
