//! The data kept for each open span, and the timing and export of spans when they close.

use std::{
    sync::OnceLock,
    time::{Duration, Instant, SystemTime},
};

use serde_json::{Map, Value, json};
use tracing_subscriber::{
    Registry,
    registry::{LookupSpan, SpanRef},
};

use crate::{LogLine, SpanId, TraceContext, TraceId};

/// A span with this field is a step, and [`steps`] reports its duration.
pub(crate) const STEP: &str = "step";

#[derive(Clone, Debug)]
pub struct RecordedSpan {
    pub name: &'static str,
    pub context: TraceContext,
    pub parent: Option<SpanId>,
    pub fields: Map<String, Value>,
    pub start: SystemTime,
    pub duration: Duration,
    /// The lines logged in this span at `info` or above. They are kept only if there is an exporter.
    pub lines: Vec<LogLine>,
}

pub(crate) struct OpenSpan {
    pub span: RecordedSpan,
    pub started: Instant,
    /// The time spent in nested steps, which is subtracted from this span's own time.
    pub in_steps: Duration,
    pub root: Option<RootSpan>,
}

#[derive(Default)]
pub(crate) struct RootSpan {
    steps: Vec<(String, Duration)>,
    ended: Vec<RecordedSpan>,
}

pub trait Exporter: Send + Sync {
    fn samples(&self, trace: TraceId) -> bool;

    /// Receives a root span with all its descendants. It must not block.
    fn export(&self, spans: Vec<RecordedSpan>);
}

pub(crate) static EXPORTER: OnceLock<Box<dyn Exporter>> = OnceLock::new();

/// Sets the exporter. Only the first call has an effect.
pub fn export_to(exporter: impl Exporter + 'static) {
    let _ = EXPORTER.set(Box::new(exporter));
}

fn in_current<T>(read: impl FnOnce(SpanRef<Registry>) -> Option<T>) -> Option<T> {
    tracing::Span::current().with_subscriber(|(id, dispatch)| read(dispatch.downcast_ref::<Registry>()?.span(id)?))?
}

/// The context of the current span, if it is in a trace.
pub fn current() -> Option<TraceContext> {
    in_current(|span| span.extensions().get::<OpenSpan>().map(|open| open.span.context))
}

/// The duration of each finished step under the current root span, in the order in which the steps first finished.
pub fn steps() -> Value {
    let of_root = |span: SpanRef<Registry>| {
        let entry = |(step, took): &(String, Duration)| json!({"step": step, "ms": crate::milliseconds(*took)});
        Some(span.extensions().get::<OpenSpan>()?.root.as_ref()?.steps.iter().map(entry).collect())
    };
    in_current(|span| span.scope().find_map(of_root)).unwrap_or(json!([]))
}

pub(crate) fn close(closing: &SpanRef<Registry>) {
    let Some(OpenSpan { mut span, started, in_steps, root }) = closing.extensions_mut().remove() else { return };
    span.duration = started.elapsed();
    if let Some(RootSpan { ended: mut spans, .. }) = root {
        let is_wanted = span.context.sampled || span.lines.iter().any(LogLine::is_failure);
        spans.push(span);
        // Do not export work that logged nothing.
        if let Some(exporter) = EXPORTER.get().filter(|_| is_wanted && spans.iter().any(|it| !it.lines.is_empty())) {
            exporter.export(spans);
        }
        return;
    }
    let step = span.fields.get(STEP).and_then(Value::as_str).map(String::from);
    let own = span.duration.saturating_sub(in_steps);
    for above in closing.scope().skip(1) {
        let mut extensions = above.extensions_mut();
        let Some(above) = extensions.get_mut::<OpenSpan>() else { continue };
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
