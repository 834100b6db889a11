//! Splits a file into documents at the same places as kubectl.

use serde::de::IgnoredAny;

use super::ParseError;

pub struct RawDocument<'a> {
    pub text: &'a str,
    pub first_line: usize,
    /// It is known to be valid JSON.
    pub is_json: bool,
}

impl RawDocument<'_> {
    /// Converts a line number in this document to one in the file.
    pub fn line(&self, within: usize) -> usize {
        self.first_line + within.saturating_sub(1)
    }
}

/// A file that starts with a brace is a stream of JSON values. If the first or second value is not valid JSON, the rest
/// is read as YAML.
pub fn raw_documents(text: &str) -> impl Iterator<Item = Result<RawDocument<'_>, ParseError>> {
    let mut cursor = Cursor { rest: text, line: 1 };
    let (mut is_json, mut values) = (text.trim_start().starts_with('{'), 0);
    std::iter::from_fn(move || {
        if is_json {
            match cursor.json()? {
                Ok(document) => {
                    values += 1;
                    return Some(Ok(document));
                }
                Err(error) if values > 1 => {
                    cursor.rest = "";
                    return Some(Err(error));
                }
                Err(_) => is_json = false,
            }
        }
        cursor.yaml()
    })
}

struct Cursor<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Cursor<'a> {
    fn take(&mut self, bytes: usize, is_json: bool) -> RawDocument<'a> {
        let (text, rest) = self.rest.split_at(bytes);
        let document = RawDocument { text, first_line: self.line, is_json };
        *self = Self { rest, line: self.line + text.matches('\n').count() };
        document
    }

    fn json(&mut self) -> Option<Result<RawDocument<'a>, ParseError>> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter::<IgnoredAny>();
        Some(match values.next()? {
            Ok(_) => Ok(self.take(values.byte_offset(), true)),
            Err(error) => {
                let message = error.to_string();
                let cause = format!("is not valid JSON: {}", message.split(" at line ").next().unwrap_or_default());
                Err(ParseError::new(self.line + error.line().saturating_sub(1), cause, "correct the syntax"))
            }
        })
    }

    fn yaml(&mut self) -> Option<Result<RawDocument<'a>, ParseError>> {
        let first = self.rest.split_inclusive('\n').next()?;
        if let Some(after) = first.strip_prefix("---").map(str::trim) {
            let line = self.take(first.len(), false).first_line;
            if !after.is_empty() && !after.starts_with('#') {
                let cause = "kubectl allows only a comment after `---`";
                return Some(Err(ParseError::new(line, cause, "put three dashes on a line of their own")));
            }
        }
        let lines = self.rest.split_inclusive('\n').take_while(|line| !line.starts_with("---"));
        Some(Ok(self.take(lines.map(str::len).sum(), false)))
    }
}
