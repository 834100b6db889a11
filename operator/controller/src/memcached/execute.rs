//! Carries out the plan for a Memcached.

use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;

use super::plan::{Plan, Resources};
use crate::{
    kubernetes::{Problems, Writer},
    runtime::Kind,
    tls::Certificate,
    workload::{
        StatefulSetState,
        execute::{apply_statefulset, restart_pod},
    },
};

/// What was written. A field is empty if its write was not planned, was skipped or failed.
#[derive(Default)]
pub struct Results {
    pub certificate: Option<Certificate>,
    pub has_connection_secret: bool,
    pub statefulset: Option<StatefulSetState>,
    /// The UID of the pod that was deleted.
    pub restarted: Option<String>,
    pub problems: Problems,
}

pub async fn execute(writer: &mut Writer<'_>, plan: &Plan) -> Results {
    let mut results = Results::default();
    if plan.managed_fields.is_some() {
        let metadata = ObjectMeta { managed_fields: plan.managed_fields.clone(), ..ObjectMeta::default() };
        let patched = writer.patch_own_metadata(metadata, "it was written as v1alpha1").await;
        results.problems.check_or_warn("ManagersNotRestated", patched);
    }
    if let Some(resources) = &plan.resources {
        results.statefulset = apply_resources(writer, plan, resources, &mut results).await;
    }
    // A pod that is deleted before the StatefulSet controller has seen the new template comes back with the old one.
    if let Some(pod) = plan.restart.as_ref().filter(|_| results.statefulset.as_ref().is_some_and(|set| set.is_current))
    {
        results.restarted = results.problems.check(restart_pod(writer, pod).await).map(|()| pod.uid.clone());
    }
    results
}

async fn apply_resources(
    writer: &Writer<'_>,
    plan: &Plan,
    resources: &Resources,
    results: &mut Results,
) -> Option<StatefulSetState> {
    let problems = &mut results.problems;
    for child in &resources.secrets {
        let secret = problems.check(writer.apply(child).await.and_then(|it| it.decode::<Secret>()))?;
        results.certificate = Certificate::in_system_secret(&secret.into());
    }
    for child in &resources.shared {
        let is_applied = problems.check(writer.apply(child).await).is_some();
        results.has_connection_secret |= is_applied && child.kind == Kind::Secret;
    }
    for child in &resources.name_keepers {
        problems.check_or_warn("NamesNotKept", writer.apply(child).await);
    }
    for (kind, name) in &resources.obsolete {
        problems.check(writer.remove(*kind, name).await);
    }
    if resources.is_new && !(plan.problems.is_empty() && problems.is_empty()) {
        return None;
    }
    problems.check(apply_statefulset(writer, &resources.statefulset).await)
}
