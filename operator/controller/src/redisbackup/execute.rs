//! Carries out the plan for a RedisBackup.

use std::time::Duration;

use larder_api::backup::FILES_FINALIZER;

use super::{
    plan::{Plan, PodAction, REMOVAL_RETRY},
    snapshot::Snapshot,
};
use crate::{
    agents::Agents,
    kubernetes::Writer,
    runtime::{Kind, Result},
};

#[derive(Default)]
pub struct Results {
    /// Why the API server refused to create the removal pod.
    pub pod_refusal: Option<String>,
    /// Replaces the plan's delay.
    pub requeue_after: Option<Duration>,
}

pub async fn execute(writer: &mut Writer<'_>, agents: &Agents, snapshot: &Snapshot, plan: &Plan) -> Result<Results> {
    if let Some(present) = plan.finalizer {
        writer.set_finalizer(FILES_FINALIZER, present).await?;
    }
    plan.failed_read.clone().map_or(Ok(()), Err)?;
    let cluster = writer.key(&snapshot.spec.cluster_name);
    plan.tasks.iter().for_each(|(uid, task)| agents.send_task(&cluster, uid, task));
    match &plan.removal_pod {
        Some(PodAction::Create(pod)) => {
            match writer.api("no pod of its cluster runs").create(Kind::Pod, &pod.key, &pod.body()).await {
                Err(error) if error.is_rejection() => {
                    return Ok(Results { pod_refusal: Some(error.to_string()), requeue_after: Some(REMOVAL_RETRY) });
                }
                Err(error) if error.code() != Some(409) => return Err(error),
                _ => {}
            }
        }
        Some(PodAction::Delete(name)) => writer.remove(Kind::Pod, name).await?,
        None => {}
    }
    Ok(Results::default())
}
