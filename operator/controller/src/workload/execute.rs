//! The writes to a StatefulSet and its pods.

use k8s_openapi::{api::apps::v1::StatefulSet, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::api::ObjectMeta;

use super::{
    pod::PodState,
    snapshot::{Recorded, StatefulSetState},
    statefulset::{DesiredStatefulSet, StatefulSetPlan, same_volume},
};
use crate::{
    kubernetes::{Event, Writer},
    runtime::{Error, Kind, Propagation, Result},
};

/// Returns the StatefulSet as it is afterwards.
pub async fn apply_statefulset(writer: &Writer<'_>, plan: &StatefulSetPlan) -> Result<StatefulSetState> {
    let child = match &plan.replaces {
        Some(existing) => replace(writer, &plan.desired, existing).await?.child(writer.owner()),
        None => plan.desired.child(writer.owner()),
    };
    let DesiredStatefulSet { runtime, applied_spec, .. } = &plan.desired;
    let applied = StatefulSetState {
        // From the plan, since a mutating webhook may have removed the annotations that hold these.
        recorded: Recorded { runtime: Some(runtime.clone()), applied_spec: Some(applied_spec.clone()) },
        ..writer.apply(&child).await?.decode::<StatefulSet>()?.into()
    };
    for pod in &plan.terminating {
        if pod.owner.as_ref() != Some(&applied.uid) {
            adopt(writer, pod, &child.key.name, &applied).await?;
        }
    }
    for (pod, patch) in &plan.pod_patches {
        writer.patch(Kind::Pod, pod, patch, "spec.commonMetadata has changed").await?;
    }
    Ok(applied)
}

/// Deletes the StatefulSet and leaves its pods running, once a dry run has shown that its replacement is accepted. The
/// error that follows ends this attempt, and a later reconcile creates the replacement. If no replacement is needed
/// after all, it returns what to apply.
async fn replace(
    writer: &Writer<'_>,
    desired: &DesiredStatefulSet,
    existing: &StatefulSetState,
) -> Result<DesiredStatefulSet> {
    let (kind, name) = (Kind::StatefulSet, desired.names.base());
    let trial = desired.child_named(writer.owner(), &format!("{name}-trial"));
    let admitted = writer.api("a dry run of its replacement").dry_run(kind, &trial.key, &trial.body()).await?;
    let admitted = StatefulSetState::from(admitted.decode::<StatefulSet>()?);
    if same_volume(&admitted.claim_templates, &existing.claim_templates) {
        // An admission policy made the difference, and would make it in the replacement too.
        return Ok(DesiredStatefulSet { claim_templates: existing.claim_templates.clone(), ..desired.clone() });
    }
    writer.confirm_unchanged().await?;
    writer
        .api("its volume template has changed")
        .delete(kind, &writer.key(name), &existing.uid, Propagation::Orphan)
        .await?;
    let message =
        format!("StatefulSet {name} is recreated because its volume template has changed; the pods keep running");
    writer.publish(Event::normal("ReplacingStatefulSet", message)).await;
    Err(Error::Deleting { kind, name: name.into() })
}

/// A new StatefulSet stops at the first pod name that a pod of another owner still has, and creates no further pod. A
/// terminating primary would then find no successor to hand over to.
async fn adopt(writer: &Writer<'_>, pod: &PodState, name: &str, statefulset: &StatefulSetState) -> Result<()> {
    let owner = OwnerReference {
        api_version: Kind::StatefulSet.resource().api_version,
        kind: Kind::StatefulSet.to_string(),
        name: name.into(),
        uid: statefulset.uid.clone(),
        controller: Some(true),
        block_owner_deletion: None,
    };
    let metadata =
        ObjectMeta { uid: Some(pod.uid.clone()), owner_references: Some(vec![owner]), ..ObjectMeta::default() };
    writer.patch_metadata(Kind::Pod, &pod.name, metadata, "its StatefulSet was replaced").await
}

/// Deletes the pod, which its StatefulSet then creates from the current template.
pub async fn restart_pod(writer: &Writer<'_>, pod: &PodState) -> Result<()> {
    let (api, key) = (writer.api("it is not up to date"), writer.key(&pod.name));
    writer.record(Kind::Pod, &api.delete(Kind::Pod, &key, &pod.uid, Propagation::Cascade).await?);
    writer.publish(Event::normal("RestartingPod", format!("{} is not up to date", pod.name))).await;
    Ok(())
}
