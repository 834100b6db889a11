use k8s_openapi::jiff::Timestamp;
use larder_api::names::Names;
use tracing::Instrument;

use super::{execute::execute, plan::plan, snapshot::observe, status::status};
use crate::{
    kubernetes::{Context, ReadFrom, Reader, ReconcileContext, Writer},
    runtime::{Key, Kind, ReconcileResult, stage},
};

pub async fn reconcile(shared: &Context, key: &Key) -> ReconcileResult {
    let Some(context) = ReconcileContext::begin(shared, Kind::Memcached, key)? else {
        shared.forget(Kind::Memcached, key);
        return Ok(None);
    };
    let (reader, mut writer, now) = (Reader::new(&context), Writer::new(&context), Timestamp::now());
    writer.adopt_orphans(Names::memcached(&key.name).base()).await?;
    let observe_and_plan = async |source| {
        let snapshot = observe(reader, source, now).instrument(stage("observe")).await;
        snapshot.map(|snapshot| (stage("plan").in_scope(|| plan(&snapshot, now)), snapshot))
    };

    let (mut plan, mut snapshot) = observe_and_plan(ReadFrom::Store).await?;
    if plan.restart.is_some() {
        match observe_and_plan(ReadFrom::ApiServer).await {
            Ok(fresh) => (plan, snapshot) = fresh,
            // Only the restart needs the fresh read, so the children are still applied.
            Err(error) => {
                plan.restart = None;
                plan.problems.record(error);
            }
        }
    }
    let results = execute(&mut writer, &plan).instrument(stage("execute")).await;
    let (update, problems) = status(&snapshot, &plan, &results, now);
    if let Some(update) = update {
        writer.write_status(update).instrument(stage("status")).await?;
    }
    problems.into_result()
}
