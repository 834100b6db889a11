//! Lists the children to apply, in the order in which they depend on each other.

use std::sync::Arc;

use k8s_openapi::api::coordination::v1::Lease;
use larder_api::{redis::RedisClusterSpec, requests::RestoreStage};
use larder_protocol::launch::external_service;

use super::{
    bootstrap::BootstrapState,
    claims::{self, ClaimChange},
    external,
    pod_services::{self, PodServices},
    rollout::{GroupRollout, Rollout},
    shard_leases,
    standby::StandbyPlan,
    step::DisruptiveStep,
};
use crate::{
    kubernetes::Child,
    rediscluster::{
        credentials::{Credentials, Identity},
        resources::{
            rbac, secrets, services,
            settings::{PlannedSettings, settings},
            statefulset::{StatefulSetBuilder, budget},
        },
        snapshot::{ChildInputs, ReplicationGroup, Snapshot},
    },
    runtime::Kind,
    workload::{StatefulSetPlan, network_policy, revision::RevisionInputs},
};

pub struct Resources {
    pub shared: SharedResources,
    /// The cluster has neither a StatefulSet nor a pod. It gets them only if all shared resources were applied.
    pub is_new: bool,
    /// One for each replication group.
    pub statefulsets: Vec<StatefulSetPlan>,
    pub budgets: Vec<Child>,
    pub claims: Vec<ClaimChange>,
}

/// The children that all groups share.
pub struct SharedResources {
    /// See `rediscluster::holds`.
    pub hold: Option<Child>,
    pub ca_secret: Option<Child>,
    pub lease: Child,
    /// No pod has ever run, which the Lease must say before any can start.
    pub mark_fresh: bool,
    pub shard_leases: Vec<ShardLeasePlan>,
    pub system_secret: Child,
    /// The identity in that Secret.
    pub identity: Arc<Identity>,
    pub service_account: Child,
    pub role: Child,
    pub role_binding: Child,
    pub connection_secret: Child,
    pub user_secrets: Vec<Child>,
    pub services: Vec<Child>,
    pub pod_services: PodServices,
    pub external_services: Vec<Child>,
    pub standby_service: Option<Child>,
    pub network_policy: Option<Child>,
    /// The children that the spec no longer asks for.
    pub obsolete: Vec<(Kind, String)>,
}

pub struct ShardLeasePlan {
    pub shard: u32,
    pub lease: Child,
    /// No pod of the shard has data, which the Lease must say before any can start.
    pub mark_fresh: bool,
}

impl Resources {
    /// Only the shared children, with nothing for the groups yet.
    pub(super) fn shared(
        snapshot: &Snapshot,
        spec: &RedisClusterSpec,
        inputs: &ChildInputs,
        credentials: &Credentials,
        rollout: &Rollout,
        bootstrap: &BootstrapState,
        standby: &StandbyPlan,
    ) -> Self {
        let (owner, names, ports) = (&snapshot.resource.owner, &snapshot.names, credentials.ports);
        let pods = Vec::from_iter(
            rollout.groups.iter().flat_map(|it| (0..it.plan.size).map(|ordinal| it.group.names().pod(ordinal))),
        );
        let pod_services = pod_services::plan(snapshot, &pods, ports);
        let external_services = external::services(snapshot, spec, &pods);
        let planned = PlannedSettings {
            external: external::settings(snapshot, spec),
            standby: standby.settings.clone(),
            pods,
            revision: rollout.runtime.revision.clone(),
            restoring: bootstrap.restoring,
            following: bootstrap.following,
            force_cut_over: bootstrap.force_cut_over,
            cut_over_shards: bootstrap.cut_over_shards.clone(),
            closed_bus: snapshot.has_closed_bus(),
            converting: snapshot.is_converting(),
            plain_clients: snapshot.is_converting() || (snapshot.sharded && snapshot.routes_writes()),
        };
        let settings = settings(owner, spec, credentials, planned, &snapshot.config);
        let mut services = vec![
            services::pods(owner, names, spec, ports),
            services::write(owner, names, spec, ports, snapshot.routes_writes()),
            services::read(owner, names, spec, ports),
        ];
        services.extend(spec.sentinel.as_ref().map(|_| services::sentinel(owner, names, ports)));
        let wants_hold = spec.backup.as_ref().is_some_and(|backup| backup.before_deletion);
        let obsolete = [
            (!wants_hold).then(|| (Kind::Lease, owner.hold_name())),
            spec.network_policy.is_none().then(|| (Kind::NetworkPolicy, names.base().into())),
            spec.standby.is_none().then(|| (Kind::Service, names.standby_service())),
            spec.sentinel.is_none().then(|| (Kind::Service, names.sentinel_service())),
        ];
        let shards = || rollout.groups.iter().map(|it| it.group).filter(|_| snapshot.sharded);
        let removed = snapshot.shard_records.keys().filter(|index| shards().all(|group| group.index() != **index));
        let removed = removed.map(|index| (Kind::Lease, names.of_shard(*index).base().to_owned()));
        let shard_lease = |group: &ReplicationGroup| ShardLeasePlan {
            shard: group.index(),
            lease: owner.child(group.names().base(), Lease::default()),
            mark_fresh: shard_leases::is_fresh(snapshot, group),
        };
        let leases = rollout.groups.iter().map(|it| it.group.names().base().to_owned()).collect();
        let is_new = snapshot.has_no_workload();
        // No pod can start without the system Secret, which is written after the Lease.
        let has_never_run = snapshot.previous.common.runtime.is_none() && snapshot.system_secret.is_none();
        // The policy covers only a Service of ours. A new cluster gets no pod until its write Service exists.
        let may_route =
            snapshot.config.has_routing_policy && snapshot.routes_writes() && (snapshot.has_write_service || is_new);
        let entry = Some(external_service(names.base())).filter(|name| snapshot.external_services.contains_key(name));
        let routed = [names.base().into()].into_iter().chain(entry).filter(|_| may_route).collect();
        let is_unwanted = |name: &&String| external_services.iter().all(|service| service.key.name != **name);
        let unwanted = snapshot.external_services.keys().filter(is_unwanted).map(|name| (Kind::Service, name.clone()));
        let allowed = services::allowed_ports(spec);
        let (connection_secret, user_secrets) = secrets::connections(owner, names, spec, credentials, &settings);
        let is_unused = |name: &&String| spec.users.iter().all(|user| names.user_secret(&user.name) != **name);
        let unused_secrets = snapshot.user_secrets.iter().filter(is_unused).map(|name| (Kind::Secret, name.clone()));
        let shared = SharedResources {
            hold: wants_hold.then(|| owner.hold_lease()),
            ca_secret: inputs.certificate_source.as_ref().and_then(|source| source.ca_secret(owner)),
            lease: owner.child(names.base(), Lease::default()),
            mark_fresh: is_new
                && (has_never_run || snapshot.restore_stage() == Some(RestoreStage::Loading))
                && snapshot.claims().next().is_none(),
            shard_leases: shards().map(shard_lease).collect(),
            system_secret: secrets::system(owner, names, credentials, &settings),
            identity: credentials.identity.clone(),
            service_account: rbac::service_account(owner, names),
            role: rbac::role(owner, names, leases, routed),
            role_binding: rbac::role_binding(owner, names),
            connection_secret,
            user_secrets,
            services,
            pod_services,
            network_policy: spec.network_policy.as_ref().map(|it| network_policy(owner, names, it, &allowed)),
            obsolete: obsolete.into_iter().flatten().chain(removed).chain(unused_secrets).chain(unwanted).collect(),
            external_services,
            standby_service: spec.standby.as_ref().map(|standby| services::standby(owner, names, standby)),
        };
        Self { shared, is_new, statefulsets: Vec::new(), budgets: Vec::new(), claims: Vec::new() }
    }

    pub(super) fn add_groups(
        &mut self,
        snapshot: &Snapshot,
        spec: &RedisClusterSpec,
        inputs: &RevisionInputs,
        rollout: &Rollout,
        step: Option<&DisruptiveStep>,
    ) {
        let (owner, names, runtime) = (&snapshot.resource.owner, &snapshot.names, &rollout.runtime);
        let builder = StatefulSetBuilder { owner, names, spec, inputs, runtime, config: &snapshot.config };
        for GroupRollout { group, plan } in &rollout.groups {
            let desired = builder.build(group.names(), plan.size, spec.storage.as_ref().filter(|_| !plan.defer_volume));
            self.statefulsets.push(StatefulSetPlan::new(
                &group.workload,
                desired,
                snapshot.previous.common.runtime.is_some(),
            ));
        }
        // A shard's budget is deleted before its StatefulSet. If the operator crashes in between, it must not come back.
        let stays = |it: &&GroupRollout| !matches!(step, Some(DisruptiveStep::RemoveShard(index)) if *index == it.group.index());
        self.budgets = budgets(snapshot, spec, rollout.groups.iter().filter(stays));
        self.claims = claims::plan(snapshot, spec.storage.as_ref(), rollout);
    }
}

pub(super) fn budgets<'a>(
    snapshot: &Snapshot,
    spec: &RedisClusterSpec,
    groups: impl Iterator<Item = &'a GroupRollout<'a>>,
) -> Vec<Child> {
    let has_volumes =
        |it: &GroupRollout| spec.storage.is_some() && it.group.workload.pods.iter().all(|pod| pod.has_claim);
    groups.map(|it| budget(snapshot, it.group, it.plan.wanted.max(it.plan.size), has_volumes(it))).collect()
}
