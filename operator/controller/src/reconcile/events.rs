//! Events on the resource. Each is its own object: kube's recorder would merge repeats, and keep only the first note.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use larder_telemetry::{TRACEPARENT_ANNOTATION, event};
use serde_json::json;

use super::Pass;
use crate::runtime::Kind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    warning: bool,
    pub(super) reason: String,
    message: String,
}

impl Event {
    pub fn new(warning: bool, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { warning, reason: reason.into(), message: message.into() }
    }

    pub fn normal(reason: &str, message: String) -> Self {
        Self::new(false, reason, message)
    }

    pub fn warning(reason: &str, message: String) -> Self {
        Self::new(true, reason, message)
    }
}

impl Pass {
    /// Logs an Event and creates it. One that is refused, as in a namespace being deleted, fails nothing.
    pub async fn publish(&self, Event { warning, reason, message }: Event) {
        tracing::info!(event = event::EVENT, reason, warning, "{message}");
        let trace = larder_telemetry::current().map(|it| json!({TRACEPARENT_ANNOTATION: it.to_string()}));
        let (key, now) = (&self.owner.key, Timestamp::now());
        let mut involved = self.owner.reference();
        involved["namespace"] = json!(key.namespace);
        let event = json!({
            // The time in the name orders Events of the same second.
            "metadata": {"name": format!("{}.{:x}", key.name, now.as_nanosecond()), "annotations": trace},
            "involvedObject": involved,
            "type": if warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": Time(now),
            "lastTimestamp": Time(now),
            "source": {"component": "larder"},
            "reportingComponent": "larder",
            "reportingInstance": self.context.instance,
        });
        if let Err(error) = self.context.api.because(reason).create(Kind::Event, key, &event).await {
            tracing::debug!(%error, "an Event was not recorded");
        }
    }
}
