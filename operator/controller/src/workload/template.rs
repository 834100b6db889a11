//! The pod template that both kinds of cache start from.
//!
//! A cache keeps its agent image through an upgrade of the operator, and its pods may be recreated at any time. So
//! nothing may be added here that an older agent cannot cope with.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{
        Affinity, Capabilities, Container, ContainerPort, EmptyDirVolumeSource, EnvVar, EnvVarSource, HTTPGetAction,
        ObjectFieldSelector, PodAffinityTerm, PodAntiAffinity, PodSecurityContext, PodSpec, PodTemplateSpec, Probe,
        ResourceFieldSelector, ResourceRequirements, SeccompProfile, SecurityContext, TopologySpreadConstraint, Volume,
        VolumeMount, WeightedPodAffinityTerm,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::api::ObjectMeta;
use larder_api::{
    metadata::CommonMetadata,
    names::{CONTAINER, Names, REVISION_ANNOTATION, ZONE_LABEL},
    pod::{ContainerResources, PodTemplate},
    status::Runtime,
};
use larder_protocol::launch::{AGENT_DIR, AGENT_PROGRAM, PROBE_PORT, SECRET_DIR};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{common_metadata, revision::RevisionInputs};
use crate::kubernetes::{OperatorConfig, Owner, merge::merge};

/// The volume with the system Secret.
pub const SYSTEM_VOLUME: &str = "larder-system";
/// The volume that the init container copies the agent to.
const AGENT_VOLUME: &str = "larder";
const INIT_CONTAINER: &str = "agent";
const HOST_LABEL: &str = "kubernetes.io/hostname";
const DEFAULT_CPU: &str = "100m";
/// The stock images start as root, so a UID must be given. This is the one of Valkey's and Redis's own user.
const UID: i64 = 999;

/// A pod template with the user's patch in it. It is JSON, since the patch may have fields that this build lacks.
#[derive(Clone, Debug, Serialize)]
pub struct PatchedTemplate(Value);

impl PatchedTemplate {
    /// Merges, in this order: the shared template, the kind's `own` part, `spec.commonMetadata`, `spec.podTemplate`, and the labels and the
    /// revision that Larder depends on.
    pub fn new(
        owner: &Owner,
        names: &Names,
        inputs: &RevisionInputs,
        runtime: &Runtime,
        config: &OperatorConfig,
        own: PodSpec,
    ) -> Self {
        let mut template = Self(json!(shared(owner, names, &inputs.resources, runtime, config)));
        template.overlay(PodTemplateSpec { metadata: None, spec: Some(own) });
        template.allow_eviction();
        let (patch, mut common) =
            (inputs.template.map_or(json!({}), |PodTemplate(it)| json!(it)), owner.common.clone());
        common.labels.retain(|key, _| patch["metadata"]["labels"].get(key).is_none());
        common.annotations.retain(|key, _| patch["metadata"]["annotations"].get(key).is_none());
        template.overlay_metadata(common_metadata::for_template(&common));
        merge(&mut template.0, &patch);
        template.request_cpu_by_default();
        template
            .overlay_metadata(ObjectMeta { labels: owner.selector_of(names).match_labels, ..ObjectMeta::default() });
        template.set_annotation(REVISION_ANNOTATION, runtime.revision.clone());
        template
    }

    /// The cluster autoscaler keeps any node that has a pod with an emptyDir. It is the budget that protects the data.
    fn allow_eviction(&mut self) {
        let volumes = self.0["spec"]["volumes"].as_array().into_iter().flatten();
        let local =
            Vec::from_iter(volumes.filter(|it| it["emptyDir"].is_object()).filter_map(|it| it["name"].as_str()));
        self.set_annotation("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes", local.join(","));
    }

    /// The part of `spec.commonMetadata` that `spec.podTemplate` does not override.
    pub fn common_metadata(&self) -> CommonMetadata {
        common_metadata::given_to(&ObjectMeta::deserialize(&self.0["metadata"]).unwrap_or_default())
    }

    /// Without a request, a pod gets next to no CPU on a busy node. A limit implies a request.
    fn request_cpu_by_default(&mut self) {
        for (list, name) in [("initContainers", INIT_CONTAINER), ("containers", CONTAINER)] {
            let containers = self.0.pointer_mut(&format!("/spec/{list}")).and_then(Value::as_array_mut);
            for container in containers.into_iter().flatten().filter(|container| container["name"] == name) {
                if ["requests", "limits"].iter().all(|kind| container["resources"][kind]["cpu"].is_null()) {
                    merge(container, &json!({"resources": {"requests": {"cpu": DEFAULT_CPU}}}));
                }
            }
        }
    }

    fn overlay(&mut self, part: PodTemplateSpec) {
        merge(&mut self.0, &json!(part));
    }

    fn overlay_metadata(&mut self, metadata: ObjectMeta) {
        self.overlay(PodTemplateSpec { metadata: Some(metadata), spec: None });
    }

    pub fn set_label(&mut self, name: &str, value: &str) {
        self.overlay_metadata(ObjectMeta {
            labels: Some([(name.into(), value.into())].into()),
            ..ObjectMeta::default()
        });
    }

    pub fn set_annotation(&mut self, name: &str, value: String) {
        self.overlay_metadata(ObjectMeta { annotations: Some([(name.into(), value)].into()), ..ObjectMeta::default() });
    }

    /// Sets variables of the cache container, whatever the user's patch said about them.
    pub fn set_variables(&mut self, variables: impl IntoIterator<Item = EnvVar>) {
        let cache =
            Container { name: CONTAINER.into(), env: Some(variables.into_iter().collect()), ..Container::default() };
        self.overlay(PodTemplateSpec {
            metadata: None,
            spec: Some(PodSpec { containers: vec![cache], ..PodSpec::default() }),
        });
    }

    /// 30 is Kubernetes's default.
    pub fn grace_period_seconds(&self) -> u64 {
        self.0["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(30)
    }

    /// In bytes, if the volume is an emptyDir that has one.
    pub fn size_limit(&self, volume: &str) -> Option<u64> {
        let volume = self.0["spec"]["volumes"].as_array()?.iter().find(|it| it["name"] == volume)?;
        serde_json::from_value::<larder_api::quantity::Quantity>(volume["emptyDir"]["sizeLimit"].clone()).ok()?.units()
    }

    pub fn has_memory_limit(&self) -> bool {
        let mut containers = self.0["spec"]["containers"].as_array().into_iter().flatten();
        containers.any(|it| it["name"] == CONTAINER && !it["resources"]["limits"]["memory"].is_null())
    }
}

fn shared(
    owner: &Owner,
    names: &Names,
    resources: &ContainerResources,
    runtime: &Runtime,
    config: &OperatorConfig,
) -> PodTemplateSpec {
    let container = |name: &str, image: &str| Container {
        name: name.into(),
        image: Some(image.into()),
        image_pull_policy: Some("IfNotPresent".into()),
        // The same for both containers, so that the init container satisfies a quota and keeps the pod's QoS class.
        resources: Some(requirements(resources)),
        security_context: Some(container_security()),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        volume_mounts: Some(vec![mount(AGENT_VOLUME, AGENT_DIR)]),
        ..Container::default()
    };
    let install = Container {
        command: Some(["/larder-agent", "install", AGENT_PROGRAM].map(String::from).into()),
        ..container(INIT_CONTAINER, &runtime.agent_image)
    };
    let cache = Container {
        ports: Some(vec![container_port("probes", PROBE_PORT)]),
        readiness_probe: Some(probe("/readyz", 2, 2)),
        ..container(CONTAINER, &runtime.engine_image)
    };
    let metadata = ObjectMeta {
        labels: Some(owner.labels()),
        annotations: Some([("kubectl.kubernetes.io/default-container".into(), CONTAINER.into())].into()),
        ..ObjectMeta::default()
    };
    // Primaries can be spread only over the nodes that have a pod.
    let all_pods = LabelSelector { match_labels: Some(owner.selector()), ..LabelSelector::default() };
    let across_shards = names.shard().map(|_| spread_over(HOST_LABEL, all_pods));
    let spec = PodSpec {
        enable_service_links: Some(false),
        security_context: Some(pod_security(config)),
        init_containers: Some(vec![install]),
        containers: vec![cache],
        volumes: Some(vec![empty_dir(AGENT_VOLUME)]),
        // Both are only preferences, so that a Kubernetes cluster with one node or one zone still runs the cache.
        affinity: Some(spread_over_nodes(owner.selector_of(names))),
        topology_spread_constraints: Some(
            [spread_over(ZONE_LABEL, owner.selector_of(names))].into_iter().chain(across_shards).collect(),
        ),
        ..PodSpec::default()
    };
    PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
}

fn spread_over_nodes(pods: LabelSelector) -> Affinity {
    let pod_affinity_term =
        PodAffinityTerm { topology_key: HOST_LABEL.into(), label_selector: Some(pods), ..PodAffinityTerm::default() };
    let apart = PodAntiAffinity {
        preferred_during_scheduling_ignored_during_execution: Some(vec![WeightedPodAffinityTerm {
            weight: 100,
            pod_affinity_term,
        }]),
        ..PodAntiAffinity::default()
    };
    Affinity { pod_anti_affinity: Some(apart), ..Affinity::default() }
}

fn spread_over(key: &str, pods: LabelSelector) -> TopologySpreadConstraint {
    TopologySpreadConstraint {
        topology_key: key.into(),
        max_skew: 1,
        when_unsatisfiable: "ScheduleAnyway".into(),
        label_selector: Some(pods),
        ..TopologySpreadConstraint::default()
    }
}

pub fn probe(path: &str, period_seconds: i32, failures: i32) -> Probe {
    Probe {
        http_get: Some(HTTPGetAction {
            path: Some(path.into()),
            port: IntOrString::String("probes".into()),
            ..HTTPGetAction::default()
        }),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(5),
        failure_threshold: Some(failures),
        ..Probe::default()
    }
}

fn requirements(resources: &ContainerResources) -> ResourceRequirements {
    let quantities = |list: &BTreeMap<String, larder_api::quantity::Quantity>| {
        (!list.is_empty()).then(|| list.iter().map(|(name, it)| (name.clone(), Quantity(it.to_string()))).collect())
    };
    ResourceRequirements {
        limits: quantities(&resources.limits),
        requests: quantities(&resources.requests),
        claims: None,
    }
}

pub fn container_security() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
        ..SecurityContext::default()
    }
}

pub fn pod_security(config: &OperatorConfig) -> PodSecurityContext {
    let uid = (!config.assigns_uids).then_some(UID);
    PodSecurityContext {
        run_as_non_root: Some(true),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
        run_as_user: uid,
        run_as_group: uid,
        fs_group: uid,
        fs_group_change_policy: uid.map(|_| "OnRootMismatch".into()),
        ..PodSecurityContext::default()
    }
}

pub fn container_port(name: &str, port: u16) -> ContainerPort {
    ContainerPort {
        name: Some(name.into()),
        container_port: port.into(),
        protocol: Some("TCP".into()),
        ..ContainerPort::default()
    }
}

pub fn empty_dir(name: &str) -> Volume {
    Volume { name: name.into(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Volume::default() }
}

pub fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.into(), mount_path: path.into(), ..VolumeMount::default() }
}

pub fn system_secret_mount() -> VolumeMount {
    VolumeMount { read_only: Some(true), ..mount(SYSTEM_VOLUME, SECRET_DIR) }
}

pub fn variable(name: &str, value: impl ToString) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value.to_string()), value_from: None }
}

/// A variable from a field of the pod. Unlike in a plain value, Kubernetes does not expand `$(NAME)` in it.
pub fn pod_field(name: &str, path: &str) -> EnvVar {
    let field_ref = Some(ObjectFieldSelector { api_version: Some("v1".into()), field_path: path.into() });
    EnvVar { name: name.into(), value: None, value_from: Some(EnvVarSource { field_ref, ..EnvVarSource::default() }) }
}

/// A variable from the container's final resources, which a LimitRange or `spec.podTemplate` may have set.
pub fn container_resource(name: &str, resource: &str) -> EnvVar {
    let selector =
        ResourceFieldSelector { resource: resource.into(), divisor: Some(Quantity("1".into())), container_name: None };
    let source = EnvVarSource { resource_field_ref: Some(selector), ..EnvVarSource::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}
