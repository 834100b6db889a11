use larder_api::{names::Names, redis::RedisClusterSpec};
use larder_protocol::launch::{
    AGENT_PORT, BUS_PORT, PROBE_PORT, REDIS_PORT, REDIS_TLS_PORT, SENTINEL_PORT, SENTINEL_TLS_PORT,
};
use serde_json::{Value, json};

use crate::{
    reconcile::{Child, Owner, service_port},
    redis::ports::Ports,
    runtime::Kind,
    workload::network::Admission,
};

pub const ADMISSION: Admission = Admission {
    clients: &[REDIS_PORT, REDIS_TLS_PORT, SENTINEL_PORT, SENTINEL_TLS_PORT],
    peers: &[REDIS_PORT, REDIS_TLS_PORT, AGENT_PORT, BUS_PORT],
    operator: &[AGENT_PORT],
};

fn ports_of(name: &str, [usual, encrypted]: [u16; 2], open: Ports) -> Vec<Value> {
    // `tcp`, so that a mesh passes the bytes on: its Redis filters know neither replication nor every command.
    let mut ports = vec![service_port(name, usual, "tcp")];
    if !open.plain {
        ports[0]["targetPort"] = json!(encrypted);
    }
    ports.extend(open.tls.then(|| service_port(&format!("{name}-tls"), encrypted, "tcp")));
    ports
}

pub fn all(owner: &Owner, names: &Names, spec: &RedisClusterSpec, open: Ports) -> Vec<Child> {
    let redis = ports_of("redis", [REDIS_PORT, REDIS_TLS_PORT], open);
    let sentinel = ports_of("sentinel", [SENTINEL_PORT, SENTINEL_TLS_PORT], open);
    let own = [service_port("agent", AGENT_PORT, "tls"), service_port("probes", PROBE_PORT, "http")];
    let second = if spec.shards.is_some() { vec![service_port("bus", BUS_PORT, "tcp")] } else { sentinel.clone() };
    let mut every_port = [&redis[..], &second, &own].concat();
    // A headless Service leads no port to another.
    every_port.retain(|port| port["port"] == port["targetPort"]);
    let plain = |name: &str, spec: Value| owner.child(Kind::Service, name, json!({"spec": spec}));
    let settings = spec.service.clone().unwrap_or_default();
    let exposed = |name: &str, mut spec: Value| {
        (spec["type"], spec["ports"]) = (json!(settings.exposure), json!(redis));
        let metadata = json!({"annotations": settings.annotations, "labels": settings.labels});
        owner.child(Kind::Service, name, json!({"metadata": metadata, "spec": spec}))
    };

    let selector = owner.selector();
    let for_writes = match spec.shards {
        // Any pod tells a client where the slots are.
        Some(_) => json!({"selector": selector}),
        // The selector is routing's. Readiness is left out of it: the Lease knows better, and sooner.
        None => json!({"publishNotReadyAddresses": true}),
    };
    let mut services = vec![
        plain(
            &names.pods_service(),
            json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector, "ports": every_port}),
        ),
        exposed(names.base(), for_writes),
        // Every pod that is in sync, the primary too, so that reads go on when it is alone.
        exposed(&names.read_service(), json!({"selector": selector})),
    ];
    if spec.sentinel.is_some() {
        services.push(plain(
            &names.sentinel_service(),
            json!({"type": "ClusterIP", "selector": selector, "ports": sentinel}),
        ));
    }
    services
}
