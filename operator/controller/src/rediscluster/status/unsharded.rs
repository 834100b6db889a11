//! The status of a cluster without shards.

use k8s_openapi::jiff::Timestamp;
use larder_protocol::{failover::AgentState, roles::Roles};

use super::{
    group::{change, failover_readiness, why_no_primary},
    topology::{NO_PRIMARY, TopologyStatus},
};
use crate::{
    kubernetes::Health,
    rediscluster::{plan::BootstrapState, snapshot::Snapshot},
};

/// Also adds to `health` whether the cluster has a primary.
pub fn describe(
    snapshot: &Snapshot,
    roles: &Roles,
    bootstrap: &BootstrapState,
    replicas: u32,
    now: Timestamp,
    health: &mut Health,
) -> TopologyStatus {
    let (primary, previous_epoch) = (roles.primary(), snapshot.previous.epoch);
    health.synchronizing =
        snapshot.pods().any(|pod| matches!(snapshot.state(pod), Some(AgentState::Loading | AgentState::Syncing)));
    if let Some(primary) = primary {
        let is_following = snapshot.settings().is_some_and(|settings| settings.following);
        let role = if is_following { "follows the source, and takes no writes" } else { "takes writes" };
        health.ready_message = format!("{} {role}; {replicas} of {replicas} pods are in sync", primary.name);
    } else {
        let reason = why_no_primary(roles);
        let is_bootstrapping = bootstrap.restoring || (bootstrap.following && bootstrap.progress.is_some());
        // A cluster that has never served has no outage, unless its first election is stuck.
        let is_starting = previous_epoch.is_none() && (snapshot.record.fresh || reason.code == NO_PRIMARY);
        if is_bootstrapping || is_starting {
            health.unready_pod.get_or_insert(reason);
        } else {
            health.outage = Some(reason);
        }
    }
    let epoch = primary.map(|_| snapshot.record.epoch as i64).or(previous_epoch);
    let before = snapshot.previous.failovers.first().map(|it| it.to.clone()).or(snapshot.previous.primary.clone());
    TopologyStatus {
        primary: primary.map(|pod| pod.name.into()),
        shards: Vec::new(),
        resharding: None,
        epoch,
        engine_version: primary.and_then(|pod| pod.status).map(|status| status.version),
        failover: failover_readiness(roles, replicas),
        changes: Vec::from_iter(
            primary
                .filter(|_| snapshot.has_unreported_primary(roles))
                .map(|pod| change(roles.record, pod.name, before, previous_epoch.is_none(), now)),
        ),
        events: Vec::new(),
    }
}
