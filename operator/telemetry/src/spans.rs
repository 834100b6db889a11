//! What is kept about a span, and what becomes of it when it ends.

use std::{
    sync::OnceLock,
    time::{Duration, Instant, SystemTime},
};

use serde_json::{Map, Value, json};
use tracing_subscriber::{
    Registry,
    registry::{LookupSpan, SpanRef},
};

use crate::{Context, Line, SpanId, TraceId};

/// The field that makes a span a step, whose time [`steps`] gives.
pub(crate) const STEP: &str = "step";

#[derive(Clone, Debug)]
pub struct Span {
    pub name: &'static str,
    pub context: Context,
    pub parent: Option<SpanId>,
    pub fields: Map<String, Value>,
    pub start: SystemTime,
    pub duration: Duration,
    /// What was logged in it at `info` or above. Kept only for an exporter.
    pub lines: Vec<Line>,
}

pub(crate) struct Open {
    pub span: Span,
    pub started: Instant,
    /// Its time less this is its own.
    pub in_steps: Duration,
    pub root: Option<Root>,
}

#[derive(Default)]
pub(crate) struct Root {
    steps: Vec<(String, Duration)>,
    ended: Vec<Span>,
}

pub trait Exporter: Send + Sync {
    fn samples(&self, trace: TraceId) -> bool;

    /// Takes a root and the spans below it. It must not wait.
    fn export(&self, spans: Vec<Span>);
}

pub(crate) static EXPORTER: OnceLock<Box<dyn Exporter>> = OnceLock::new();

/// Only the first call counts.
pub fn export_to(exporter: impl Exporter + 'static) {
    let _ = EXPORTER.set(Box::new(exporter));
}

fn in_current<T>(read: impl FnOnce(SpanRef<Registry>) -> Option<T>) -> Option<T> {
    tracing::Span::current().with_subscriber(|(id, dispatch)| read(dispatch.downcast_ref::<Registry>()?.span(id)?))?
}

/// The caller's place in a trace, if it is in one.
pub fn current() -> Option<Context> {
    in_current(|span| span.extensions().get::<Open>().map(|open| open.span.context))
}

/// The milliseconds of the steps that have ended below the caller's root, in the order of their first end.
pub fn steps() -> Value {
    let of_root = |span: SpanRef<Registry>| {
        let entry = |(step, took): &(String, Duration)| json!({"step": step, "ms": crate::milliseconds(*took)});
        Some(span.extensions().get::<Open>()?.root.as_ref()?.steps.iter().map(entry).collect())
    };
    in_current(|span| span.scope().find_map(of_root)).unwrap_or(json!([]))
}

pub(crate) fn close(closing: &SpanRef<Registry>) {
    let Some(Open { mut span, started, in_steps, root }) = closing.extensions_mut().remove() else { return };
    span.duration = started.elapsed();
    if let Some(Root { ended: mut spans, .. }) = root {
        let is_wanted = span.context.sampled || span.lines.iter().any(Line::is_failure);
        spans.push(span);
        // Work that had nothing to say is not worth a span.
        if let Some(exporter) = EXPORTER.get().filter(|_| is_wanted && spans.iter().any(|it| !it.lines.is_empty())) {
            exporter.export(spans);
        }
        return;
    }
    let step = span.fields.get(STEP).and_then(Value::as_str).map(String::from);
    let own = span.duration.saturating_sub(in_steps);
    for above in closing.scope().skip(1) {
        let mut extensions = above.extensions_mut();
        let Some(above) = extensions.get_mut::<Open>() else { continue };
        if step.is_some() {
            above.in_steps += own;
        }
        let Some(root) = &mut above.root else { continue };
        if let Some(step) = step {
            match root.steps.iter_mut().find(|(name, _)| *name == step) {
                Some((_, took)) => *took += own,
                None => root.steps.push((step, own)),
            }
        }
        return root.ended.extend(EXPORTER.get().map(|_| span));
    }
}
