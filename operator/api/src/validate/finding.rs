use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    /// The manifest is accepted, but is risky.
    Warning,
}

/// One error or warning about a manifest. Each text is a single line without control characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// The field, such as `spec.storage.size`. A map key is in brackets: `spec.config[hz]`.
    pub path: String,
    pub cause: String,
    pub fix: String,
}

impl Finding {
    pub fn new(severity: Severity, path: impl AsRef<str>, cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self { severity, path: sanitize(path.as_ref()), cause: sanitize(cause.as_ref()), fix: sanitize(fix.as_ref()) }
    }

    pub fn error(path: impl AsRef<str>, cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self::new(Severity::Error, path, cause, fix)
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}; {}", self.path, self.cause, self.fix)
    }
}

/// Escapes and truncates a text. Findings quote user input, and end up in terminals, HTTP headers and Events.
fn sanitize(text: &str) -> String {
    const MAX_CHARACTERS: usize = 400;
    let mut sanitized = String::new();
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == MAX_CHARACTERS => return sanitized + "…",
            '"' | '\'' | '\\' => sanitized.push(character),
            _ => sanitized.extend(character.escape_debug()),
        }
    }
    sanitized
}

#[derive(Default)]
pub(super) struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn error(&mut self, path: impl AsRef<str>, cause: impl AsRef<str>, fix: impl AsRef<str>) {
        self.0.push(Finding::error(path, cause, fix));
    }

    pub fn warning(&mut self, path: impl AsRef<str>, cause: impl AsRef<str>, fix: impl AsRef<str>) {
        self.0.push(Finding::new(Severity::Warning, path, cause, fix));
    }
}
