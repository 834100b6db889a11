//! The Memcached controller.

mod children;
mod migration;

use larder_api::{
    memcached::{MemcachedSpec, MemcachedStatus, managers},
    names::Names,
    requests::RESTART,
    status::Runtime,
};
use larder_protocol::rollout::Step;
pub use migration::migrate_storage;
use serde_json::json;
use tracing::Instrument;

use crate::{
    reconcile::{Pass, Problems},
    runtime::{Kind, Outcome, Result, step},
    tls::Certificate,
    workload::{Workload, network, revision},
};

pub async fn reconcile(pass: Option<Pass>) -> Outcome {
    let Some(mut pass) = pass else { return Ok(None) };
    let mut workload = step("observe").in_scope(|| Workload::observe(&pass, Names::memcached(&pass.owner.key.name)));
    let mut problems = Problems::default();
    problems.advise("ManagersNotRestated", restate_managers(&mut pass).await);
    let (spec, invalid) = step("validate").in_scope(|| pass.spec::<MemcachedSpec>(workload.applied_spec.as_deref()));
    if let Some(spec) = spec.as_ref().filter(|_| !pass.deleting && !pass.is_paused()) {
        converge(&pass, spec, &mut workload, &mut problems).instrument(step("apply")).await;
    }
    problems.found.splice(..0, invalid);
    workload.diagnose(&pass, &mut problems).instrument(step("diagnose")).await;
    if !problems.incomplete {
        let has_tls = spec.as_ref().is_some_and(|spec| spec.tls.is_some());
        let wanted = spec.map_or(workload.size(), |spec| spec.replicas as u32);
        let mut verdict = workload.verdict(&pass, wanted, &problems, |_| None);
        verdict.ready_message = format!("{wanted} of {wanted} pods are ready");
        let ready = workload.pods.iter().filter(|pod| pod.ready).count();
        let mut status = MemcachedStatus {
            common: workload.describe(&pass, pass.judged(verdict.phase(), verdict.conditions()), ready),
            pods: workload.pods.iter().map(|pod| pod.name.clone()).collect(),
        };
        // Its Secret stays, for pods that have yet to restart.
        status.common.certificate.take_if(|_| !has_tls);
        pass.report(&status, &status.common, Vec::new()).instrument(step("report")).await?;
    }
    problems.into_result()
}

/// So that writes in `v1` go on working when the conversion webhook does not.
async fn restate_managers(pass: &mut Pass) -> Result<()> {
    let metadata = pass.metadata();
    let Some(restated) = metadata["managedFields"].as_array().and_then(|entries| managers::in_v1(entries)) else {
        return Ok(());
    };
    let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "managedFields": restated}});
    let patched =
        pass.context.api.because("it was written as v1alpha1").merge(Kind::Memcached, &pass.owner.key, &patch).await?;
    pass.replace_root(patched);
    Ok(())
}

async fn converge(pass: &Pass, spec: &MemcachedSpec, workload: &mut Workload, problems: &mut Problems) -> Option<()> {
    let (context, names) = (&pass.context, workload.names.clone());
    let inputs = children::inputs(spec, pass.annotation(RESTART));
    let choose = || revision::choose(&inputs, workload.runtime.as_ref(), &context.images, workload.is_stranded());
    let runtime = step("plan").in_scope(choose);

    context.readers.set(pass.owner.kind, &pass.owner.key, spec.tls.as_ref().and_then(|tls| tls.secret_name.clone()));
    let mut certificate = None;
    if let Some(tls) = &spec.tls {
        let obtained = Certificate::obtain(pass, tls, &names, &[names.base().into()], problems).await;
        // With none, the pods stay as they are: a new one could not start.
        let obtained = certificate.insert(problems.check(obtained)??);
        problems.check(pass.apply(&children::system_secret(&pass.owner, &names, obtained)).await)?;
    }
    for child in children::surroundings(&pass.owner, &names, spec, certificate.as_ref()) {
        problems.check(pass.apply(&child).await);
    }
    problems.check(network::tend(pass, &names, spec.network_policy.as_ref(), &children::ADMISSION).await);
    if !workload.exists() && !problems.is_empty() {
        return None;
    }
    let set = children::servers(&pass.owner, &names, spec, &inputs, &runtime, context.assigns_uids);
    let in_effect = problems.check(workload.apply(pass, set, spec).await)?;
    workload.runtime = Some(runtime.clone());

    let next = next_step(workload, spec, &runtime).filter(|_| in_effect)?;
    problems.check(workload.reread(pass).await)?;
    if let Step::Restart(ordinal) = next
        && next_step(workload, spec, &runtime) == Some(next)
    {
        problems.check(workload.restart(pass, ordinal).await);
    }
    Some(())
}

fn next_step(workload: &Workload, spec: &MemcachedSpec, runtime: &Runtime) -> Option<Step> {
    workload.shard(spec.replicas as u32, &runtime.revision, false, |_| true).next_step()
}
