//! Finds the trace of a change of primary. The agents begin it, and the operator's reconciles join it.

use k8s_openapi::api::coordination::v1::Lease;
use larder_api::{names::Names, redis::RedisClusterStatus};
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
    let derived = || TraceId::of_epoch(controller_uid(&lease.metadata).unwrap_or_default(), record_in(lease).epoch);
    named.map_or_else(derived, |context| context.trace)
}

/// The trace of the new epoch, if this change of the Lease begins one.
pub fn of_new_epoch(old: &Object, new: &Object) -> Option<TraceId> {
    let (old, new) = (old.decode().ok()?, new.decode().ok()?);
    (record_in(&new).epoch > record_in(&old).epoch).then(|| trace_in(&new))
}

/// If this pod is the primary: the trace in which the agents will replace it.
pub fn of_replacing(store: &Store, cluster: &Key, pod: &Object) -> Option<TraceId> {
    let lease = lease_of(store, cluster)?;
    let record = record_in(&lease);
    let trace = TraceId::of_epoch(controller_uid(&lease.metadata)?, record.epoch + 1);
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
