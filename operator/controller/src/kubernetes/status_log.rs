//! The log lines of a status write.

use larder_api::status::{CommonStatus, Condition};
use larder_telemetry::{Difference, differences, event};
use serde_json::{Value, json};
use tracing::info;

use crate::runtime::Error;

/// Never logged: it is the user's spec, whose pod template may hold secrets.
const APPLIED_SPEC: &str = "appliedSpec";
const HIDDEN: &str = "(not shown)";

pub fn written(old: &Value, new: &Value, before: &CommonStatus, after: &CommonStatus) {
    let entry = |Difference { path, old, new }| {
        let show = |value: &Value| if path.ends_with(APPLIED_SPEC) { json!(HIDDEN) } else { value.clone() };
        json!({"path": path, "old": show(old), "new": show(new)})
    };
    let diff: Vec<_> = differences(old, new).into_iter().map(entry).collect();
    info!(event = event::STATUS, json.diff = %json!(diff), "the status has changed");

    if before.phase != after.phase {
        let [from, to] = [before, after].map(|status| status.phase.map_or("none".into(), |phase| format!("{phase:?}")));
        info!(event = event::TRANSITION, subject = "phase", from, to, "phase: {from} to {to}");
    }
    for Condition { name: subject, status: to, reason, message, .. } in &after.conditions {
        let old = before.condition(subject);
        if old.is_none_or(|old| (&old.status, &old.reason) != (to, reason)) {
            let from = old.map_or("none", |old| &old.status);
            info!(event = event::TRANSITION, subject, from, to, reason, "{subject}={to} ({reason}): {message}");
        }
    }
}

pub fn failed(attempted: &Value, error: &Error) {
    let mut attempted = attempted.clone();
    attempted.get_mut(APPLIED_SPEC).into_iter().for_each(|spec| *spec = json!(HIDDEN));
    info!(
        event = event::STATUS_FAILED,
        class = error.class(),
        %error,
        json.attempted = %attempted,
        "the status was not written"
    );
}
