//! The log lines that begin and end each reconcile.

use std::time::Duration;

use larder_telemetry::{event, milliseconds};
use serde_json::json;
use tracing::{Span, info, info_span, warn};

use super::{
    cause::{Cause, Trigger, WatchEvent},
    error::Error,
    kind::{Key, Kind},
    trace_state::TraceState,
};

/// A race is worth a warning only when it is lost this often in a row.
const MANY_RACES: u32 = 10;

/// How a queue's reconciles appear in the log.
#[derive(Clone, Copy)]
pub struct ReconcileLogger {
    pub controller: &'static str,
    pub kind: Kind,
    /// Log only writes and lasting failures, because another queue logs the same causes.
    pub quiet: bool,
}

/// The span of one stage of a reconcile. The line that ends the reconcile lists the time of each.
pub fn stage(name: &'static str) -> Span {
    info_span!("step", step = name)
}

impl ReconcileLogger {
    pub(super) fn span(&self, key: &Key, state: &TraceState) -> Span {
        info_span!(
            "reconcile",
            trace_id = %state.trace,
            parent_span_id = state.root_span.map(|span| span.to_string()),
            controller = self.controller,
            namespace = key.namespace,
            resource_kind = %self.kind,
            resource = key.name,
        )
    }

    pub(super) fn causes(&self, causes: &[Cause], unlisted: usize) {
        for cause in causes.iter().filter(|_| !self.quiet) {
            let queued_ms = milliseconds(cause.at.elapsed());
            match &cause.trigger {
                Trigger::Wake(why) => info!(event = event::WAKE, queued_ms, "{why}"),
                Trigger::Watch(WatchEvent { action, kind, name, uid, resource_version, generation, paths, .. }) => {
                    info!(
                        event = event::WATCH,
                        action = action.name(),
                        %kind,
                        name,
                        uid,
                        resource_version,
                        generation,
                        json.paths = %json!(paths),
                        queued_ms,
                        "{kind} {name} {}",
                        action.name()
                    )
                }
            }
        }
        if unlisted > 0 && !self.quiet {
            info!(event = event::WAKE, "and {unlisted} more events");
        }
    }

    pub(super) fn succeeded(&self, queued: Duration, took: Duration, requeue: Option<Duration>) {
        if !self.quiet {
            info!(
                event = event::RECONCILED,
                queued_ms = milliseconds(queued),
                duration_ms = milliseconds(took),
                json.steps = %larder_telemetry::steps(),
                next_ms = requeue.map(milliseconds),
                "reconciled"
            );
        }
    }

    pub(super) fn failed(&self, queued: Duration, took: Duration, error: &Error, retries: u32, next: Duration) {
        macro_rules! line {
            ($level:ident) => {
                $level!(
                    event = event::FAILED,
                    class = error.class(),
                    json.causes = %json!(error.chain()),
                    retries,
                    next_ms = milliseconds(next),
                    queued_ms = milliseconds(queued),
                    duration_ms = milliseconds(took),
                    json.steps = %larder_telemetry::steps(),
                    "the reconcile failed"
                )
            };
        }
        if !error.is_race() || retries >= MANY_RACES {
            line!(warn);
        } else if !self.quiet {
            line!(info);
        }
    }
}
