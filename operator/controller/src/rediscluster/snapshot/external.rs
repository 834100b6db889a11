//! The addresses at which clients from outside the Kubernetes cluster reach the cache.

use std::{collections::BTreeSet, net::IpAddr};

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use larder_api::external::{External, ExternalType};
use larder_protocol::{
    external::{Address, ExternalSettings},
    launch::{REDIS_PORT, SENTINEL_PORT, external_service},
};

use super::cluster::Snapshot;

/// How many addresses of nodes the certificate keeps after the pods have left them.
const FORMER_NODES: usize = 64;

/// What Kubernetes has given a Service for outside clients.
#[derive(Clone, Debug, Default)]
pub struct ExternalService {
    /// The load balancer's host name or IP address.
    pub ingress: Option<String>,
    /// Each port, with its node port.
    pub ports: Vec<(u16, Option<u16>)>,
    pub source_ranges: Vec<String>,
}

impl From<Service> for ExternalService {
    fn from(Service { spec, status, .. }: Service) -> Self {
        let ingress = status.and_then(|status| status.load_balancer?.ingress?.into_iter().next());
        let ServiceSpec { ports, load_balancer_source_ranges, .. } = spec.unwrap_or_default();
        Self {
            ingress: ingress.and_then(|ingress| ingress.hostname.or(ingress.ip)),
            source_ranges: load_balancer_source_ranges.unwrap_or_default(),
            ports: ports.iter().flatten().map(|it| (it.port as u16, it.node_port.map(|port| port as u16))).collect(),
        }
    }
}

impl ExternalService {
    /// `node` is asked only for a node port without a host name.
    fn address(&self, name: &str, spec: &External, node: impl FnOnce() -> Option<String>) -> Option<Address> {
        let is_node_port = spec.service_type == ExternalType::NodePort;
        let port = |wanted| {
            let (port, node_port) = self.ports.iter().find(|(port, _)| *port == wanted)?;
            if is_node_port { *node_port } else { Some(*port) }
        };
        let host = match is_node_port {
            true => spec.hostname_of(name).or_else(node)?,
            // A host name leads nowhere until its load balancer exists.
            false => self.ingress.clone().map(|ingress| spec.hostname_of(name).unwrap_or(ingress))?,
        };
        Some(Address { host, port: port(REDIS_PORT)?, sentinel_port: port(SENTINEL_PORT) })
    }
}

impl Snapshot {
    /// The Service for outside clients that leads to this pod.
    pub fn external_service_of(&self, pod: &str) -> String {
        pod.replacen(self.names.base(), &external_service(self.names.base()), 1)
    }

    /// As the agents were last told.
    pub fn external_settings(&self) -> Option<&ExternalSettings> {
        self.settings()?.external.as_ref()
    }

    /// As the Services have them now. A pod that was removed keeps its address for as long as it keeps its Service.
    pub fn external_addresses(&self, spec: &External) -> ExternalSettings {
        let (base, before) = (self.names.base(), self.external_settings());
        let (entry, mut now) = (external_service(base), ExternalSettings::default());
        for (name, service) in &self.external_services {
            if *name == entry {
                now.entry = service.address(name, spec, || self.entry_node());
                continue;
            }
            let pod = name.replacen(&entry, base, 1);
            // Any node would do, but the pod's own cannot fail without the pod.
            let own_node = self.pod(&pod).and_then(|pod| pod.node_address).map(|address| address.to_string());
            let node = || own_node.or_else(|| before?.pods.get(&pod).map(|address| address.host.clone()));
            now.pods.extend(service.address(name, spec, node).map(|address| (pod.clone(), address)));
        }
        ExternalSettings { plaintext: spec.allow_plaintext, ..now }
    }

    /// A node with a ready pod. Applications must reload their Secret when it changes, so it stays through a rollout.
    fn entry_node(&self) -> Option<String> {
        let ready = Vec::from_iter(self.pods().filter(|pod| pod.ready).filter_map(|pod| pod.node_address));
        let before = self.external_settings().and_then(|it| it.entry.as_ref()?.host.parse::<IpAddr>().ok());
        let stays = |node: &IpAddr| ready.is_empty() || ready.contains(node) || self.previous.common.is_changing();
        before.filter(stays).or(ready.first().copied()).map(|address| address.to_string())
    }

    /// The hosts that Larder's certificate must cover for outside clients.
    pub fn external_hosts(&self, spec: &External) -> BTreeSet<String> {
        let ExternalSettings { entry, pods, .. } = self.external_addresses(spec);
        let mut hosts = BTreeSet::from_iter(entry.into_iter().chain(pods.into_values()).map(|address| address.host));
        if spec.service_type == ExternalType::NodePort && spec.hostname.is_none() {
            // A node port works on every node, and clients keep the address that they were once told.
            let served = self.system_secret.as_ref().and_then(|it| it.certificate.as_ref()?.server.leaf());
            let former = served.into_iter().flat_map(|leaf| leaf.hosts);
            let former = former.filter(|host| host.parse::<IpAddr>().is_ok() && !hosts.contains(host));
            hosts.extend(Vec::from_iter(former.take(FORMER_NODES)));
        }
        hosts
    }

    /// A pod to which no slot may move, since the outside clients that are being served could not follow.
    pub fn pod_without_external_address(&self) -> Option<&String> {
        let known = &self.external_settings().filter(|external| !external.pods.is_empty())?.pods;
        let stays = |pod: &&String| self.names.shard_of(pod).is_some_and(|shard| shard < self.wanted_groups());
        self.settings()?.pods.iter().filter(stays).find(|pod| !known.contains_key(*pod))
    }
}
