use k8s_openapi::jiff::Timestamp;
use larder_api::status::Phase;
use tracing::Instrument;

use super::{execute::execute, plan::plan, snapshot::observe, status::status};
use crate::{
    agents::Agents,
    kubernetes::{Context, Reader, ReconcileContext, Writer},
    runtime::{Cause, Key, Kind, Queue, ReconcileResult, stage},
};

/// `clusters` is the RedisClusters' queue.
pub async fn reconcile(shared: &Context, agents: &Agents, clusters: &Queue, key: &Key) -> ReconcileResult {
    let Some(context) = ReconcileContext::begin(shared, Kind::RedisBackup, key)? else {
        shared.forget(Kind::RedisBackup, key);
        return Ok(None);
    };
    let (mut writer, now) = (Writer::new(&context), Timestamp::now());

    let snapshot = observe(Reader::new(&context), shared, agents).instrument(stage("observe")).await?;
    let plan = stage("plan").in_scope(|| plan(&snapshot, now));
    let results = execute(&mut writer, agents, &snapshot, &plan).instrument(stage("execute")).await?;
    let Some(update) = status(&snapshot, &plan, &results, now) else { return Ok(None) };
    let has_ended = update.status.phase.is_some_and(Phase::ends_a_backup);
    writer.write_status(update).instrument(stage("status")).await?;

    if has_ended {
        let cause = Cause::wake(format!("RedisBackup {} has ended", key.name));
        clusters.push(key.sibling(&snapshot.spec.cluster_name), cause);
    }
    Ok(results.requeue_after.or(plan.requeue_after))
}
