//! Builds each child of a Memcached.

use std::net::IpAddr;

use k8s_openapi::{
    api::core::v1::{
        Container, EnvVar, EphemeralVolumeSource, PersistentVolumeClaimSpec, PersistentVolumeClaimTemplate, PodSpec,
        SecretVolumeSource, Service, ServiceSpec, Volume, VolumeResourceRequirements,
    },
    apimachinery::pkg::api::resource,
};
use kube::api::ObjectMeta;
use larder_api::{
    auth::DEFAULT_USER,
    memcached::{Extstore, MemcachedSpec},
    names::{CONTAINER, Names},
    quantity::Quantity,
    status::Runtime,
};
use larder_protocol::launch::{AGENT_PROGRAM, EXTSTORE_DIR, MEMCACHED_PORT, MEMCACHED_TLS_PORT, PROBE_PORT, env};

use super::password::Password;
use crate::{
    kubernetes::{Child, OperatorConfig, Owner, SecretData},
    tls::Certificate,
    workload::{
        AllowedPorts, BudgetLimit, DesiredStatefulSet, NameAliases, disruption_budget, headless_service,
        revision::{OwnFields, RevisionInputs},
        service_port,
        template::{
            PatchedTemplate, SYSTEM_VOLUME, container_port, container_resource, empty_dir, mount, pod_field, probe,
            system_secret_mount, variable,
        },
    },
};

const EXTSTORE_VOLUME: &str = "extstore";

pub const ALLOWED_PORTS: AllowedPorts =
    AllowedPorts { clients: &[MEMCACHED_PORT, MEMCACHED_TLS_PORT], peers: &[], operator: &[], anyone: &[] };

/// It is headless, since a Service that balanced over the pods would send a key to any of them.
pub fn service(owner: &Owner, names: &Names, has_tls: bool) -> Child {
    let mut ports = vec![service_port("memcached", MEMCACHED_PORT, "tcp"), service_port("probes", PROBE_PORT, "http")];
    ports.extend(has_tls.then(|| service_port("memcached-tls", MEMCACHED_TLS_PORT, "tcp")));
    headless_service(owner, names.base(), ports)
}

/// A Service with no endpoints, so that a connection to it is refused at once.
pub fn absent_service(owner: &Owner, names: &Names) -> Child {
    let ports = [("memcached", MEMCACHED_PORT), ("memcached-tls", MEMCACHED_TLS_PORT)];
    let spec = ServiceSpec {
        ports: Some(ports.map(|(name, port)| service_port(name, port, "tcp")).into()),
        ..ServiceSpec::default()
    };
    owner.child(&names.absent_pods(), Service { spec: Some(spec), ..Service::default() })
}

/// Points the DNS names of these pods at that Service.
pub fn absent_pods(owner: &Owner, names: &Names, pods: &[String], address: IpAddr) -> Child {
    let addresses = pods.iter().map(|pod| (pod.clone(), address)).collect();
    let aliases = NameAliases { service: names.base(), port: ("memcached", MEMCACHED_PORT), addresses };
    owner.child(&names.absent_pods(), aliases.slice())
}

/// The Secret that pods with TLS or a password mount.
pub fn system_secret(
    owner: &Owner,
    names: &Names,
    certificate: Option<&Certificate>,
    password: Option<&Password>,
) -> Child {
    let of_password = Vec::from_iter(password.into_iter().flat_map(Password::entries));
    let entries = of_password.iter().map(|(key, text)| (*key, text.as_bytes()));
    let data = SecretData::from_iter(entries.chain(certificate.into_iter().flat_map(Certificate::for_pods)));
    owner.child(&names.system_secret(), data.into_secret("Opaque"))
}

/// The Secret that applications read.
pub fn connection_secret(
    owner: &Owner,
    names: &Names,
    spec: &MemcachedSpec,
    certificate: Option<&Certificate>,
    password: Option<&Password>,
) -> Child {
    let port = if certificate.is_some() { MEMCACHED_TLS_PORT } else { MEMCACHED_PORT };
    let address = |ordinal| format!("{}.{}.{}.svc:{port}", names.pod(ordinal), names.base(), owner.key.namespace);
    let servers = (0..spec.replicas as u32).map(address).collect::<Vec<_>>().join(",");
    let mut entries = vec![("type", &b"memcached"[..]), ("servers", servers.as_bytes())];
    entries.extend(certificate.into_iter().flat_map(Certificate::for_applications));
    entries.extend(
        password.iter().flat_map(|it| [("username", DEFAULT_USER.as_bytes()), ("password", it.current.as_bytes())]),
    );
    let secret = SecretData::from_iter(entries).into_secret("servicebinding.io/memcached");
    owner.child(names.base(), secret).salted(password.map(|it| it.generated.clone()).unwrap_or_default())
}

pub fn budget(owner: &Owner, names: &Names) -> Child {
    disruption_budget(owner, names, BudgetLimit::MaxUnavailable(1), false)
}

fn settings(spec: &MemcachedSpec, password: Option<&Password>) -> Vec<EnvVar> {
    let config = spec.config.clone().unwrap_or_default();
    let settings = [
        (env::THREADS, config.threads.map(|threads| threads as u64)),
        (env::MAX_CONNECTIONS, config.max_connections.map(|connections| connections as u64)),
        (env::MAX_ITEM_SIZE, config.max_item_size.as_ref().and_then(Quantity::units)),
        (env::ITEM_MEMORY, config.memory.as_ref().and_then(Quantity::units)),
        (env::VERBOSITY, config.verbosity.map(|level| level as u64)),
        (env::EXTSTORE_SIZE, config.extstore.as_ref().and_then(|extstore| extstore.size.units())),
    ];
    let texts = [
        (env::EXTENDED_OPTIONS, Some(config.extended_options.join(",")).filter(|options| !options.is_empty())),
        (env::EXTSTORE_CLASS, config.extstore.and_then(|extstore| extstore.storage_class_name)),
        (env::AUTH_REVISION, password.map(Password::revision)),
    ];
    let of_tls = spec.tls.iter().flat_map(|tls| {
        [
            (env::TLS, true),
            (env::ALLOW_PLAINTEXT, tls.allow_plaintext),
            (env::REQUIRE_CLIENT_CERTIFICATE, tls.require_client_certificate),
        ]
    });
    let settings = settings.into_iter().filter_map(|(name, value)| Some(variable(name, value?)));
    let texts = texts.into_iter().filter_map(|(name, value)| Some(variable(name, value?)));
    settings.chain(texts).chain(of_tls.map(|(name, on)| variable(name, on))).collect()
}

pub fn revision_inputs<'a>(
    spec: &'a MemcachedSpec,
    password: Option<&Password>,
    restart: Option<&'a str>,
) -> RevisionInputs<'a> {
    RevisionInputs {
        engine: "memcached",
        version: spec.version.as_deref(),
        image: spec.image.as_deref(),
        resources: spec.resources.clone().unwrap_or_default(),
        template: spec.pod_template.as_ref(),
        own_fields: OwnFields::Memcached(settings(spec, password)),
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
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    if spec.tls.is_some() || spec.auth.is_some() {
        let secret =
            Some(SecretVolumeSource { secret_name: Some(names.system_secret()), ..SecretVolumeSource::default() });
        volumes.push(Volume { name: SYSTEM_VOLUME.into(), secret, ..Volume::default() });
        mounts.push(system_secret_mount());
    }
    if let Some(extstore) = spec.config.as_ref().and_then(|config| config.extstore.as_ref()) {
        volumes.push(extstore_volume(owner, extstore));
        mounts.push(mount(EXTSTORE_VOLUME, EXTSTORE_DIR));
    }
    let cache = Container {
        name: CONTAINER.into(),
        command: Some(vec![AGENT_PROGRAM.into(), "memcached".into()]),
        env: if let OwnFields::Memcached(settings) = &inputs.own_fields { Some(settings.clone()) } else { None },
        ports: Some(vec![container_port("memcached", MEMCACHED_PORT)]),
        // Valkey and Redis get none: a restart for a stall could destroy the last copy of their data.
        liveness_probe: Some(probe("/healthz", 10, 6)),
        volume_mounts: Some(mounts),
        ..Container::default()
    };
    let own = PodSpec {
        automount_service_account_token: Some(false),
        containers: vec![cache],
        volumes: Some(volumes),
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
        common_metadata: owner.common.clone(),
        runtime,
        applied_spec: DesiredStatefulSet::spec_text(spec),
    }
}

fn extstore_volume(owner: &Owner, extstore: &Extstore) -> Volume {
    let Some(class) = &extstore.storage_class_name else { return empty_dir(EXTSTORE_VOLUME) };
    // A tenth more, for the file system itself.
    let size = resource::Quantity(format!("{}Mi", (extstore.size.units().unwrap_or(0) >> 20) * 11 / 10));
    let spec = PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".into()]),
        resources: Some(VolumeResourceRequirements { requests: Some([("storage".into(), size)].into()), limits: None }),
        storage_class_name: Some(class.clone()),
        ..PersistentVolumeClaimSpec::default()
    };
    let template = PersistentVolumeClaimTemplate { metadata: Some(owner.with_common(ObjectMeta::default())), spec };
    let ephemeral = Some(EphemeralVolumeSource { volume_claim_template: Some(template) });
    Volume { name: EXTSTORE_VOLUME.into(), ephemeral, ..Volume::default() }
}
