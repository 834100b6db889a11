//! What the commands print.

use std::io::Write;

use larder_telemetry::{printable, terminal_safe_json};
use serde::Serialize;

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// The form of the output
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Output {
    pub fn is_json(self) -> bool {
        self.output == Format::Json
    }
}

/// For text that is printable already, and may be coloured. Gives whether anyone still reads.
pub fn print(text: &str) -> bool {
    writeln!(std::io::stdout(), "{text}").is_ok()
}

/// A rollout goes on when nobody reads its output any more.
pub fn say(line: impl AsRef<str>) {
    print(&printable(line.as_ref()));
}

/// On one line.
pub fn print_json(value: &impl Serialize) -> bool {
    print(&terminal_safe_json(value))
}

pub fn warn(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "warning: {}", printable(line.as_ref()));
}
