//! The StatefulSet of a RedisCluster.

use larder_api::{
    names::{CONTAINER, DATA_VOLUME, Names, REVISION_ANNOTATION},
    redis::RedisClusterSpec,
};
use larder_protocol::launch::{
    AGENT_PORT, AGENT_PROGRAM, BUS_PORT, DATA_DIR, REDIS_PORT, SECRET_DIR, SENTINEL_PORT, env, secret,
};
use serde_json::json;

use super::config;
use crate::{
    reconcile::{Child, Owner, merge::merge},
    redis::plan::Plan,
    workload::{
        revision::Inputs,
        statefulset,
        template::{self, container_resource, pod_field, variable},
    },
};

/// On a pod: the settings that the engine reads at its start. Each pod keeps its own, so a bad one reaches only the pod
/// that is restarted for it.
const CONFIG_ANNOTATION: &str = "cache.larder.dev/config";

/// Long enough for a stopping primary to see a successor through a restart and a sync.
const GRACE_SECONDS: u64 = 60;

pub fn inputs<'a>(spec: &'a RedisClusterSpec, restart: Option<&'a str>) -> Inputs<'a> {
    Inputs {
        engine: spec.engine.name(),
        version: spec.version.as_deref(),
        image: spec.image.as_deref(),
        resources: spec.resources.clone().unwrap_or_default(),
        template: spec.pod_template.as_ref(),
        more: json!({"config": config::at_start(spec), "persistent": spec.storage.is_some()}),
        restart,
        policy: spec.update_policy,
    }
}

/// `own_names` are the cluster's too, or one shard's.
pub fn pods(
    owner: &Owner,
    names: &Names,
    own_names: &Names,
    spec: &RedisClusterSpec,
    inputs: &Inputs,
    plan: &Plan,
    assigns_uids: bool,
) -> Child {
    let annotation = |name| format!("metadata.annotations['{name}']");
    let port = |name: &str, port: u16| json!({"name": name, "containerPort": port, "protocol": "TCP"});
    let files = secret::MOUNTED.map(|key| json!({"key": key, "path": key}));
    let mut volumes =
        vec![json!({"name": "larder-system", "secret": {"secretName": names.system_secret(), "items": files}})];
    if !plan.persistent {
        // A full sync goes by way of a file.
        volumes.push(json!({"name": DATA_VOLUME, "emptyDir": {}}));
    }
    let second = if spec.shards.is_some() { port("bus", BUS_PORT) } else { port("sentinel", SENTINEL_PORT) };
    let own = json!({"spec": {
        "serviceAccountName": names.base(),
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "volumes": volumes,
        "containers": [{
            "name": CONTAINER,
            "command": [AGENT_PROGRAM, "redis"],
            "ports": [port("redis", REDIS_PORT), second, port("agent", AGENT_PORT)],
            "volumeMounts": [
                {"name": "larder-system", "mountPath": SECRET_DIR, "readOnly": true},
                {"name": DATA_VOLUME, "mountPath": DATA_DIR},
            ],
            "env": [
                variable(env::ENGINE, spec.engine.name()),
                variable(env::LEASE, names.base()),
                variable(env::PEERS, format!("{}.{}.svc", names.pods_service(), owner.key.namespace)),
                variable(env::PERSISTENT, plan.persistent),
                pod_field(env::POD_NAME, "metadata.name"),
                pod_field(env::POD_UID, "metadata.uid"),
                pod_field(env::POD_IP, "status.podIP"),
                pod_field(env::REVISION, &annotation(REVISION_ANNOTATION)),
                pod_field(env::CONFIG, &annotation(CONFIG_ANNOTATION)),
                container_resource(env::MEMORY, "limits.memory"),
            ],
        }],
    }});
    let mut template = template::build(owner, own_names, inputs, &plan.runtime, assigns_uids, &own);
    let config = json!(config::at_start(spec)).to_string();
    merge(&mut template, &json!({"metadata": {"annotations": {CONFIG_ANNOTATION: config}}}));
    let grace = template["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(30);
    template::set_variable(&mut template, variable(env::GRACE_SECONDS, grace));
    own_names.shard().into_iter().for_each(|shard| template::set_variable(&mut template, variable(env::SHARD, shard)));

    let mut set = json!({"serviceName": names.pods_service(), "replicas": plan.size, "template": template});
    if let Some(storage) = spec.storage.as_ref().filter(|_| plan.persistent) {
        let mut claim = json!({"accessModes": ["ReadWriteOnce"], "volumeMode": "Filesystem", "resources": {"requests": {"storage": storage.size}}});
        merge(&mut claim, &json!({"storageClassName": storage.storage_class_name}));
        set["volumeClaimTemplates"] =
            json!([{"metadata": {"name": DATA_VOLUME, "labels": owner.volume_labels()}, "spec": claim}]);
    }
    statefulset(owner, own_names, &plan.runtime, set)
}
