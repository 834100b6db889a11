//! The lines that begin and end each reconcile.

use std::time::Duration;

use larder_telemetry::{event, milliseconds};
use serde_json::json;
use tracing::{Span, info, info_span, warn};

use super::{
    Cause, Error, Key, Kind,
    cause::{Watched, What},
    story::Story,
};

/// A race is worth a warning only when it is lost this often in a row.
const MANY_RACES: u32 = 10;

/// How a queue's reconciles appear in the log.
#[derive(Clone, Copy)]
pub struct Voice {
    pub controller: &'static str,
    pub kind: Kind,
    /// Only what it writes, and failures that last. Another queue tells of the same causes.
    pub quiet: bool,
}

/// One step of a reconcile, whose time is in the line that ends it.
pub fn step(name: &'static str) -> Span {
    info_span!("step", step = name)
}

impl Voice {
    pub(super) fn span(&self, key: &Key, story: &Story) -> Span {
        info_span!(
            "reconcile",
            trace_id = %story.trace,
            parent_span_id = story.first.map(|span| span.to_string()),
            controller = self.controller,
            namespace = key.namespace,
            resource_kind = %self.kind,
            resource = key.name,
        )
    }

    pub(super) fn causes(&self, causes: &[Cause], unlisted: usize) {
        for cause in causes.iter().filter(|_| !self.quiet) {
            let queued_ms = milliseconds(cause.at.elapsed());
            match &cause.what {
                What::Wake(why) => info!(event = event::WAKE, queued_ms, "{why}"),
                What::Watch(Watched { action, kind, name, uid, resource_version, generation, paths, .. }) => info!(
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
                ),
            }
        }
        if unlisted > 0 && !self.quiet {
            info!(event = event::WAKE, "and {unlisted} more events");
        }
    }

    pub(super) fn succeeded(&self, queued: Duration, took: Duration, again: Option<Duration>) {
        if !self.quiet {
            info!(
                event = event::RECONCILED,
                queued_ms = milliseconds(queued),
                duration_ms = milliseconds(took),
                json.steps = %larder_telemetry::steps(),
                next_ms = again.map(milliseconds),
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
