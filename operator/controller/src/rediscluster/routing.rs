//! Points the write Service, and the one for outside clients, at the pod that the Lease names.
//!
//! This is a small controller of its own, which every operator pod runs, whether or not it leads. The leading pod may have
//! been on the node that failed, and a failover must not wait for its successor. If no operator pod runs, the
//! new primary's agent routes instead: see `policies::routing`.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Service, ServiceSpec},
};
use kube::api::{ObjectMeta, PatchParams};
use larder_api::names::Names;
use larder_protocol::{
    launch::external_service,
    record::{POD_NAME_LABEL, ROUTED_EPOCH},
};
use larder_telemetry::event;
use tracing::Instrument;

use super::{failover_traces::trace_in, snapshot::record_in};
use crate::{
    kubernetes::{Context, Owner},
    runtime::{Key, Kind, ReconcileResult, Result, controller_uid},
};

/// A field manager of its own, so that the main controller's apply neither sets nor removes the selector.
const FIELD_MANAGER: &str = "larder-routing";

/// A change of the Service's selector.
#[derive(Debug)]
struct Route {
    primary: String,
    epoch: u64,
    /// The epoch that the Service is routed for now.
    routed_epoch: Option<u64>,
    selector: BTreeMap<String, String>,
}

impl Route {
    fn is_newer(&self) -> bool {
        self.routed_epoch.is_some_and(|routed| routed < self.epoch)
    }
}

pub async fn route(context: &Context, cluster: &Key) -> ReconcileResult {
    let key = cluster.sibling(Names::redis(&cluster.name).base());
    let external = cluster.sibling(external_service(&key.name));
    let [inside, outside] = [&key, &external].map(|service| route_service(context, cluster, &key, service));
    let (inside, outside) = futures::join!(inside, outside);
    inside.and(outside)
}

/// `key` is the Lease's.
async fn route_service(context: &Context, cluster: &Key, key: &Key, service: &Key) -> ReconcileResult {
    let Some((service, lease)) = context.store.get(Kind::Service, service).zip(context.store.get(Kind::Lease, key))
    else {
        return Ok(None);
    };
    let (service, mut lease) = (service.decode()?, lease.decode()?);
    // If the stored Lease is no newer than the Service's route, the store may lag behind what another operator pod has
    // seen. So the Lease is read again before the route is changed.
    if plan(cluster, &service, &lease).is_some_and(|route| !route.is_newer()) {
        lease = context.api.get(key).await?.unwrap_or_default();
    }
    let Some(route) = plan(cluster, &service, &lease) else { return Ok(None) };
    let write = execute(context, &service, &route);
    if route.is_newer() {
        // Whatever woke this controller, a new epoch is routed in the trace that began it.
        let (namespace, resource, resource_kind) = (&cluster.namespace, &cluster.name, "RedisCluster");
        let span = tracing::info_span!("route", trace_id = %trace_in(&lease), namespace, resource_kind, resource);
        write.instrument(span).await?;
    } else {
        write.await?;
    }
    Ok(None)
}

/// Returns `None` if the Service is routed correctly, or if it and the Lease do not belong to the same cluster.
fn plan(cluster: &Key, service: &Service, lease: &Lease) -> Option<Route> {
    let owner = Owner::new(Kind::RedisCluster, cluster.clone(), controller_uid(&lease.metadata)?.into());
    // Once a converted cluster has several shards, its Service selects all ready pods.
    let is_routed = service.spec.as_ref().is_some_and(|spec| spec.publish_not_ready_addresses == Some(true));
    let record = record_in(lease);
    let primary = record.holder_pod().filter(|_| is_routed && owner.owns(&service.metadata))?.to_owned();
    let mut selector = owner.selector();
    selector.insert(POD_NAME_LABEL.into(), primary.clone());
    let routed_epoch = service.metadata.annotations.as_ref().and_then(|all| all.get(ROUTED_EPOCH)?.parse().ok());
    let current = service.spec.as_ref().and_then(|spec| spec.selector.as_ref());
    (routed_epoch != Some(record.epoch) || current != Some(&selector)).then_some(Route {
        primary,
        epoch: record.epoch,
        routed_epoch,
        selector,
    })
}

async fn execute(context: &Context, service: &Service, route: &Route) -> Result<()> {
    let (key, Route { primary, epoch, .. }) = (Key::of(&service.metadata), route);
    let patch = Service {
        metadata: ObjectMeta {
            name: Some(key.name.clone()),
            uid: service.metadata.uid.clone(),
            // With the version, a slower operator pod cannot undo a later route.
            resource_version: service.metadata.resource_version.clone(),
            annotations: Some([(ROUTED_EPOCH.into(), epoch.to_string())].into()),
            ..ObjectMeta::default()
        },
        spec: Some(ServiceSpec { selector: Some(route.selector.clone()), ..ServiceSpec::default() }),
        status: None,
    };
    let api = context.api.because(format!("the Lease names {primary}"));
    api.apply_with(PatchParams::apply(FIELD_MANAGER), Kind::Service, &key, &patch).await?;
    if route.routed_epoch == Some(*epoch) {
        let drift = "was changed at .spec.selector";
        tracing::warn!(event = event::DRIFT, kind = "Service", name = key.name, drift, "repaired drift");
        context.metrics.repaired(Kind::Service);
    } else {
        tracing::info!(event = event::ROUTING, name = key.name, primary, epoch, "routed writes to {primary}");
    }
    Ok(())
}
