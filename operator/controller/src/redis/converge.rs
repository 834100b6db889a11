//! Carries out a plan: the children, in the order in which they depend on each other, and then the one step.

use futures::future::join;
use larder_api::{redis::RedisClusterSpec, requests::RESTART};
use larder_protocol::{
    record::{ANNOTATION, Record},
    rollout::Step,
    wire::Command,
};
use serde_json::json;

use super::{
    Redis,
    children::{
        self, access,
        secrets::{self, Roster},
        services,
    },
    claims,
    observe::Observed,
    origin::{self, Intake},
    password,
    plan::{Order, Plan},
};
use crate::{
    reconcile::{Pass, Problems},
    runtime::{Kind, Result, step},
    workload::{budget, network},
};

impl Redis {
    /// Stops where a failure leaves nothing safe to do. Gives the command that the step needs, if any.
    pub(super) async fn converge(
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
        let make_plan = |seen: &Observed| step("plan").in_scope(|| Plan::new(spec, &inputs, seen, &context.images));
        let mut plan = make_plan(seen);
        if plan.is_destructive(seen) {
            problems.check(seen.reread(pass).await)?;
            plan = make_plan(seen);
        }

        // Before the Lease, which must not call a cluster new whose volumes already hold data.
        let volumes = if spec.storage.is_some() { plan.size } else { 0 };
        let claims_are_ours =
            problems.check(claims::check_for_strangers(pass, &seen.workload, &mut seen.claims, volumes).await);
        if !seen.workload.exists() {
            claims_are_ours?;
        }

        let roster =
            Roster { pods: (0..plan.size).map(|it| names.pod(it)).collect(), revision: plan.runtime.revision.clone() };
        self.surround(pass, spec, seen, roster, intake, problems).await?;
        // A drain waits only for the last copy that is in sync, and never for a lone pod.
        problems.check(pass.apply(&budget(owner, &names, "minAvailable", (spec.replicas > 1).into())).await);
        if !seen.workload.exists() && seen.workload.pods.is_empty() && !problems.is_empty() {
            return None;
        }

        claims_are_ours?;
        let set = children::pods(owner, &names, &names, spec, &inputs, &plan, context.assigns_uids);
        let in_effect = problems.check(seen.workload.apply(pass, set, spec).await)?;
        seen.workload.runtime = Some(plan.runtime);
        claims::tend(pass, spec.storage.as_ref(), &seen.claims, plan.size, problems).await;

        match plan.step.filter(|_| in_effect && may_step)? {
            Step::Restart(ordinal) => problems.check(seen.workload.restart(pass, ordinal).await).and(None),
            Step::Handover { to } => {
                Some((seen.primary()?.name.clone(), Command::Handover { epoch: seen.record.epoch, to: names.pod(to) }))
            }
        }
    }

    /// The children that all pods share.
    pub(super) async fn surround(
        &self,
        pass: &Pass,
        spec: &RedisClusterSpec,
        seen: &mut Observed,
        roster: Roster,
        intake: &mut Intake,
        problems: &mut Problems,
    ) -> Option<()> {
        let (owner, context, names) = (&pass.owner, &pass.context, seen.workload.names.clone());
        let of_users = password::references(spec).map(|(_, reference)| reference.name.clone());
        let of_tls = spec.tls.as_ref().and_then(|tls| tls.secret_name.clone());
        context.readers.set(owner.kind, &owner.key, of_users.chain(of_tls).chain(origin::secrets(spec)));
        *intake = self.take_in(pass, spec, seen, problems).await?;
        let credentials = self.credentials(pass, spec, seen, problems).await?;
        let settings = secrets::settings(owner, spec, roster, &credentials, intake);
        let [account, role, binding] = access::rights(owner, &names);
        // Shards need no right.
        let (role, binding) = (!seen.is_sharded).then_some((role, binding)).unzip();

        // The API server takes longest over a role and its binding, so each is written beside other children.
        let stored = async {
            self.apply_lease(pass, seen).await?;
            pass.apply(&secrets::system(owner, &names, &credentials, &settings)).await
        };
        let (stored, named) = join(stored, pass.apply_all([account].into_iter().chain(role))).await;
        let (stored, named) = (problems.check(stored), problems.check_all(named));
        // No right is ever bound to a stranger's account, role or Lease.
        stored.and(named)?;
        // The engines hear of a new password before the applications can.
        self.brief(pass, seen);
        let mut others = services::all(owner, &names, spec, credentials.ports);
        others.push(secrets::connection(owner, &names, &credentials));
        let (bound, others) = join(pass.apply_all(binding), pass.apply_all(others)).await;
        let bound = problems.check_all(bound);
        problems.check_all(others);
        bound?;
        problems.check(network::tend(pass, &names, spec.network_policy.as_ref(), &services::ADMISSION).await);
        if spec.sentinel.is_none() {
            problems.check(pass.remove(Kind::Service, &names.sentinel_service()).await);
        }
        Some(())
    }

    /// The Lease's content is the agents'. The operator only says, once, that nothing has ever run.
    async fn apply_lease(&self, pass: &Pass, seen: &mut Observed) -> Result<()> {
        let names = &seen.workload.names;
        let lease = pass.apply(&pass.owner.child(Kind::Lease, names.base(), json!({}))).await?;
        // No pod can start without the system Secret, which comes after this.
        let is_new = pass.status.runtime.is_none()
            && pass.child(Kind::Secret, &names.system_secret()).is_none()
            && !seen.workload.exists()
            && seen.workload.pods.is_empty()
            && seen.claims.is_empty();
        if is_new && lease.value()["metadata"]["annotations"][ANNOTATION].is_null() {
            write_record(pass, seen, Record { fresh: true, ..Record::default() }, "no pod has ever run").await?;
        }
        Ok(())
    }
}

pub async fn write_record(pass: &Pass, seen: &mut Observed, record: Record, why: &str) -> Result<()> {
    let Some(lease) = pass.child(Kind::Lease, seen.workload.names.base()) else { return Ok(()) };
    let metadata =
        json!({"resourceVersion": lease.resource_version, "annotations": {ANNOTATION: record.to_annotation()}});
    let written = pass.context.api.because(why).merge(Kind::Lease, &lease.key, &json!({"metadata": metadata})).await?;
    pass.context.cache.remember(Kind::Lease, written);
    seen.record = record;
    Ok(())
}
