//! The `tracing` layer that turns spans and events into log lines.

use std::{
    fmt,
    io::Write,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use serde_json::{Map, Value};
use tracing::{
    Event, Level, Metadata,
    field::{Field, Visit},
    span::{Attributes, Id},
    subscriber::Interest,
};
use tracing_appender::non_blocking::NonBlocking;
use tracing_subscriber::{Layer, Registry, layer};

use crate::{
    LogLine, LogOrigin, Program, RecordedSpan, TraceContext, TraceId,
    spans::{self, EXPORTER, OpenSpan, RootSpan},
};

static UNTRACED: AtomicU64 = AtomicU64::new(0);

type Listener = Box<dyn Fn(&LogLine) + Send + Sync>;

static LISTENER: OnceLock<Listener> = OnceLock::new();

/// Passes a copy of each traced line to `listener`, which must not block. Only the first call has an effect.
pub fn copy_traced_lines(listener: impl Fn(&LogLine) + Send + Sync + 'static) {
    let _ = LISTENER.set(Box::new(listener));
}

/// The number of lines that should have had a trace ID, but had none.
pub fn untraced_lines() -> u64 {
    UNTRACED.load(Ordering::Relaxed)
}

#[derive(Clone, Copy)]
pub(crate) enum LineFormat {
    Json,
    Text { colour: bool },
}

pub(crate) struct LogLayer {
    pub writer: NonBlocking,
    pub level: Level,
    pub style: LineFormat,
    pub program: Program,
}

fn is_exported(metadata: &Metadata) -> bool {
    *metadata.level() <= Level::INFO && EXPORTER.get().is_some()
}

impl Layer<Registry> for LogLayer {
    /// Ignores libraries' events, because they log whole response bodies, including Secrets. Their errors are returned
    /// to our code anyway.
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if metadata.target().starts_with("larder") { Interest::sometimes() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata, _: layer::Context<Registry>) -> bool {
        metadata.target().starts_with("larder")
            && (metadata.is_span() || *metadata.level() <= self.level || is_exported(metadata))
    }

    fn on_new_span(&self, attributes: &Attributes, id: &Id, registry: layer::Context<Registry>) {
        let (Some(new), mut fields) = (registry.span(id), FieldVisitor::default()) else { return };
        attributes.record(&mut fields);
        let above = || new.parent()?.extensions().get::<OpenSpan>().map(|open| open.span.context);
        let (trace, parent, root) = match (fields.take("trace_id").parse::<TraceId>(), above()) {
            (Ok(trace), _) => (trace, fields.take("parent_span_id").parse().ok(), Some(RootSpan::default())),
            (Err(_), Some(above)) => (above.trace, Some(above.span), None),
            (Err(_), None) => return,
        };
        let context =
            TraceContext { sampled: EXPORTER.get().is_some_and(|it| it.samples(trace)), ..TraceContext::new(trace) };
        if root.is_some() {
            fields.0.insert("root_span_id".into(), context.span.to_string().into());
        }
        let (name, start, duration) = (new.name(), SystemTime::now(), Duration::ZERO);
        let span = RecordedSpan { name, context, parent, fields: fields.0, start, duration, lines: Vec::new() };
        new.extensions_mut().insert(OpenSpan { span, started: Instant::now(), in_steps: Duration::ZERO, root });
    }

    fn on_event(&self, event: &Event, registry: layer::Context<Registry>) {
        let (metadata, mut fields, mut context) = (event.metadata(), FieldVisitor::default(), None);
        event.record(&mut fields);
        for span in registry.event_scope(event).into_iter().flatten() {
            let extensions = span.extensions();
            let Some(open) = extensions.get::<OpenSpan>() else { continue };
            context.get_or_insert(open.span.context);
            for (name, value) in &open.span.fields {
                fields.0.entry(name).or_insert_with(|| value.clone());
            }
            if open.root.is_some() {
                break;
            }
        }
        if context.is_none() && (self.program.is_traced)(metadata.target()) {
            UNTRACED.fetch_add(1, Ordering::Relaxed);
        }
        let LogOrigin { env, cluster_id, pod_uid, subject } = crate::origin();
        fields.0.extend(subject.into_iter().map(|(name, value)| (name.into(), value.into())));
        let line = LogLine {
            timestamp: jiff::Timestamp::now(),
            level: metadata.level().to_string(),
            message: fields.take("message"),
            service_name: self.program.service_name.into(),
            env,
            cluster_id,
            pod_uid,
            trace_id: context.map(|it| it.trace.to_string()).unwrap_or_default(),
            span_id: context.map(|it| it.span.to_string()).unwrap_or_default(),
            fields: fields.0,
        };
        if *metadata.level() <= self.level {
            let text = match self.style {
                LineFormat::Json => crate::terminal_safe_json(&line),
                LineFormat::Text { colour } => line.to_text(colour),
            };
            let _ = self.writer.clone().write_all((text + "\n").as_bytes());
            LISTENER.get().filter(|_| context.is_some()).inspect(|listener| listener(&line));
        }
        if let Some(span) = registry.event_span(event).filter(|_| is_exported(metadata))
            && let Some(open) = span.extensions_mut().get_mut::<OpenSpan>()
        {
            open.span.lines.push(line);
        }
    }

    fn on_close(&self, id: Id, registry: layer::Context<Registry>) {
        registry.span(&id).inspect(spans::close);
    }
}

#[derive(Default)]
struct FieldVisitor(Map<String, Value>);

impl FieldVisitor {
    fn put(&mut self, field: &Field, value: impl Into<Value>) {
        let value = value.into();
        match field.name().strip_prefix("json.").zip(value.as_str()) {
            Some((name, json)) => self.0.insert(name.into(), serde_json::from_str(json).unwrap_or(value)),
            None => self.0.insert(field.name().into(), value),
        };
    }

    fn take(&mut self, name: &str) -> String {
        if let Some(Value::String(text)) = self.0.remove(name) { text } else { String::new() }
    }
}

impl Visit for FieldVisitor {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.put(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.put(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.put(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.put(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.put(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.put(field, value);
    }
}
