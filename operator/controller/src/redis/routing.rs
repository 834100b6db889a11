//! Points the write Service at the Lease's holder. It is a function of the Lease alone, so every replica may do it.

use std::sync::Arc;

use kube::api::PatchParams;
use larder_api::names::Names;
use larder_telemetry::event;
use serde_json::json;
use tracing::Instrument;

use super::{epochs::trace_in, observe::record_in};
use crate::{
    reconcile::{Context, Owner},
    runtime::{Key, Kind, Object, Outcome},
};

/// On the Service: the epoch that its selector is for.
const EPOCH: &str = "cache.larder.dev/epoch";
/// Its own, so that the controller's apply neither sets nor removes the selector.
const MANAGER: &str = "larder-routing";

pub async fn route(context: Arc<Context>, cluster: Key) -> Outcome {
    let (api, cache, key) = (&context.api, &context.cache, cluster.sibling(Names::redis(&cluster.name).base()));
    let Some((service, mut lease)) = cache.get(Kind::Service, &key).zip(cache.get(Kind::Lease, &key)) else {
        return Ok(None);
    };
    let Some(uid) = lease.owner.clone().filter(|uid| service.owner.as_ref() == Some(uid)) else { return Ok(None) };
    let owner = Owner { kind: Kind::RedisCluster, key: cluster, uid };
    let live = service.value();
    let routed = live["metadata"]["annotations"][EPOCH].as_str().and_then(|epoch| epoch.parse::<u64>().ok());

    let selector = |holder: &str| {
        let mut selector = owner.selector();
        selector["statefulset.kubernetes.io/pod-name"] = json!(holder);
        selector
    };
    let is_right = |record: &larder_protocol::record::Record| {
        record
            .holder_pod()
            .is_none_or(|holder| routed == Some(record.epoch) && live["spec"]["selector"] == selector(holder))
    };
    let mut record = record_in(&lease);
    if !is_right(&record) && routed.is_none_or(|routed| routed >= record.epoch) {
        // Only a higher epoch is news for certain. Otherwise another replica may know more than this one's cache.
        let Some(current) = api.get(Kind::Lease, &key).await? else { return Ok(None) };
        lease = Arc::new(Object::new(Kind::Lease, current));
        record = record_in(&lease);
    }
    let Some(holder) = record.holder_pod().filter(|_| !is_right(&record) && owner.owns(&lease)) else {
        return Ok(None);
    };

    let patch = json!({
        "apiVersion": "v1",
        "kind": "Service",
        // With the version, a slower replica cannot undo a later route.
        "metadata": {"name": key.name, "uid": service.uid, "resourceVersion": service.resource_version, "annotations": {EPOCH: record.epoch.to_string()}},
        "spec": {"selector": selector(holder)},
    });
    let write = async {
        let api = api.because(format!("the Lease names {holder}"));
        api.apply_with(&PatchParams::apply(MANAGER), Kind::Service, &key, &patch).await?;
        if routed == Some(record.epoch) {
            let drift = "was changed at .spec.selector";
            tracing::warn!(event = event::DRIFT, kind = "Service", name = key.name, drift, "repaired drift");
            context.metrics.repaired(Kind::Service);
        } else {
            tracing::info!(event = event::ROUTING, primary = holder, epoch = record.epoch, "routed writes to {holder}");
        }
        Ok(None)
    };
    if routed.is_none_or(|routed| routed >= record.epoch) {
        return write.await;
    }
    // Whatever woke this replica, a new epoch is routed in the trace that began it.
    let (namespace, resource, resource_kind) = (&owner.key.namespace, &owner.key.name, "RedisCluster");
    let span = tracing::info_span!("route", trace_id = %trace_in(&lease), namespace, resource_kind, resource);
    write.instrument(span).await
}
