//! Finds the trace of a change of primary. The agents begin it, and the operator's reconciles join it.

use k8s_openapi::api::coordination::v1::Lease;
use larder_api::{names::Names, redis::RedisClusterStatus};
use larder_protocol::record::group_id;
use larder_telemetry::{TRACEPARENT_ANNOTATION, TraceContext, TraceId};
use serde::Deserialize;

use super::snapshot::record_in;
use crate::runtime::{Key, Kind, Object, Store, controller_uid};

/// The trace in which the Lease's current epoch began.
pub fn trace_in(lease: &Lease) -> TraceId {
    let named = lease
        .metadata
        .annotations
        .as_ref()
        .and_then(|all| all.get(TRACEPARENT_ANNOTATION)?.parse::<TraceContext>().ok());
    named.map_or_else(|| derived_trace(lease, record_in(lease).epoch), |context| context.trace)
}

/// The ID that the agents compute for an unplanned failover to this epoch.
fn derived_trace(lease: &Lease, epoch: u64) -> TraceId {
    let shard = lease.metadata.name.as_ref().and_then(|name| name.rsplit_once('-')?.1.parse().ok());
    TraceId::of_epoch(&group_id(controller_uid(&lease.metadata).unwrap_or_default(), shard), epoch)
}

/// The trace of the new epoch, if this change of the Lease begins one.
pub fn of_new_epoch(old: &Object, new: &Object) -> Option<TraceId> {
    let (old, new) = (old.decode().ok()?, new.decode().ok()?);
    (record_in(&new).epoch > record_in(&old).epoch).then(|| trace_in(&new))
}

/// If this pod is the primary: the trace in which the agents will replace it.
pub fn of_replacing(store: &Store, cluster: &Key, pod: &Object) -> Option<TraceId> {
    // A group's Lease has the name of its StatefulSet.
    let lease = store.get(Kind::Lease, &cluster.sibling(pod.key.name.rsplit_once('-')?.0))?.decode().ok()?;
    let record = record_in(&lease);
    let trace = derived_trace(&lease, record.epoch + 1);
    record.holder.is_some_and(|holder| holder.uid == pod.uid).then_some(trace)
}

/// The clusters whose status does not show their latest primary yet, each with the trace of that change.
pub fn unreported(store: &Store) -> impl Iterator<Item = (Key, TraceId)> {
    #[derive(Deserialize)]
    struct WithStatus {
        status: RedisClusterStatus,
    }
    store.all(Kind::RedisCluster).into_iter().filter_map(|cluster| {
        let lease = lease_of(store, &cluster.key)?;
        let reported = cluster.decode::<WithStatus>().ok().and_then(|it| it.status.epoch).unwrap_or(0);
        (record_in(&lease).epoch as i64 > reported).then(|| (cluster.key.clone(), trace_in(&lease)))
    })
}

fn lease_of(store: &Store, cluster: &Key) -> Option<Lease> {
    store.get(Kind::Lease, &cluster.sibling(Names::redis(&cluster.name).base()))?.decode().ok()
}
