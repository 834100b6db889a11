//! Which trace a reconcile belongs to. A change takes many reconciles, and they share a trace until the resource has
//! settled.

use std::time::{Duration, Instant};

use larder_telemetry::{SpanId, TraceId};

use super::cause::{Cause, CauseKind};

/// Children go on reporting a change for a moment after it has ended.
const QUIET_PERIOD: Duration = Duration::from_secs(5);
/// How long a deleted resource's trace is kept, for the deletions of its children.
const KEPT_AFTER_DELETION: Duration = Duration::from_secs(120);
/// A resource that stays stuck gets a new trace this often, since tracing backends limit a trace's length.
const MAX_DURATION: Duration = Duration::from_secs(3600);

/// Where a resource is after a reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceState {
    Changing,
    Settled,
    Deleted,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct TraceState {
    pub trace: TraceId,
    /// The span of the trace's first reconcile, which is the parent of the others.
    pub root_span: Option<SpanId>,
    /// A late event that belongs to the previous trace does not reopen it.
    previous: Option<TraceId>,
    began: Instant,
    settled_since: Option<Instant>,
    /// The last reconcile failed with a conflict, usually caused by the very change that comes next.
    conflicted: bool,
    deleted_since: Option<Instant>,
}

impl TraceState {
    /// The state for a reconcile with these causes.
    pub fn next(mut state: Option<Self>, causes: &[Cause], now: Instant) -> Self {
        let begin = |trace, previous| Self {
            trace,
            root_span: None,
            previous,
            began: now,
            settled_since: None,
            conflicted: false,
            deleted_since: None,
        };
        let before = state.map(|state| state.trace);
        for cause in causes {
            if state.is_none_or(|state| state.is_ended_by(cause, now)) {
                state = Some(begin(cause.trace, before));
            }
        }
        state.unwrap_or_else(|| begin(TraceId::random(), None))
    }

    fn is_ended_by(&self, cause: &Cause, now: Instant) -> bool {
        let settled_for = self.settled_since.map(|since| cause.at.saturating_duration_since(since));
        let is_new_change = match cause.kind {
            CauseKind::Failover => true,
            CauseKind::Request => !self.conflicted,
            CauseKind::ChildEdit => settled_for.is_some_and(|time| !time.is_zero()),
            CauseKind::Observation => settled_for.is_some_and(|time| time > QUIET_PERIOD),
        };
        let is_known = cause.trace == self.trace || Some(cause.trace) == self.previous;
        (is_new_change || now > self.began + MAX_DURATION) && !is_known
    }

    /// The state once the reconcile with this span has ended.
    pub fn after(self, span: Option<SpanId>, resource: ResourceState, conflicted: bool, now: Instant) -> Self {
        let settled_since = (resource == ResourceState::Settled && !conflicted).then_some(now);
        let deleted_since = (resource == ResourceState::Deleted).then_some(now);
        Self { root_span: self.root_span.or(span), settled_since, conflicted, deleted_since, ..self }
    }

    pub fn is_expired(&self, now: Instant) -> bool {
        self.deleted_since.is_some_and(|since| now > since + KEPT_AFTER_DELETION)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a cause that comes so many seconds after a reconcile begins a new trace.
    fn begins_another(resource: ResourceState, conflicted: bool, kind: CauseKind, seconds: u64) -> bool {
        let (start, later) = (Instant::now(), Instant::now() + Duration::from_secs(seconds));
        let state = TraceState::next(None, &[], start).after(None, resource, conflicted, start);
        TraceState::next(Some(state), &[Cause { kind, at: later, ..Cause::wake("") }], later).trace != state.trace
    }

    #[test]
    fn a_change_keeps_its_trace_until_it_has_ended_or_a_user_asks_for_another() {
        use {CauseKind::*, ResourceState::*};
        assert!(!begins_another(Changing, false, ChildEdit, 600) && !begins_another(Changing, false, Observation, 600));
        assert!(begins_another(Changing, false, Request, 1) && !begins_another(Changing, true, Request, 1));
        assert!(begins_another(Settled, false, ChildEdit, 1));
        assert!(!begins_another(Settled, false, Observation, 1));
        assert!(begins_another(Settled, false, Observation, 6));
        assert!(begins_another(Changing, false, Observation, 3601));
    }

    #[test]
    fn a_late_event_of_a_failover_does_not_take_over_the_change_after_it() {
        let cause = |trace| [Cause::wake("").in_trace(CauseKind::Failover, TraceId(trace))];
        let next = |state, trace| Some(TraceState::next(state, &cause(trace), Instant::now()));
        assert_eq!([1, 2, 1].into_iter().fold(None, next).unwrap().trace, TraceId(2));
    }
}
