//! Applies the children.

use std::time::Duration;

use futures::future::{join, join3};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Secret};
use kube::api::ObjectMeta;
use larder_protocol::{
    record::{ANNOTATION, LeaseRecord},
    wire::Settings,
};

use super::results::Results;
use crate::{
    kubernetes::{Child, Problems, Writer},
    rediscluster::{
        credentials::SystemSecret,
        plan::{ClaimChange, PodServices, Resources, SharedResources},
    },
    runtime::{Kind, Object, Result},
    workload::execute::apply_statefulset,
};

/// Gives the agents the settings that have just been stored.
type SyncAgents<'a> = &'a (dyn Fn(Option<&Settings>) + Sync);

/// Returns whether every StatefulSet was applied, and its controller has seen the result.
pub async fn apply(
    writer: &Writer<'_>,
    resources: &Resources,
    sync_agents: SyncAgents<'_>,
    results: &mut Results,
) -> bool {
    let can_run_pods = apply_shared_resources(writer, &resources.shared, sync_agents, results).await.is_some();
    if !can_run_pods || (resources.is_new && !results.problems.is_empty()) {
        return false;
    }
    apply_pod_services(writer, &resources.shared.pod_services, &mut results.problems).await;
    apply_addresses(writer, &resources.shared.external_services, "ExternalServiceRefused", &mut results.problems).await;
    let for_peer = resources.shared.standby_service.as_slice();
    apply_addresses(writer, for_peer, "StandbyServiceRefused", &mut results.problems).await;
    let mut is_current = true;
    for plan in &resources.statefulsets {
        let applied = results.problems.check(apply_statefulset(writer, plan).await);
        is_current &= applied.as_ref().is_some_and(|set| set.is_current);
        results.statefulsets.extend(applied.map(|set| (plan.desired.names.base().into(), set)));
    }
    for budget in &resources.budgets {
        results.problems.check(writer.apply(budget).await);
    }
    // A cluster whose StatefulSet is refused may be deleted and created again, and must not take retained volumes with it.
    let all_applied = results.statefulsets.len() == resources.statefulsets.len();
    for change in resources.claims.iter().filter(|_| all_applied) {
        change_claim(writer, change, &mut results.problems).await;
    }
    is_current
}

/// Returns `None` if something that the pods depend on has failed. Any other failure is only recorded.
async fn apply_shared_resources(
    writer: &Writer<'_>,
    shared: &SharedResources,
    sync_agents: SyncAgents<'_>,
    results: &mut Results,
) -> Option<()> {
    let problems = &mut results.problems;
    problems.check_all(writer.apply_all(&shared.ca_secret).await)?;
    if problems.check_all(writer.apply_all(&shared.hold).await).is_some()
        && shared.hold.is_some()
        && writer.owner().hold.is_none()
    {
        // The next reconcile knows its UID, and gives it to the children.
        problems.requeue_after(Duration::ZERO);
    }

    // The Role and the RoleBinding are the slowest writes, so each runs concurrently with others.
    let stored = async {
        results.record = apply_lease(writer, &shared.lease, shared.mark_fresh).await?;
        for plan in &shared.shard_leases {
            let record = apply_lease(writer, &plan.lease, plan.mark_fresh).await?;
            results.shard_records.extend(record.map(|record| (plan.shard, record)));
        }
        Ok(SystemSecret::new(&writer.apply(&shared.system_secret).await?.decode::<Secret>()?.into()))
    };
    let (stored, accounts) = join(stored, writer.apply_all([&shared.service_account, &shared.role])).await;
    results.system_secret = problems.check(stored);
    let accounts = problems.check_all(accounts);
    // The engines must accept a new password before applications can read it.
    sync_agents(results.system_secret.as_ref()?.settings.as_ref());
    // The binding comes only now, so that it never grants access to someone else's account, Role or Lease.
    accounts?;

    let (binding, services, connection_secret) = join3(
        writer.apply_all([&shared.role_binding]),
        writer.apply_all(&shared.services),
        writer.apply(&shared.connection_secret),
    )
    .await;
    let binding = problems.check_all(binding);
    problems.check_all(services);
    results.has_connection_secret = problems.check(connection_secret).is_some();
    binding?;

    problems.check_all(writer.apply_all(&shared.network_policy).await);
    problems.check_all(writer.apply_all(&shared.user_secrets).await);
    for (kind, name) in &shared.obsolete {
        problems.check(writer.remove(*kind, name).await);
    }
    Some(())
}

async fn apply_pod_services(writer: &Writer<'_>, plan: &PodServices, problems: &mut Problems) {
    for (pod, patch) in &plan.withdrawals {
        match writer.patch(Kind::Pod, pod, patch, "it is about to exit").await {
            // It has gone, or another pod has its name by now.
            Err(error) if matches!(error.code(), Some(404 | 409 | 422)) => {}
            result => drop(problems.check(result)),
        }
    }
    apply_addresses(writer, &plan.services, "PodServiceRefused", problems).await;
    problems.check_all(writer.apply_all(&plan.names).await);
    for (kind, name) in &plan.obsolete {
        problems.check(writer.remove(*kind, name).await);
    }
}

/// Applies Services whose addresses clients are told. The pods can run without them.
async fn apply_addresses(writer: &Writer<'_>, services: &[Child], if_refused: &'static str, problems: &mut Problems) {
    for service in services {
        let before = writer.child(Kind::Service, &service.key.name).map(|it| it.resource_version.clone());
        let applied = problems.check_or_warn(if_refused, writer.apply(service).await);
        if applied.is_some_and(|it| before.as_ref() != Some(&it.resource_version)) {
            // The next reconcile knows its address and ports.
            problems.requeue_after(Duration::ZERO);
        }
    }
}

/// The agents own the Lease's record. The operator writes only the first one, and then returns it.
async fn apply_lease(writer: &Writer<'_>, lease: &Child, mark_fresh: bool) -> Result<Option<LeaseRecord>> {
    let lease = writer.apply(lease).await?;
    if !mark_fresh || lease.decode::<Lease>()?.metadata.annotations.is_some_and(|all| all.contains_key(ANNOTATION)) {
        return Ok(None);
    }
    write_record(writer, &lease, LeaseRecord { fresh: true, ..LeaseRecord::default() }, "no pod has ever run")
        .await
        .map(Some)
}

/// Fails if the Lease has changed since this version.
pub async fn write_record(writer: &Writer<'_>, lease: &Object, record: LeaseRecord, why: &str) -> Result<LeaseRecord> {
    let record = LeaseRecord { lease_uid: Some(lease.uid.clone()), ..record };
    let metadata = ObjectMeta {
        resource_version: Some(lease.resource_version.clone()),
        annotations: Some([(ANNOTATION.into(), record.to_annotation())].into()),
        ..ObjectMeta::default()
    };
    writer.patch_metadata(Kind::Lease, &lease.key.name, metadata, why).await.map(|()| record)
}

pub async fn change_claim(writer: &Writer<'_>, change: &ClaimChange, problems: &mut Problems) {
    const KIND: Kind = Kind::PersistentVolumeClaim;
    match change {
        ClaimChange::Own(name, metadata) | ClaimChange::Disown(name, metadata) => {
            let why = "its owners do not match storage.whenDeleted";
            problems.check(writer.patch_metadata(KIND, name, (**metadata).clone(), why).await)
        }
        ClaimChange::SetCommonMetadata(name, patch) => {
            problems.check(writer.patch(KIND, name, patch, "spec.commonMetadata has changed").await)
        }
        ClaimChange::Grow(name, patch) => {
            let grown = writer.patch(KIND, name, patch, "it is smaller than storage.size").await;
            problems.check_or_warn("VolumeCannotGrow", grown)
        }
    };
}
