//! Reads and updates the replication group's Lease.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use k8s_openapi::api::coordination::v1::{Lease as LeaseObject, LeaseSpec};
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
    core::Request,
};
use larder_protocol::{
    failover::{FailoverInput, LeaseRequest, LeaseResponse, VersionedRecord},
    record::{AGENT_MANAGER, ANNOTATION, LeaseRecord, OPERATOR_MANAGER},
    shards::agent::ShardInput,
};
use larder_telemetry::{TRACEPARENT_ANNOTATION, error_class, event, milliseconds};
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
                    LeaseResponse::Found(Box::new(record_in(&object)))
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

    /// Reads the Lease of the shard that slots are being moved to. The result arrives as an event.
    pub fn read_target(&self, name: String, timeout: Duration) {
        let this = self.clone();
        tokio::spawn(async move {
            let lease = tokio::time::timeout(timeout, this.api.get(&name)).await.ok().and_then(Result::ok);
            let trusted = lease.as_ref().map(record_in).filter(|lease| !lease.is_lost());
            this.events
                .send(AgentEvent::Shard(ShardInput::TargetRead(trusted.and_then(|lease| lease.record.ownership))))
        });
    }

    async fn get_or_patch(&self, replacement: Option<VersionedRecord>) -> kube::Result<LeaseObject> {
        let Some(VersionedRecord { uid, resource_version, record, .. }) = replacement else {
            return self.api.get(&self.name).await;
        };
        let context = larder_telemetry::current();
        let trace = record.takeover.as_ref().map(|_| context.map(|it| it.to_string()).unwrap_or_default());
        let annotations = [(ANNOTATION, Some(record.to_annotation())), (TRACEPARENT_ANNOTATION, trace)];
        let annotations = annotations.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
        // A patch keeps the owner and labels. Unlike an update, it cannot recreate a deleted Lease.
        let patch = LeaseObject {
            metadata: ObjectMeta {
                uid: Some(uid),
                resource_version: Some(resource_version),
                annotations: Some(annotations),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: record.holder_pod().map(String::from),
                lease_transitions: Some(record.epoch.try_into().unwrap_or(i32::MAX)),
                ..LeaseSpec::default()
            }),
        };
        let params = PatchParams { field_manager: Some(AGENT_MANAGER.into()), ..PatchParams::default() };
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

fn record_in(lease: &LeaseObject) -> VersionedRecord {
    VersionedRecord {
        record: LeaseRecord::parse(lease.annotations().get(ANNOTATION).map(String::as_str)),
        uid: lease.uid().unwrap_or_default(),
        resource_version: lease.resource_version().unwrap_or_default(),
        is_foreign: is_foreign(lease),
    }
}

/// Whether the API server says that someone else last changed the record. If it names nobody, the record is trusted.
fn is_foreign(lease: &LeaseObject) -> bool {
    let path = format!("/f:metadata/f:annotations/f:{}", ANNOTATION.replace('/', "~1"));
    let entries = lease.managed_fields().iter();
    let owners =
        entries.filter(|entry| entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer(&path).is_some()));
    let managers = Vec::from_iter(owners.filter_map(|entry| entry.manager.as_deref()));
    !managers.is_empty() && !managers.iter().any(|manager| [AGENT_MANAGER, OPERATOR_MANAGER].contains(manager))
}
