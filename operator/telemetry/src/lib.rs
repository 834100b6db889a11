//! The log and trace format, for the programs that write it and the plugin that reads it.
//!
//! A `tracing` span with a `trace_id` field is the root of some work, such as a reconcile. Each line below it carries
//! that ID and the span's other fields. A field named `json.NAME` holds JSON, and is logged as `NAME`.

mod diff;
mod ids;
mod layer;
mod line;
pub mod series;
mod spans;
mod text;

use std::{
    io::{IsTerminal, Write},
    sync::{OnceLock, PoisonError, RwLock},
};

pub use diff::{Difference, differences};
pub use ids::{Context, SpanId, TraceId};
pub use layer::{copy_traced_lines, untraced_lines};
pub use line::{Line, class_of, event, milliseconds};
pub use spans::{Exporter, Span, current, export_to, steps};
pub use text::{Tone, printable, terminal_safe_json, wants_colour};
use tracing::Level;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{layer::SubscriberExt, util::SubscriberInitExt};

use self::layer::{Lines, Style};

/// The annotation on a Lease or an Event that names its trace.
pub const TRACEPARENT_ANNOTATION: &str = "cache.larder.dev/traceparent";

pub const OPERATOR: &str = "larder-operator";
pub const AGENT: &str = "larder-agent";

/// Lines beyond this backlog are dropped: a slow reader must never stall a reconcile or a fence.
const BACKLOG: usize = 2048;

#[derive(Clone, Debug, clap::Args)]
pub struct LogArgs {
    /// The least severe level that is logged: error, warn, info, debug or trace
    #[arg(long, env = "LARDER_LOG_LEVEL", default_value = "info", global = true)]
    pub log_level: Level,

    /// How lines are written; auto is text on a terminal and JSON elsewhere
    #[arg(long, env = "LARDER_LOG_FORMAT", value_enum, default_value = "auto", global = true)]
    pub log_format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Auto,
    Json,
    Text,
}

/// Where lines come from. Every line says so.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub env: String,
    pub cluster_id: String,
    pub pod_uid: String,
    /// For a program that serves one resource: fields that name it.
    pub subject: Vec<(&'static str, String)>,
}

static ORIGIN: RwLock<Option<Origin>> = RwLock::new(None);

pub fn set_origin(origin: Origin) {
    *ORIGIN.write().unwrap_or_else(PoisonError::into_inner) = Some(origin);
}

pub fn origin() -> Origin {
    ORIGIN.read().unwrap_or_else(PoisonError::into_inner).clone().unwrap_or_default()
}

pub struct Program {
    pub service_name: &'static str,
    /// Whether the lines of this module belong in a trace. Those that are in none are counted.
    pub is_traced: fn(&str) -> bool,
}

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

/// How many lines a slow reader has cost.
pub fn dropped_lines() -> usize {
    DROPPED.get().map_or(0, ErrorCounter::dropped_lines)
}

/// Starts logging to standard output. Dropping the guard writes what is left.
pub fn init(args: &LogArgs, program: Program) -> WorkerGuard {
    let style = match args.log_format {
        Format::Json => Style::Json,
        Format::Auto if !std::io::stdout().is_terminal() => Style::Json,
        Format::Auto | Format::Text => Style::Text { colour: wants_colour() },
    };
    let (lines, flush) = lines_to(std::io::stdout(), args.log_level, style, program);
    let _ = DROPPED.set(lines.writer.error_counter());
    tracing_subscriber::registry().with(lines).init();
    flush
}

fn lines_to(output: impl Write + Send + 'static, level: Level, style: Style, program: Program) -> (Lines, WorkerGuard) {
    let (writer, flush) = NonBlockingBuilder::default().buffered_lines_limit(BACKLOG).finish(output);
    (Lines { writer, level, style, program }, flush)
}

#[cfg(test)]
mod tests;
