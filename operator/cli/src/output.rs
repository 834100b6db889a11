//! The `--output` flag, and printing that is safe for a terminal.

use std::io::Write;

use larder_telemetry::{printable, terminal_safe_json};
use serde::Serialize;

#[derive(Clone, Copy, clap::Args)]
pub struct OutputArgs {
    /// The output format
    #[arg(short, long, value_enum, default_value = "text")]
    output: OutputFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum OutputFormat {
    Text,
    Json,
}

impl OutputArgs {
    pub fn is_json(self) -> bool {
        self.output == OutputFormat::Json
    }
}

/// Prints text that is already safe for a terminal, and may be coloured. Returns false if standard output is closed.
pub fn print(text: &str) -> bool {
    writeln!(std::io::stdout(), "{text}").is_ok()
}

/// Prints untrusted text. A closed standard output is ignored, so that it cannot interrupt a rollout.
pub fn print_line(line: impl AsRef<str>) {
    print(&printable(line.as_ref()));
}

/// Prints the value on one line. Returns false if standard output is closed.
pub fn print_json(value: &impl Serialize) -> bool {
    print(&terminal_safe_json(value))
}

pub fn warn(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "warning: {}", printable(line.as_ref()));
}
