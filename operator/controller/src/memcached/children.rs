//! A Memcached's children.

use larder_api::{
    memcached::MemcachedSpec,
    names::{CONTAINER, Names},
    quantity::Quantity,
    status::Runtime,
};
use larder_protocol::launch::{AGENT_PROGRAM, MEMCACHED_PORT, MEMCACHED_TLS_PORT, PROBE_PORT, SECRET_DIR, env};
use larder_telemetry::Origin;
use serde_json::{Value, json};

use crate::{
    reconcile::{Child, Owner, merge::merge, secret, service_port},
    runtime::Kind,
    tls::Certificate,
    workload::{
        budget,
        network::Admission,
        revision::Inputs,
        statefulset,
        template::{self, container_resource, pod_field, variable},
    },
};

pub const ADMISSION: Admission =
    Admission { clients: &[MEMCACHED_PORT, MEMCACHED_TLS_PORT], peers: &[], operator: &[] };

fn settings(spec: &MemcachedSpec) -> Value {
    let config = spec.config.clone().unwrap_or_default();
    let settings = [
        (env::THREADS, config.threads.map(|threads| threads as u64)),
        (env::MAX_CONNECTIONS, config.max_connections.map(|connections| connections as u64)),
        (env::MAX_ITEM_SIZE, config.max_item_size.as_ref().and_then(Quantity::units)),
    ];
    let of_tls = spec.tls.iter().flat_map(|tls| {
        [
            (env::TLS, true),
            (env::ALLOW_PLAINTEXT, tls.allow_plaintext),
            (env::REQUIRE_CLIENT_CERTIFICATE, tls.require_client_certificate),
        ]
    });
    let settings = settings.into_iter().filter_map(|(name, value)| Some(variable(name, value?)));
    settings.chain(of_tls.map(|(name, on)| variable(name, on))).collect()
}

pub fn inputs<'a>(spec: &'a MemcachedSpec, restart: Option<&'a str>) -> Inputs<'a> {
    Inputs {
        engine: "memcached",
        version: spec.version.as_deref(),
        image: spec.image.as_deref(),
        resources: spec.resources.clone().unwrap_or_default(),
        template: spec.pod_template.as_ref(),
        more: settings(spec),
        restart,
        policy: spec.update_policy,
    }
}

/// What pods with TLS mount.
pub fn system_secret(owner: &Owner, names: &Names, certificate: &Certificate) -> Child {
    owner.child(Kind::Secret, &names.system_secret(), secret("Opaque", &certificate.for_pods()))
}

/// The Service, the Secret for applications, and the disruption budget.
pub fn surroundings(owner: &Owner, names: &Names, spec: &MemcachedSpec, tls: Option<&Certificate>) -> [Child; 3] {
    // Headless only: a Service that balanced over the pods would send each key to any of them.
    let mut ports = vec![service_port("memcached", MEMCACHED_PORT, "tcp"), service_port("probes", PROBE_PORT, "http")];
    ports.extend(tls.map(|_| service_port("memcached-tls", MEMCACHED_TLS_PORT, "tcp")));
    let service =
        json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": owner.selector(), "ports": ports});
    let port = if tls.is_some() { MEMCACHED_TLS_PORT } else { MEMCACHED_PORT };
    let address = |ordinal| format!("{}.{}.{}.svc:{port}", names.pod(ordinal), names.base(), owner.key.namespace);
    let servers = (0..spec.replicas as u32).map(address).collect::<Vec<_>>().join(",");
    let mut binding = vec![("type", &b"memcached"[..]), ("servers", servers.as_bytes())];
    binding.extend(tls.into_iter().flat_map(Certificate::for_applications));
    [
        owner.child(Kind::Service, names.base(), json!({"spec": service})),
        owner.child(Kind::Secret, names.base(), secret("servicebinding.io/memcached", &binding)),
        budget(owner, names, "maxUnavailable", 1),
    ]
}

pub fn servers(
    owner: &Owner,
    names: &Names,
    spec: &MemcachedSpec,
    inputs: &Inputs,
    runtime: &Runtime,
    assigns_uids: bool,
) -> Child {
    let Origin { env: environment, cluster_id, .. } = larder_telemetry::origin();
    let origin = [
        pod_field(env::POD_UID, "metadata.uid"),
        variable(env::ENVIRONMENT, environment),
        variable(env::CLUSTER_ID, cluster_id),
    ];
    let mut own = json!({"spec": {
        "automountServiceAccountToken": false,
        "containers": [{
            "name": CONTAINER,
            "command": [AGENT_PROGRAM, "memcached"],
            "env": settings(spec),
            "ports": [{"name": "memcached", "containerPort": MEMCACHED_PORT, "protocol": "TCP"}],
        }],
    }});
    if spec.tls.is_some() {
        let mount = json!({"name": "larder-system", "mountPath": SECRET_DIR, "readOnly": true});
        let volume = json!({"name": "larder-system", "secret": {"secretName": names.system_secret()}});
        merge(
            &mut own,
            &json!({"spec": {"volumes": [volume], "containers": [{"name": CONTAINER, "volumeMounts": [mount]}]}}),
        );
    }
    let mut template = template::build(owner, names, inputs, runtime, assigns_uids, &own);
    origin.into_iter().for_each(|variable| template::set_variable(&mut template, variable));
    // With no limit, the downward API would give the whole node's memory, and Memcached would fill it.
    let mut containers = template["spec"]["containers"].as_array().into_iter().flatten();
    let limited = containers.any(|it| it["name"] == CONTAINER && !it["resources"]["limits"]["memory"].is_null());
    template::set_variable(
        &mut template,
        container_resource(env::MEMORY, if limited { "limits.memory" } else { "requests.memory" }),
    );
    statefulset(
        owner,
        names,
        runtime,
        json!({"serviceName": names.base(), "replicas": spec.replicas, "template": template}),
    )
}
