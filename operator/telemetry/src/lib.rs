//! The log and trace format. The operator and the agent write it, and the plugin reads it.
//!
//! A `tracing` span with a `trace_id` field is a root span, such as one reconcile. Every line logged inside it gets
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
pub use ids::{SpanId, TraceContext, TraceId};
pub use layer::{copy_traced_lines, untraced_lines};
pub use line::{LogLine, error_class, event, milliseconds};
pub use spans::{Exporter, RecordedSpan, current, export_to, steps};
pub use text::{TextStyle, printable, terminal_safe_json, wants_colour};
use tracing::Level;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{layer::SubscriberExt, util::SubscriberInitExt};

use self::layer::{LineFormat, LogLayer};

/// The annotation on a Lease or an Event that names its trace.
pub const TRACEPARENT_ANNOTATION: &str = "cache.larder.dev/traceparent";

pub const OPERATOR: &str = "larder-operator";
pub const AGENT: &str = "larder-agent";

/// When this many lines are waiting, new ones are dropped. A slow log reader must never stall a reconcile or a fence.
const MAX_BUFFERED_LINES: usize = 2048;

#[derive(Clone, Debug, clap::Args)]
pub struct LogArgs {
    /// The lowest level to log: error, warn, info, debug or trace
    #[arg(long, env = "LARDER_LOG_LEVEL", default_value = "info", global = true)]
    pub log_level: Level,

    /// The log format. auto means text on a terminal, and JSON otherwise
    #[arg(long, env = "LARDER_LOG_FORMAT", value_enum, default_value = "auto", global = true)]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Auto,
    Json,
    Text,
}

/// The fields that are added to every line, to say where it came from.
#[derive(Clone, Debug, Default)]
pub struct LogOrigin {
    pub env: String,
    pub cluster_id: String,
    pub pod_uid: String,
    /// For an agent, the fields that name its cache.
    pub subject: Vec<(&'static str, String)>,
}

static ORIGIN: RwLock<Option<LogOrigin>> = RwLock::new(None);

pub fn set_origin(origin: LogOrigin) {
    *ORIGIN.write().unwrap_or_else(PoisonError::into_inner) = Some(origin);
}

pub fn origin() -> LogOrigin {
    ORIGIN.read().unwrap_or_else(PoisonError::into_inner).clone().unwrap_or_default()
}

pub struct Program {
    pub service_name: &'static str,
    /// Whether lines from this module should always be in a trace. Those that are not are counted in
    /// [`untraced_lines`].
    pub is_traced: fn(&str) -> bool,
}

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

/// The number of lines dropped because the log's reader was too slow.
pub fn dropped_lines() -> usize {
    DROPPED.get().map_or(0, ErrorCounter::dropped_lines)
}

/// Starts logging to standard output. Dropping the guard flushes the remaining lines.
pub fn init(args: &LogArgs, program: Program) -> WorkerGuard {
    let style = match args.log_format {
        LogFormat::Json => LineFormat::Json,
        LogFormat::Auto if !std::io::stdout().is_terminal() => LineFormat::Json,
        LogFormat::Auto | LogFormat::Text => LineFormat::Text { colour: wants_colour() },
    };
    let (lines, flush) = log_layer(std::io::stdout(), args.log_level, style, program);
    let _ = DROPPED.set(lines.writer.error_counter());
    tracing_subscriber::registry().with(lines).init();
    flush
}

fn log_layer(
    output: impl Write + Send + 'static,
    level: Level,
    style: LineFormat,
    program: Program,
) -> (LogLayer, WorkerGuard) {
    let (writer, flush) = NonBlockingBuilder::default().buffered_lines_limit(MAX_BUFFERED_LINES).finish(output);
    (LogLayer { writer, level, style, program }, flush)
}

#[cfg(test)]
mod tests;
