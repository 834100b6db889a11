use granit_parser::{ErrorKind, ScanError};
use larder_api::validate::Finding;

use super::MAX_DEPTH;

pub(super) const TEMPLATE_FIX: &str = "if this is a template, lint what it renders";

/// Why a document could not be read.
pub struct ParseError {
    pub line: usize,
    pub finding: Finding,
    /// The document may be valid, but exceeds a limit.
    pub is_over_limit: bool,
}

impl ParseError {
    pub(super) fn new(line: usize, cause: impl AsRef<str>, fix: &str) -> Self {
        Self { line, finding: Finding::error("", cause, fix), is_over_limit: false }
    }

    pub(super) fn over_limit(line: usize, cause: String, fix: &str) -> Self {
        Self { is_over_limit: true, ..Self::new(line, cause, fix) }
    }

    pub(super) fn too_deep(line: usize) -> Self {
        Self::over_limit(line, format!("is nested more than {MAX_DEPTH} levels deep"), "flatten it")
    }

    pub(super) fn tab(line: usize) -> Self {
        Self::new(line, "is indented with a tab", "indent with spaces")
    }

    /// `text` is what the parser was given, and `line` is the error's line in the file.
    pub(super) fn syntax(error: &ScanError, text: &str, line: usize) -> Self {
        let lines = || text.lines().take(error.marker().line());
        let written = lines().last().unwrap_or_default();
        // The parser often notices a stray character only on the next line.
        let is_near = |mark: &str| lines().skip(error.marker().line().saturating_sub(2)).any(|it| it.contains(mark));
        let fix = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return Self::too_deep(line),
            _ if written.trim_start_matches(' ').starts_with('\t') => return Self::tab(line),
            _ if written.contains("{{") => TEMPLATE_FIX,
            _ if is_near("\u{a0}") => "replace the no-break space here or just above with a plain one",
            _ if is_near("```") => "remove the Markdown fence",
            _ if is_near("// ") => "remove the `//` comment",
            ErrorKind::UnknownAnchor => "define the anchor earlier in the same document, or put the value in quotes",
            _ => "check the indentation, quotes, commas and brackets here and just above",
        };
        Self::new(line, format!("cannot be parsed: {}", error.info()), fix)
    }
}
