//! Reads and updates the cluster's Lease.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use k8s_openapi::api::coordination::v1::Lease as LeaseObject;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    core::Request,
};
use larder_protocol::{
    failover::{FailoverInput, LeaseRequest, LeaseResponse, VersionedRecord},
    record::{ANNOTATION, LeaseRecord},
};
use larder_telemetry::{TRACEPARENT_ANNOTATION, error_class, event, milliseconds};
use serde_json::json;
use tracing::Instrument;

use crate::redis::event::{AgentEvent, EventSender};

#[derive(Clone)]
pub struct LeaseClient {
    api: Api<LeaseObject>,
    name: String,
    events: EventSender,
    failing: Arc<AtomicBool>,
}

impl LeaseClient {
    pub fn new(client: Client, name: String, events: EventSender) -> Self {
        Self { api: Api::default_namespaced(client), name, events, failing: Arc::default() }
    }

    /// Reads the Lease, or with a `replacement` does a compare-and-swap. The response arrives as an event.
    pub fn send(&self, request: LeaseRequest, replacement: Option<VersionedRecord>) {
        let this = self.clone();
        let exchange = async move {
            let response = match tokio::time::timeout(request.timeout, this.get_or_patch(replacement)).await {
                Ok(Ok(object)) => {
                    if this.failing.swap(false, Ordering::Relaxed) {
                        tracing::info!("the Lease can be read again");
                    }
                    LeaseResponse::Found(Box::new(VersionedRecord {
                        record: LeaseRecord::parse(object.annotations().get(ANNOTATION).map(String::as_str)),
                        uid: object.uid().unwrap_or_default(),
                        resource_version: object.resource_version().unwrap_or_default(),
                    }))
                }
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => LeaseResponse::Conflict,
                Ok(Err(kube::Error::Api(status))) if matches!(status.code, 401 | 403 | 404) => {
                    this.fail(&status.message, LeaseResponse::Gone)
                }
                Ok(Err(error)) => this.fail(&error.to_string(), LeaseResponse::Failed),
                Err(_) => this.fail("the request timed out", LeaseResponse::Failed),
            };
            this.events.send(AgentEvent::Failover(FailoverInput::LeaseResponse(request, response)))
        };
        tokio::spawn(exchange.in_current_span());
    }

    async fn get_or_patch(&self, replacement: Option<VersionedRecord>) -> kube::Result<LeaseObject> {
        let Some(VersionedRecord { uid, resource_version, record }) = replacement else {
            return self.api.get(&self.name).await;
        };
        // A patch keeps the owner and labels. Unlike an update, it cannot recreate a deleted Lease.
        let mut patch = json!({
            "metadata": {"uid": uid, "resourceVersion": resource_version, "annotations": {ANNOTATION: record.to_annotation()}},
            "spec": {"holderIdentity": record.holder_pod(), "leaseTransitions": record.epoch.min(i32::MAX as u64)},
        });
        let params = PatchParams { field_manager: Some("larder-agent".into()), ..PatchParams::default() };
        let context = larder_telemetry::current();
        if record.takeover.is_some() {
            patch["metadata"]["annotations"][TRACEPARENT_ANNOTATION] = json!(context.map(|it| it.to_string()));
        }
        let request = Request::new(self.api.resource_url()).patch(&self.name, &params, &Patch::Merge(patch));
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        context.inspect(|context| context.add_to(request.headers_mut()));
        let (started, name) = (Instant::now(), &self.name);
        let result = self.api.clone().into_client().request(request).await;
        if context.is_some() {
            let class = result.as_ref().err().map(|error| match error {
                kube::Error::Api(status) => error_class(status.code),
                _ => "unavailable",
            });
            let why = format!("epoch {}, with {} eligible", record.epoch, record.eligible.len());
            let (duration_ms, verb, kind) = (milliseconds(started.elapsed()), "patch", "Lease");
            tracing::info!(event = event::WRITE, verb, kind, name, why, class, duration_ms, "{verb} {kind} {name}");
        }
        result
    }

    fn fail(&self, error: &str, response: LeaseResponse) -> LeaseResponse {
        if !self.failing.swap(true, Ordering::Relaxed) {
            tracing::warn!(error, "cannot reach the Lease; no election is possible until that changes");
        }
        response
    }
}
