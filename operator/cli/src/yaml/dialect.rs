//! Finds syntax that YAML 1.2 allows, but kubectl's parser rejects.

use std::collections::VecDeque;

use granit_parser::{Event, ScalarStyle, Span, StructureStyle};

use super::{ParseError, split::RawDocument};

/// Checks the parser's events for one document.
pub struct Dialect<'a> {
    document: &'a RawDocument<'a>,
    /// The leading tabs that have not been checked yet.
    tabs: VecDeque<LeadingTab>,
    /// The indentation of each open collection, or `None` for one in brackets.
    open: Vec<Option<usize>>,
    end_of_last_plain: Option<usize>,
}

/// A tab with only spaces before it, even on a line that is blank or a comment.
struct LeadingTab {
    line: usize,
    column: usize,
    /// Where the last text above it ends, in bytes.
    end_of_text_above: usize,
}

impl<'a> Dialect<'a> {
    pub fn new(document: &'a RawDocument) -> Result<Self, ParseError> {
        let (mut tabs, mut start, mut end_of_text_above) = (VecDeque::new(), 0, 0);
        for (text, line) in document.text.split_inclusive('\n').zip(1..) {
            check_printable(text, document.line(line))?;
            let column = text.find(|it| it != ' ').filter(|at| text[*at..].starts_with('\t'));
            tabs.extend(column.map(|column| LeadingTab { line, column, end_of_text_above }));
            if !text.trim_ascii_end().is_empty() {
                end_of_text_above = start + text.trim_ascii_end().len();
            }
            start += text.len();
        }
        Ok(Self { document, tabs, open: Vec::new(), end_of_last_plain: None })
    }

    pub fn check(&mut self, event: &Event, span: &Span) -> Result<(), ParseError> {
        let is_block_scalar = matches!(event, Event::Scalar(_, ScalarStyle::Literal | ScalarStyle::Folded, ..));
        // Between values, kubectl accepts a tab inside brackets, and where it could continue an unquoted value.
        while let Some(found) = self.tabs.pop_front_if(|tab| !is_block_scalar && tab.line <= span.start.line()) {
            let follows_plain = self.end_of_last_plain == Some(found.end_of_text_above);
            let is_taken = if follows_plain { self.is_past_indentation(&found) } else { self.is_in_brackets() };
            if !is_taken {
                return Err(ParseError::tab(self.document.line(found.line)));
            }
        }
        match event {
            Event::MappingStart(style, ..) | Event::SequenceStart(style, ..) => {
                self.open.push((*style == StructureStyle::Block).then_some(span.start.col()));
            }
            Event::MappingEnd | Event::SequenceEnd => drop(self.open.pop()),
            Event::Scalar(_, style, ..) => self.scalar(*style, span)?,
            _ => {}
        }
        Ok(())
    }

    fn scalar(&mut self, style: ScalarStyle, span: &Span) -> Result<(), ParseError> {
        let is_quoted = matches!(style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted);
        while let Some(found) = self.tabs.pop_front_if(|tab| tab.line <= span.end.line()) {
            if !is_quoted && !self.is_past_indentation(&found) {
                return Err(ParseError::tab(self.document.line(found.line)));
            }
        }
        let (written, line) =
            (span.slice(self.document.text).unwrap_or_default(), self.document.line(span.start.line()));
        match style {
            ScalarStyle::Plain if self.is_in_brackets() && written.contains('?') => {
                return Err(ParseError::new(
                    line,
                    "kubectl does not accept an unquoted `?` inside brackets",
                    "put the value in quotes",
                ));
            }
            ScalarStyle::Plain if !span.is_empty() => self.end_of_last_plain = span.end.byte_offset(),
            ScalarStyle::DoubleQuoted if has_json_escape(written) => {
                let cause = "kubectl accepts `\\/` and surrogate pairs only in JSON";
                return Err(ParseError::new(line, cause, "write the character itself"));
            }
            _ => {}
        }
        Ok(())
    }

    fn is_in_brackets(&self) -> bool {
        self.open.last() == Some(&None)
    }

    fn is_past_indentation(&self, tab: &LeadingTab) -> bool {
        self.open.iter().rev().flatten().next().is_none_or(|column| tab.column > *column)
    }
}

fn check_printable(text: &str, line: usize) -> Result<(), ParseError> {
    let is_refused = |it: &char| (it.is_control() && !"\t\n\r\u{85}".contains(*it)) || "\u{fffe}\u{ffff}".contains(*it);
    let Some(character) = text.chars().find(is_refused) else { return Ok(()) };
    let fix = if character == '\0' { "save the file as UTF-8" } else { "remove it, or escape it in double quotes" };
    Err(ParseError::new(line, format!("has the control character U+{:04X}", u32::from(character)), fix))
}

fn has_json_escape(written: &str) -> bool {
    let is_surrogate = |escape: &str| {
        let code = escape.strip_prefix('u').and_then(|digits| u32::from_str_radix(digits.get(..4)?, 16).ok());
        code.is_some_and(|code| char::from_u32(code).is_none())
    };
    written.replace(r"\\", "").split('\\').skip(1).any(|escape| escape.starts_with('/') || is_surrogate(escape))
}
