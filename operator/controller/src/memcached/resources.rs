//! Builds each child of a Memcached.

use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec, SecretVolumeSource, Volume};
use larder_api::{
    memcached::MemcachedSpec,
    names::{CONTAINER, Names},
    quantity::Quantity,
    status::Runtime,
};
use larder_protocol::launch::{AGENT_PROGRAM, MEMCACHED_PORT, MEMCACHED_TLS_PORT, PROBE_PORT, env};

use crate::{
    kubernetes::{Child, OperatorConfig, Owner, SecretData},
    tls::Certificate,
    workload::{
        AllowedPorts, BudgetLimit, DesiredStatefulSet, disruption_budget, headless_service,
        revision::{OwnFields, RevisionInputs},
        service_port,
        template::{
            PatchedTemplate, SYSTEM_VOLUME, container_port, container_resource, pod_field, probe, system_secret_mount,
            variable,
        },
    },
};

pub const ALLOWED_PORTS: AllowedPorts =
    AllowedPorts { clients: &[MEMCACHED_PORT, MEMCACHED_TLS_PORT], peers: &[], operator: &[] };

/// It is headless, since a Service that balanced over the pods would send a key to any of them.
pub fn service(owner: &Owner, names: &Names, has_tls: bool) -> Child {
    let mut ports = vec![service_port("memcached", MEMCACHED_PORT, "tcp"), service_port("probes", PROBE_PORT, "http")];
    ports.extend(has_tls.then(|| service_port("memcached-tls", MEMCACHED_TLS_PORT, "tcp")));
    headless_service(owner, names.base(), ports)
}

/// The Secret that pods with TLS mount.
pub fn system_secret(owner: &Owner, names: &Names, certificate: &Certificate) -> Child {
    owner.child(&names.system_secret(), SecretData::from_iter(certificate.for_pods()).into_secret("Opaque"))
}

/// The Secret that applications read.
pub fn connection_secret(
    owner: &Owner,
    names: &Names,
    spec: &MemcachedSpec,
    certificate: Option<&Certificate>,
) -> Child {
    let port = if certificate.is_some() { MEMCACHED_TLS_PORT } else { MEMCACHED_PORT };
    let address = |ordinal| format!("{}.{}.{}.svc:{port}", names.pod(ordinal), names.base(), owner.key.namespace);
    let servers = (0..spec.replicas as u32).map(address).collect::<Vec<_>>().join(",");
    let mut entries = vec![("type", &b"memcached"[..]), ("servers", servers.as_bytes())];
    entries.extend(certificate.into_iter().flat_map(Certificate::for_applications));
    owner.child(names.base(), SecretData::from_iter(entries).into_secret("servicebinding.io/memcached"))
}

pub fn budget(owner: &Owner, names: &Names) -> Child {
    disruption_budget(owner, names, BudgetLimit::MaxUnavailable(1), false)
}

fn settings(spec: &MemcachedSpec) -> Vec<EnvVar> {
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

pub fn revision_inputs<'a>(spec: &'a MemcachedSpec, restart: Option<&'a str>) -> RevisionInputs<'a> {
    RevisionInputs {
        engine: "memcached",
        version: spec.version.as_deref(),
        image: spec.image.as_deref(),
        resources: spec.resources.clone().unwrap_or_default(),
        template: spec.pod_template.as_ref(),
        own_fields: OwnFields::Memcached(settings(spec)),
        restart,
        policy: spec.update_policy,
    }
}

pub fn statefulset(
    owner: &Owner,
    names: &Names,
    spec: &MemcachedSpec,
    inputs: &RevisionInputs,
    runtime: Runtime,
    config: &OperatorConfig,
) -> DesiredStatefulSet {
    let cache = Container {
        name: CONTAINER.into(),
        command: Some(vec![AGENT_PROGRAM.into(), "memcached".into()]),
        env: Some(settings(spec)),
        ports: Some(vec![container_port("memcached", MEMCACHED_PORT)]),
        // Valkey and Redis get none: a restart for a stall could destroy the last copy of their data.
        liveness_probe: Some(probe("/healthz", 10, 6)),
        volume_mounts: spec.tls.as_ref().map(|_| vec![system_secret_mount()]),
        ..Container::default()
    };
    let secret = Some(SecretVolumeSource { secret_name: Some(names.system_secret()), ..SecretVolumeSource::default() });
    let own = PodSpec {
        automount_service_account_token: Some(false),
        containers: vec![cache],
        volumes: spec.tls.as_ref().map(|_| vec![Volume { name: SYSTEM_VOLUME.into(), secret, ..Volume::default() }]),
        ..PodSpec::default()
    };
    let mut template = PatchedTemplate::new(owner, names, inputs, &runtime, config, own);
    // Without a limit, the downward API would give the whole node's memory, and Memcached would fill it.
    let memory = if template.has_memory_limit() { "limits.memory" } else { "requests.memory" };
    template.set_variables([
        pod_field(env::POD_UID, "metadata.uid"),
        variable(env::ENVIRONMENT, &config.log_origin.env),
        variable(env::CLUSTER_ID, &config.log_origin.cluster_id),
        container_resource(env::MEMORY, memory),
    ]);
    DesiredStatefulSet {
        names: names.clone(),
        service_name: names.base().into(),
        replicas: spec.replicas as u32,
        template,
        claim_templates: Vec::new(),
        runtime,
        applied_spec: DesiredStatefulSet::spec_text(spec),
    }
}
