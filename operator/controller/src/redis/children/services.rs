use larder_api::{names::Names, redis::RedisClusterSpec};
use larder_protocol::launch::{AGENT_PORT, PROBE_PORT, REDIS_PORT, SENTINEL_PORT};
use serde_json::{Value, json};

use crate::{
    reconcile::{Child, Owner, service_port},
    runtime::Kind,
};

pub fn all(owner: &Owner, names: &Names, spec: &RedisClusterSpec) -> Vec<Child> {
    // `tcp`, so that a mesh passes the bytes on: its Redis filters know neither replication nor every command.
    let (redis, sentinel) = (service_port("redis", REDIS_PORT, "tcp"), service_port("sentinel", SENTINEL_PORT, "tcp"));
    let every_port =
        json!([redis, sentinel, service_port("agent", AGENT_PORT, "tls"), service_port("probes", PROBE_PORT, "http")]);
    let plain = |name: &str, spec: Value| owner.child(Kind::Service, name, json!({"spec": spec}));
    let settings = spec.service.clone().unwrap_or_default();
    let exposed = |name: &str, mut spec: Value| {
        (spec["type"], spec["ports"]) = (json!(settings.exposure), json!([redis]));
        let metadata = json!({"annotations": settings.annotations, "labels": settings.labels});
        owner.child(Kind::Service, name, json!({"metadata": metadata, "spec": spec}))
    };

    let selector = owner.selector();
    let mut services = vec![
        plain(
            &names.pods_service(),
            json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector, "ports": every_port}),
        ),
        // The selector is routing's. Readiness is left out of it: the Lease knows better, and sooner.
        exposed(names.base(), json!({"publishNotReadyAddresses": true})),
        // Every pod that is in sync, the primary too, so that reads go on when it is alone.
        exposed(&names.read_service(), json!({"selector": selector})),
    ];
    if spec.sentinel.is_some() {
        services.push(plain(
            &names.sentinel_service(),
            json!({"type": "ClusterIP", "selector": selector, "ports": [sentinel]}),
        ));
    }
    services
}
