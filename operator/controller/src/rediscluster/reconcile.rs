use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use larder_api::names::Names;
use tracing::Instrument;

use super::{
    credentials::Identities,
    execute::{Executor, release_hold},
    plan::{plan, plan_release},
    snapshot::{Observer, abandoned_holds},
    status::status,
};
use crate::{
    agents::Agents,
    kubernetes::{Context, ReadFrom, Reader, ReconcileContext, Writer},
    runtime::{Key, Kind, ReconcileResult, ResourceState, stage},
};

pub struct Controller {
    agents: Arc<Agents>,
    identities: Identities,
}

impl Controller {
    pub fn new(agents: Arc<Agents>) -> Self {
        Self { agents, identities: Identities::default() }
    }

    /// Closes the connections to the cluster's agents, and drops what is kept about it.
    pub fn forget(&self, shared: &Context, key: &Key) {
        shared.forget(Kind::RedisCluster, key);
        self.agents.forget(key);
        self.identities.forget(key);
    }

    pub async fn reconcile(&self, shared: &Context, key: &Key) -> ReconcileResult {
        let (agents, identities, now) = (&*self.agents, &self.identities, Timestamp::now());
        for hold in abandoned_holds(shared, key).await? {
            release_hold(&shared.api, plan_release(hold)).await?;
        }
        let Some(context) = ReconcileContext::begin(shared, Kind::RedisCluster, key)? else {
            self.forget(shared, key);
            return Ok(None);
        };
        let observer = Observer { reader: Reader::new(&context), agents, identities };
        let mut executor = Executor { writer: Writer::new(&context), agents, identities };
        executor.writer.adopt_orphans(Names::redis(&key.name).base()).await?;
        let observe_and_plan = async |source| {
            let snapshot = observer.observe(source, now).instrument(stage("observe")).await;
            snapshot.map(|snapshot| (stage("plan").in_scope(|| plan(&snapshot, now)), snapshot))
        };

        let (mut plan, mut snapshot) = observe_and_plan(ReadFrom::Store).await?;
        if plan.is_irreversible(&snapshot) {
            (plan, snapshot) = observe_and_plan(ReadFrom::ApiServer).await?;
        }
        let results = executor.execute(&snapshot, &plan).instrument(stage("execute")).await;
        let (update, problems) = status(&snapshot, &plan, &results, now);
        if let Some(update) = update {
            executor.writer.write_status(update).instrument(stage("status")).await?;
        }

        if shared.resource_state(Kind::RedisCluster, key) == ResourceState::Settled {
            agents.set_trace(key, None, None);
        }
        problems.into_result()
    }
}
