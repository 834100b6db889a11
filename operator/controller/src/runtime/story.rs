//! Which trace a reconcile belongs to. A change takes many reconciles, and keeps its trace until the resource is at rest.

use std::time::{Duration, Instant};

use larder_telemetry::{SpanId, TraceId};

use super::{Cause, Opens};

/// Children report on a change for a moment after it has ended.
const ECHO: Duration = Duration::from_secs(5);
/// A deleted resource's children go within this time of each other.
const CLEANING: Duration = Duration::from_secs(120);
/// A resource that stays stuck gets a new trace now and then: trace stores take none without end.
const LONGEST: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Changing,
    AtRest,
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Story {
    pub trace: TraceId,
    /// The span of its first reconcile, which is the parent of the others.
    pub first: Option<SpanId>,
    /// Late news of this one does not bring it back.
    previous: Option<TraceId>,
    began: Instant,
    at_rest_since: Option<Instant>,
    /// The last reconcile lost a race, usually against the very change that comes next.
    outrun: bool,
    gone_since: Option<Instant>,
}

impl Story {
    pub fn next(mut story: Option<Self>, causes: &[Cause], now: Instant) -> Self {
        let begin = |trace, previous| Self {
            trace,
            first: None,
            previous,
            began: now,
            at_rest_since: None,
            outrun: false,
            gone_since: None,
        };
        let begins_another = |story: &Self, cause: &Cause| {
            let rest = story.at_rest_since.map(|since| cause.at.saturating_duration_since(since));
            let opens = match cause.opens {
                Opens::Failover => true,
                Opens::Request => !story.outrun,
                Opens::AtRest => rest.is_some_and(|rest| !rest.is_zero()),
                Opens::AfterQuiet => rest.is_some_and(|rest| rest > ECHO),
            };
            (opens || now > story.began + LONGEST) && cause.trace != story.trace && Some(cause.trace) != story.previous
        };
        let before = story.map(|story| story.trace);
        for cause in causes {
            if story.is_none_or(|story| begins_another(&story, cause)) {
                story = Some(begin(cause.trace, before));
            }
        }
        story.unwrap_or_else(|| begin(TraceId::random(), None))
    }

    pub fn after(self, span: Option<SpanId>, standing: Standing, outrun: bool, now: Instant) -> Self {
        let at_rest_since = (standing == Standing::AtRest && !outrun).then_some(now);
        let gone_since = (standing == Standing::Gone).then_some(now);
        Self { first: self.first.or(span), at_rest_since, outrun, gone_since, ..self }
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.gone_since.is_some_and(|since| now > since + CLEANING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a cause that comes so many seconds after a reconcile begins a new trace.
    fn begins_another(standing: Standing, outrun: bool, opens: Opens, seconds: u64) -> bool {
        let (start, later) = (Instant::now(), Instant::now() + Duration::from_secs(seconds));
        let story = Story::next(None, &[], start).after(None, standing, outrun, start);
        Story::next(Some(story), &[Cause { opens, at: later, ..Cause::wake("") }], later).trace != story.trace
    }

    #[test]
    fn a_change_keeps_its_trace_until_it_has_ended_or_a_user_asks_for_another() {
        use {Opens::*, Standing::Changing};
        assert!(!begins_another(Changing, false, AtRest, 600) && !begins_another(Changing, false, AfterQuiet, 600));
        assert!(begins_another(Changing, false, Request, 1) && !begins_another(Changing, true, Request, 1));
        assert!(begins_another(Standing::AtRest, false, AtRest, 1));
        assert!(!begins_another(Standing::AtRest, false, AfterQuiet, 1));
        assert!(begins_another(Standing::AtRest, false, AfterQuiet, 6));
        assert!(begins_another(Changing, false, AfterQuiet, 3601));
    }

    #[test]
    fn late_news_of_a_failover_does_not_take_over_the_change_after_it() {
        let cause = |trace| [Cause::wake("").opening(Opens::Failover, TraceId(trace))];
        let next = |story, trace| Some(Story::next(story, &cause(trace), Instant::now()));
        assert_eq!([1, 2, 1].into_iter().fold(None, next).unwrap().trace, TraceId(2));
    }
}
