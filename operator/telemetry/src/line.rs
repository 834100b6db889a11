//! One log line, and the values of its fields.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{AGENT, OPERATOR};

/// The values of the `event` field. docs/logs.md lists the other fields of each.
pub mod event {
    pub const WATCH: &str = "watch";
    pub const FILTERED: &str = "filtered";
    /// Any trigger of a reconcile other than a watch event.
    pub const WAKE: &str = "wake";
    pub const WRITE: &str = "write";
    pub const DRIFT: &str = "drift";
    pub const COMMAND: &str = "command";
    pub const STATUS: &str = "status";
    pub const STATUS_FAILED: &str = "status_failed";
    pub const TRANSITION: &str = "transition";
    pub const EVENT: &str = "event";
    pub const RECONCILED: &str = "reconciled";
    pub const FAILED: &str = "failed";

    pub const CRASH: &str = "crash";
    pub const SILENCE: &str = "silence";
    pub const HANDOVER: &str = "handover";
    pub const FENCE: &str = "fence";
    pub const ELECTION: &str = "election";
    pub const PROMOTION: &str = "promotion";
    pub const ROUTING: &str = "routing";
    pub const REPLICATION: &str = "replication";
    /// With shards: a node is added, removed or given a role.
    pub const TOPOLOGY: &str = "topology";
    pub const RESHARDING: &str = "resharding";
    pub const SETTINGS: &str = "settings";
    /// A backup, a restore, or replication from a migration source.
    pub const TRANSFER: &str = "transfer";
    /// The operator's copy of an agent's line, which survives the agent's pod.
    pub const RELAYED: &str = "relayed";
    /// What the engine itself printed.
    pub const ENGINE: &str = "engine";
}

/// The value for a field whose name ends in `_ms`.
pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

/// The `class` of a failure with this HTTP status.
pub fn error_class(code: u16) -> &'static str {
    match code {
        409 => "conflict",
        404 | 410 => "not_found",
        408 | 504 => "timeout",
        401 | 403 => "denied",
        400 | 413 | 415 | 422 => "invalid",
        _ => "unavailable",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogLine {
    pub timestamp: Timestamp,
    pub level: String,
    pub message: String,
    pub service_name: String,
    #[serde(default)]
    pub env: String,
    #[serde(default)]
    pub cluster_id: String,
    #[serde(default)]
    pub pod_uid: String,
    /// Empty outside a trace.
    #[serde(default)]
    pub trace_id: String,
    #[serde(default)]
    pub span_id: String,
    #[serde(flatten)]
    pub fields: Map<String, Value>,
}

impl LogLine {
    /// `None` if the text is not a Larder log line. Anything before the JSON, such as kubectl's prefix, is skipped.
    pub fn parse(text: &str) -> Option<Self> {
        let line: Self = serde_json::from_str(&text[text.find('{')?..]).ok()?;
        [OPERATOR, AGENT].contains(&&*line.service_name).then_some(line)
    }

    pub fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    /// Empty if the field is absent.
    pub fn text(&self, name: &str) -> &str {
        self.field(name).as_str().unwrap_or_default()
    }

    pub fn event(&self) -> &str {
        self.text("event")
    }

    pub fn is_failure(&self) -> bool {
        matches!(&*self.level, "WARN" | "ERROR") || matches!(self.event(), event::FAILED | event::STATUS_FAILED)
    }
}
