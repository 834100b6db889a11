//! Text output for terminals: colours, and the removal of control characters.

use std::{fmt::Write, io::IsTerminal};

use crate::{LogLine, event};

pub(crate) fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces control and bidirectional characters, so that untrusted text cannot control the terminal, or add or reorder
/// lines.
pub fn printable(text: &str) -> String {
    text.replace(is_unprintable, " ")
}

/// JSON that also escapes the terminal control characters which plain JSON leaves as they are.
pub fn terminal_safe_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default().chars().fold(String::new(), |mut json, character| {
        if is_unprintable(character) {
            let _ = write!(json, "\\u{:04x}", u32::from(character));
        } else {
            json.push(character);
        }
        json
    })
}

pub fn wants_colour() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextStyle {
    Good,
    Changing,
    Bad,
    Plain,
    Faint,
    Strong,
}

impl TextStyle {
    /// Makes the text [`printable`], and colours it if `colour` is true.
    pub fn paint(self, text: &str, colour: bool) -> String {
        let code = match self {
            Self::Good => 32,
            Self::Changing => 33,
            Self::Bad => 31,
            Self::Faint => 2,
            Self::Strong => 1,
            Self::Plain => 0,
        };
        if colour && code != 0 { format!("\x1b[{code}m{}\x1b[0m", printable(text)) } else { printable(text) }
    }

    /// The style for this value of `phase` or of a condition.
    pub fn of_state(subject: &str, value: &str) -> Self {
        match (subject, value) {
            ("phase", "Failed") | ("Degraded" | "DataLost", "True") | ("FailoverReady" | "Redundant", "False") => {
                Self::Bad
            }
            ("phase", "Ready")
            | ("Degraded" | "Progressing" | "DataLost", "False")
            | ("Ready" | "FailoverReady" | "Redundant" | "AgentsCurrent" | "ExternalAccess", "True") => Self::Good,
            _ => Self::Changing,
        }
    }
}

impl LogLine {
    pub fn style(&self) -> TextStyle {
        match (self.event(), self.text("action")) {
            _ if self.is_failure() => TextStyle::Bad,
            (event::WATCH, "deleted") | (event::SILENCE | event::FENCE, _) => TextStyle::Bad,
            (event::WATCH, "added") | (event::PROMOTION | event::ROUTING, _) => TextStyle::Good,
            (event::WATCH | event::ELECTION | event::HANDOVER, _) => TextStyle::Changing,
            (event::TRANSITION, _) => TextStyle::of_state(self.text("subject"), self.text("to")),
            _ => TextStyle::Plain,
        }
    }

    pub(crate) fn to_text(&self, colour: bool) -> String {
        let mut details = String::new();
        for (name, value) in &self.fields {
            let _ = write!(details, " {name}={value}");
        }
        if !self.trace_id.is_empty() {
            let _ = write!(details, " trace_id={} span_id={}", self.trace_id, self.span_id);
        }
        let message = self.style().paint(&self.message, colour);
        format!("{:.3} {:5} {message}{}", self.timestamp, self.level, TextStyle::Faint.paint(&details, colour))
    }
}
