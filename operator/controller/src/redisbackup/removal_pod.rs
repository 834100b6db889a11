//! The pod that removes a backup's files when its cluster has no pod left to do it.

use k8s_openapi::{
    api::core::v1::{Container, EnvFromSource, Pod, PodSpec, ResourceRequirements, SecretEnvSource},
    apimachinery::pkg::api::resource::Quantity,
};
use larder_api::backup::BackupStore;
use larder_protocol::{backup::StoreRequest, launch::env};

use crate::{
    kubernetes::{Child, OperatorConfig, Owner},
    workload::template::{container_security, pod_security, variable},
};

#[derive(Clone, Debug)]
pub enum RemovalPod {
    Running,
    /// It cannot start, or keeps crashing, with this message.
    Failing(String),
    Evicted,
    Succeeded,
}

impl From<Pod> for RemovalPod {
    fn from(pod: Pod) -> Self {
        let status = pod.status.unwrap_or_default();
        let container = status.container_statuses.into_iter().flatten().next().unwrap_or_default();
        let crash = container.last_state.and_then(|state| state.terminated?.message);
        let waiting = container.state.and_then(|state| state.waiting?.message);
        let condition = status.conditions.into_iter().flatten().next().and_then(|condition| condition.message);
        match status.phase.as_deref() {
            Some("Succeeded") => Self::Succeeded,
            // The container is restarted when it fails, so only an eviction ends the pod this way.
            Some("Failed") => Self::Evicted,
            _ => crash.or(waiting).or(condition).map_or(Self::Running, Self::Failing),
        }
    }
}

pub fn name(owner: &Owner) -> String {
    format!("backup-removal-{}", owner.short_uid())
}

pub fn build(owner: &Owner, store: &BackupStore, work: &StoreRequest, config: &OperatorConfig) -> Child {
    // Kubernetes would expand `$(NAME)` in the value, and reads `$$` as one dollar sign.
    let work = serde_json::json!(work).to_string().replace('$', "$$");
    let amounts =
        |cpu: &str| Some([("cpu".into(), Quantity(cpu.into())), ("memory".into(), Quantity("64Mi".into()))].into());
    let credentials = |name: &String| EnvFromSource {
        secret_ref: Some(SecretEnvSource { name: name.clone(), optional: None }),
        ..EnvFromSource::default()
    };
    let container = Container {
        name: "remove".into(),
        image: Some(config.images.agent_image.clone()),
        command: Some(vec!["/larder-agent".into(), "store".into()]),
        env: Some(vec![variable(env::WORK, work)]),
        env_from: Some(store.secret_name.iter().map(credentials).collect()),
        resources: Some(ResourceRequirements { requests: amounts("10m"), limits: amounts("500m"), claims: None }),
        security_context: Some(container_security()),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    };
    let spec = PodSpec {
        restart_policy: Some("OnFailure".into()),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        security_context: Some(pod_security(config)),
        containers: vec![container],
        ..PodSpec::default()
    };
    owner.child(&name(owner), Pod { spec: Some(spec), ..Pod::default() })
}
