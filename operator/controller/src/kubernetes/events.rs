//! Events on the resource. Each is an object of its own: kube's recorder would merge repeats, and keep only the first
//! message.

use k8s_openapi::{
    api::core::v1::{self as core, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::api::ObjectMeta;
use larder_telemetry::{TRACEPARENT_ANNOTATION, event};

use super::writer::Writer;
use crate::runtime::Kind;

const COMPONENT: &str = "larder";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn new(warning: bool, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { warning, reason: reason.into(), message: message.into() }
    }

    pub fn normal(reason: &str, message: impl Into<String>) -> Self {
        Self::new(false, reason, message)
    }

    pub fn warning(reason: &str, message: impl Into<String>) -> Self {
        Self::new(true, reason, message)
    }
}

impl Writer<'_> {
    /// Logs an Event and creates it. If the API server refuses it, as in a namespace that is being deleted, the
    /// reconcile goes on.
    pub async fn publish(&self, Event { warning, reason, message }: Event) {
        tracing::info!(event = event::EVENT, reason, warning, "{message}");
        let (owner, now) = (self.owner(), Timestamp::now());
        let event = core::Event {
            metadata: ObjectMeta {
                // The time in the name orders the Events of one second.
                name: Some(format!("{}.{:x}", owner.key.name, now.as_nanosecond())),
                annotations: larder_telemetry::current()
                    .map(|it| [(TRACEPARENT_ANNOTATION.into(), it.to_string())].into()),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some(owner.kind.resource().api_version),
                kind: Some(owner.kind.to_string()),
                namespace: Some(owner.key.namespace.clone()),
                name: Some(owner.key.name.clone()),
                uid: Some(owner.uid.clone()),
                ..ObjectReference::default()
            },
            type_: Some(if warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.clone()),
            message: Some(message),
            count: Some(1),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            source: Some(EventSource { component: Some(COMPONENT.into()), host: None }),
            reporting_component: Some(COMPONENT.into()),
            reporting_instance: Some(self.context.shared.instance.clone()),
            ..core::Event::default()
        };
        if let Err(error) = self.api(reason).create(Kind::Event, &owner.key, &event).await {
            tracing::debug!(%error, "an Event was not recorded");
        }
    }
}
