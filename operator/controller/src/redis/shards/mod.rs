//! A RedisCluster with shards: one StatefulSet for each, and the topology that `larder_protocol::shards` plans.

mod forming;
mod observe;
mod plan;
mod requests;
mod status;

pub use forming::heal;
use larder_api::{redis::RedisClusterSpec, requests::RESTART};
pub use status::picture;
use tracing::Instrument;

use self::plan::{Change, Plans};
use super::{
    Redis,
    children::{self, secrets::Roster},
    claims,
    observe::Observed,
    origin::Intake,
    plan::Order,
};
use crate::{
    reconcile::{Event, Pass, Problems},
    runtime::{Kind, Result, step},
    workload::budget,
};

impl Redis {
    /// Gives the command that the step needs, if any.
    pub(super) async fn converge_shards(
        &self,
        pass: &Pass,
        spec: &RedisClusterSpec,
        seen: &mut Observed,
        may_step: bool,
        intake: &mut Intake,
        problems: &mut Problems,
    ) -> Option<Order> {
        let (owner, context, names) = (&pass.owner, &pass.context, seen.workload.names.clone());
        let inputs = children::inputs(spec, pass.annotation(RESTART));
        let make_plans = |seen: &Observed| step("plan").in_scope(|| Plans::new(pass, spec, &inputs, seen));
        let mut plans = make_plans(seen);
        if plans.is_destructive(seen) {
            problems.check(seen.reread(pass).await)?;
            plans = make_plans(seen);
        }

        let mut claims_are_ours = Some(());
        for (index, plan) in plans.shards.iter().filter(|_| spec.storage.is_some()) {
            let checked = claims::check_for_strangers(pass, &seen.shards[index], &mut seen.claims, plan.size).await;
            claims_are_ours = claims_are_ours.and(problems.check(checked));
        }
        let is_new = seen.shards.values().all(|shard| !shard.exists());
        claims_are_ours.or((!is_new).then_some(()))?;
        let pods =
            plans.shards.iter().flat_map(|(index, plan)| (0..plan.size).map(|it| names.of_shard(*index).pod(it)));
        let roster = Roster { pods: pods.collect(), revision: plans.runtime.revision.clone() };
        self.surround(pass, spec, seen, roster, intake, problems).await?;
        if is_new && seen.workload.pods.is_empty() && !problems.is_empty() {
            return None;
        }

        claims_are_ours?;
        let mut in_effect = true;
        for (index, shard) in &mut seen.shards {
            let Some(plan) = plans.shards.get(index) else { continue };
            let set = children::pods(owner, &names, &shard.names, spec, &inputs, plan, context.assigns_uids);
            in_effect &= problems.check(shard.apply(pass, set, spec).await) == Some(true);
            shard.runtime = Some(plan.runtime.clone());
            // Its budget is the first thing of a shard to go, and must not come back if that is the last write.
            if !matches!(plans.change, Some(Change::Remove(leaving)) if leaving == *index) {
                let budget = budget(owner, &shard.names, "minAvailable", (spec.replicas > 1).into());
                problems.check(pass.apply(&budget).await);
            }
        }
        seen.join_shards(pass);
        claims::tend(pass, spec.storage.as_ref(), &seen.claims, spec.replicas as u32, problems).await;

        match plans.change.filter(|_| in_effect && may_step)? {
            Change::Order(order) => return Some(order),
            Change::Restart { shard, ordinal } => {
                problems.check(seen.shards.get_mut(&shard)?.restart(pass, ordinal).await)
            }
            Change::Remove(shard) => problems.check(remove(pass, seen, shard).instrument(step("remove")).await),
        };
        seen.join_shards(pass);
        None
    }
}

async fn remove(pass: &Pass, seen: &Observed, index: u32) -> Result<()> {
    let names = seen.workload.names.of_shard(index);
    pass.remove(Kind::PodDisruptionBudget, names.base()).await?;
    pass.remove(Kind::StatefulSet, names.base()).await?;
    pass.publish(Event::normal("RemovingShard", format!("shard {index} owns no slot"))).await;
    Ok(())
}
