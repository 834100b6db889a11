//! The log format of Larder's programs: JSON lines, or text on a terminal.

use std::io::IsTerminal;

use tracing::{Level, level_filters::LevelFilter};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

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

/// Starts logging to standard output. Dropping the guard writes what is left.
pub fn init(args: &LogArgs) -> WorkerGuard {
    let terminal = std::io::stdout().is_terminal();
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(BACKLOG).finish(std::io::stdout());
    let layer = fmt::layer().with_writer(writer).with_target(false);
    let layer = if args.log_format == Format::Text || (args.log_format == Format::Auto && terminal) {
        layer.with_ansi(terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())).boxed()
    } else {
        layer.json().flatten_event(true).with_span_list(false).boxed()
    };
    // Libraries stay silent: they log whole response bodies, Secrets included, and their errors reach us anyway.
    let filter = Targets::new().with_default(LevelFilter::OFF).with_target("larder", args.log_level);
    tracing_subscriber::registry().with(layer).with(filter).init();
    guard
}
