//! The trace of a change of primary, which the agents begin.

use larder_api::names::Names;
use larder_telemetry::{Context, TRACEPARENT_ANNOTATION, TraceId};

use super::observe::record_in;
use crate::runtime::{Cache, Key, Kind, Object};

/// The trace in which the Lease's epoch began.
pub fn trace_in(lease: &Object) -> TraceId {
    let named = lease.value()["metadata"]["annotations"][TRACEPARENT_ANNOTATION].as_str().map(str::parse::<Context>);
    let computed = || TraceId::of_epoch(lease.owner.as_deref().unwrap_or_default(), record_in(lease).epoch);
    named.and_then(Result::ok).map_or_else(computed, |context| context.trace)
}

pub fn new_epoch(old: &Object, lease: &Object) -> Option<TraceId> {
    (record_in(lease).epoch > record_in(old).epoch).then(|| trace_in(lease))
}

/// The clusters whose status has yet to tell of a change of primary, each with that change's trace.
pub fn unreported(cache: &Cache) -> impl Iterator<Item = (Key, TraceId)> {
    cache.all(Kind::RedisCluster).into_iter().filter_map(|cluster| {
        let lease = cache.get(Kind::Lease, &cluster.key.sibling(Names::redis(&cluster.key.name).base()))?;
        let reported = cluster.value()["status"]["epoch"].as_u64().unwrap_or(0);
        (record_in(&lease).epoch > reported).then(|| (cluster.key.clone(), trace_in(&lease)))
    })
}

/// If this pod is the primary, the trace in which the agents will replace it.
pub fn succession(cache: &Cache, cluster: &Key, pod: &Object) -> Option<TraceId> {
    let lease = cache.get(Kind::Lease, &cluster.sibling(Names::redis(&cluster.name).base()))?;
    let record = record_in(&lease);
    let trace = TraceId::of_epoch(lease.owner.as_ref()?, record.epoch + 1);
    record.holder.is_some_and(|holder| holder.uid == pod.uid).then_some(trace)
}
