//! The StatefulSet and the disruption budget of one replication group.

use k8s_openapi::{
    api::core::v1::{
        Container, KeyToPath, PersistentVolumeClaim, PersistentVolumeClaimSpec, PodSpec, SecretVolumeSource, Volume,
        VolumeResourceRequirements,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::api::ObjectMeta;
use larder_api::{
    names::{CONTAINER, DATA_VOLUME, Names, REVISION_ANNOTATION, SERVING_LABEL},
    redis::{RedisClusterSpec, Storage},
    status::Runtime,
};
use larder_protocol::launch::{AGENT_PORT, AGENT_PROGRAM, BUS_PORT, DATA_DIR, REDIS_PORT, SENTINEL_PORT, env, secret};
use serde_json::json;

use super::engine_config;
use crate::{
    kubernetes::{Child, OperatorConfig, Owner},
    rediscluster::snapshot::{ReplicationGroup, Snapshot},
    workload::{
        BudgetLimit, DesiredStatefulSet, PodState, common_metadata, disruption_budget,
        revision::{OwnFields, RevisionInputs},
        template::{
            PatchedTemplate, SYSTEM_VOLUME, container_port, container_resource, empty_dir, mount, pod_field,
            system_secret_mount, variable,
        },
    },
};

/// On a pod: the settings that the engine reads at its start. Each pod keeps its own copy, so a bad setting reaches only
/// the pod that is restarted for it.
const CONFIG_ANNOTATION: &str = "cache.larder.dev/config";

/// Long enough for a terminating primary to wait for a successor that must first restart and sync.
const GRACE_SECONDS: i64 = 60;

pub fn revision_inputs<'a>(
    spec: &'a RedisClusterSpec,
    converted: bool,
    restart: Option<&'a str>,
) -> RevisionInputs<'a> {
    let own_fields = OwnFields::Redis {
        config: engine_config::at_start(spec),
        persistent: spec.storage.is_some(),
        is_async: spec.opts_out_of_gate(),
        converted,
    };
    RevisionInputs {
        engine: spec.engine.name(),
        version: spec.version.as_deref(),
        image: spec.image.as_deref(),
        resources: spec.resources.clone().unwrap_or_default(),
        template: spec.pod_template.as_ref(),
        own_fields,
        restart,
        policy: spec.update_policy,
    }
}

/// What the StatefulSets of all groups have in common.
pub struct StatefulSetBuilder<'a> {
    pub owner: &'a Owner,
    /// The cluster's names.
    pub names: &'a Names,
    pub spec: &'a RedisClusterSpec,
    pub inputs: &'a RevisionInputs<'a>,
    pub runtime: &'a Runtime,
    pub config: &'a OperatorConfig,
}

impl StatefulSetBuilder<'_> {
    /// Without `storage`, the pods keep their data in an emptyDir.
    pub fn build(&self, group: &Names, replicas: u32, storage: Option<&Storage>) -> DesiredStatefulSet {
        let is_converting = self.spec.shards.is_some() && group.shard().is_none();
        let group = &if is_converting { group.converted().of_shard(0) } else { group.clone() };
        let own = self.pod_spec(storage.is_some());
        let mut template = PatchedTemplate::new(self.owner, group, self.inputs, self.runtime, self.config, own);
        template.set_annotation(CONFIG_ANNOTATION, json!(engine_config::at_start(self.spec)).to_string());
        template.set_variables([variable(env::GRACE_SECONDS, template.grace_period_seconds())]);
        template.set_variables(template.size_limit(DATA_VOLUME).map(|bytes| variable(env::DATA_DIR_LIMIT, bytes)));
        template.set_variables(self.spec.opts_out_of_gate().then(|| variable(env::ASYNC, true)));
        template.set_variables(group.shard().map(|index| variable(env::SHARD, index)));
        if group.shard().is_some() {
            template.set_label(SERVING_LABEL, "true");
        }
        DesiredStatefulSet {
            names: group.clone(),
            service_name: self.names.pods_service(),
            replicas,
            template,
            claim_templates: storage.into_iter().map(|storage| claim_template(self.owner, storage)).collect(),
            common_metadata: self.owner.common.clone(),
            runtime: self.runtime.clone(),
            applied_spec: DesiredStatefulSet::spec_text(self.spec),
        }
    }

    fn pod_spec(&self, persistent: bool) -> PodSpec {
        let file = |key: &str| KeyToPath { key: key.into(), path: key.into(), mode: None };
        let secret = SecretVolumeSource {
            secret_name: Some(self.names.system_secret()),
            items: Some(secret::MOUNTED.map(file).into()),
            ..SecretVolumeSource::default()
        };
        let mut volumes = vec![Volume { name: SYSTEM_VOLUME.into(), secret: Some(secret), ..Volume::default() }];
        // Even without persistence, a full sync writes a file.
        volumes.extend((!persistent).then(|| empty_dir(DATA_VOLUME)));
        PodSpec {
            service_account_name: Some(self.names.base().into()),
            termination_grace_period_seconds: Some(GRACE_SECONDS),
            volumes: Some(volumes),
            containers: vec![self.container(persistent)],
            ..PodSpec::default()
        }
    }

    fn container(&self, persistent: bool) -> Container {
        let annotation = |name| format!("metadata.annotations['{name}']");
        let second_port = match self.spec.shards {
            Some(_) => container_port("bus", BUS_PORT),
            None => container_port("sentinel", SENTINEL_PORT),
        };
        Container {
            name: CONTAINER.into(),
            command: Some(vec![AGENT_PROGRAM.into(), "redis".into()]),
            ports: Some(vec![container_port("redis", REDIS_PORT), second_port, container_port("agent", AGENT_PORT)]),
            volume_mounts: Some(vec![system_secret_mount(), mount(DATA_VOLUME, DATA_DIR)]),
            env: Some(vec![
                variable(env::ENGINE, self.spec.engine.name()),
                variable(env::LEASE, self.names.base()),
                variable(env::PEERS, format!("{}.{}.svc", self.names.pods_service(), self.owner.key.namespace)),
                variable(env::PERSISTENT, persistent),
                pod_field(env::POD_NAME, "metadata.name"),
                pod_field(env::POD_UID, "metadata.uid"),
                pod_field(env::POD_IP, "status.podIP"),
                pod_field(env::REVISION, &annotation(REVISION_ANNOTATION)),
                pod_field(env::CONFIG, &annotation(CONFIG_ANNOTATION)),
                container_resource(env::MEMORY, "limits.memory"),
                container_resource(env::DISK_LIMIT, "limits.ephemeral-storage"),
            ]),
            ..Container::default()
        }
    }
}

fn claim_template(owner: &Owner, storage: &Storage) -> PersistentVolumeClaim {
    let spec = PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".into()]),
        volume_mode: Some("Filesystem".into()),
        resources: Some(volume_size(storage)),
        storage_class_name: storage.storage_class_name.clone(),
        ..PersistentVolumeClaimSpec::default()
    };
    let mut metadata = ObjectMeta { name: Some(DATA_VOLUME.into()), ..common_metadata::for_template(&owner.common) };
    metadata.labels.get_or_insert_default().extend(owner.claim_labels());
    PersistentVolumeClaim { metadata, spec: Some(spec), status: None }
}

pub fn volume_size(storage: &Storage) -> VolumeResourceRequirements {
    VolumeResourceRequirements {
        requests: Some([("storage".into(), Quantity(storage.size.to_string()))].into()),
        limits: None,
    }
}

/// A drain waits for the last pod that is in sync, unless that is a lone pod with a volume. While no pod is in sync, it also
/// waits for those without a volume, since any of them may have the last copy. A lone pod that cannot start has none,
/// unless it has left a local copy.
pub fn budget(snapshot: &Snapshot, group: &ReplicationGroup, pods: u32, has_volumes: bool) -> Child {
    let has_no_data =
        |pod: &PodState| !pod.running && pod.failure.is_some() && !snapshot.may_have_local_copy(group, pod);
    let is_empty = pods == 1 && group.workload.pod(0).is_some_and(has_no_data);
    let limit = BudgetLimit::MinAvailable((pods > 1 || !has_volumes).into());
    disruption_budget(&snapshot.resource.owner, &group.workload.names, limit, !has_volumes && !is_empty)
}
