use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    /// Risky, but legal.
    Warning,
}

/// One thing that is wrong with a manifest. Its texts are single lines with no control characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// As in `spec.storage.size`. A key of a map is in brackets: `spec.config[hz]`.
    pub path: String,
    pub cause: String,
    pub fix: String,
}

impl Finding {
    pub fn new(severity: Severity, path: impl AsRef<str>, cause: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self { severity, path: tame(path.as_ref()), cause: tame(cause.as_ref()), fix: tame(fix.as_ref()) }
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

/// Users' text is quoted in findings, which end up in terminals, HTTP headers and Events.
fn tame(text: &str) -> String {
    const MAX_CHARACTERS: usize = 400;
    let mut tamed = String::new();
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == MAX_CHARACTERS => return tamed + "…",
            '"' | '\'' | '\\' => tamed.push(character),
            _ => tamed.extend(character.escape_debug()),
        }
    }
    tamed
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
