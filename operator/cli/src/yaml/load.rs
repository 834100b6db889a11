//! Builds one document from the parser's events. Aliases are counted as if expanded, but never copied.

use std::{borrow::Cow, collections::HashMap, rc::Rc};

use granit_parser::{Event, Parser, ScalarStyle};
use serde_json::Value;

use super::{
    MAX_DEPTH, MAX_MIB, MAX_VALUES,
    dialect::Dialect,
    error::{ParseError, TEMPLATE_FIX},
    node::{Content, MapEntry, Size, YamlNode},
    scalar,
    split::RawDocument,
};

const MERGE_KEY: &str = "<<";

/// `used` is the size of the file's earlier documents, which count towards the same limits.
pub fn document(document: &RawDocument, used: &mut Size) -> Result<Rc<YamlNode>, ParseError> {
    // In JSON a tab can only be white space, wherever it is.
    let text =
        if document.is_json { Cow::Owned(document.text.replace('\t', " ")) } else { Cow::Borrowed(document.text) };
    let mut dialect = (!document.is_json).then(|| Dialect::new(document)).transpose()?;
    let mut builder = DocumentBuilder { used, open: Vec::new(), anchors: HashMap::new(), root: None };
    for event in Parser::new_from_str_with_options(&text, granit_parser::options! { emit_comments: false }) {
        let (event, span) =
            event.map_err(|error| ParseError::syntax(&error, &text, document.line(error.marker().line())))?;
        if let Some(dialect) = &mut dialect {
            dialect.check(&event, &span)?;
        }
        builder.event(event, document.line(span.start.line()))?;
    }
    Ok(builder
        .root
        .unwrap_or_else(|| Rc::new(YamlNode { line: document.first_line, content: Content::Scalar(Value::Null) })))
}

struct DocumentBuilder<'a> {
    used: &'a mut Size,
    open: Vec<Collection>,
    anchors: HashMap<usize, LoadedNode>,
    root: Option<Rc<YamlNode>>,
}

#[derive(Clone)]
struct LoadedNode {
    node: Rc<YamlNode>,
    size: Size,
    depth: usize,
    is_merge_key: bool,
}

struct Collection {
    line: usize,
    anchor: usize,
    used_before: Size,
    depth: usize,
    content: Content,
    /// In a map: the key whose value comes next.
    key: Option<LoadedNode>,
}

impl DocumentBuilder<'_> {
    fn event(&mut self, event: Event, line: usize) -> Result<(), ParseError> {
        match event {
            Event::DocumentStart(..) if self.root.is_some() => Err(ParseError::new(
                line,
                "kubectl ignores this document",
                "put `---` before it, on a line that ends in LF",
            )),
            Event::Scalar(text, style, anchor, tag) => {
                let (is_plain, size) = (style == ScalarStyle::Plain, Size { values: 1, bytes: text.len() });
                let tag = tag.as_ref().map(|tag| tag.core_suffix().unwrap_or(tag.suffix()));
                let value = scalar::resolve(&text, is_plain, tag)
                    .map_err(|cause| ParseError::new(line, cause, "write it as a string, in quotes and with no tag"))?;
                self.count(size, 0, line)?;
                let node = Rc::new(YamlNode { line, content: Content::Scalar(value) });
                self.add(LoadedNode { node, size, depth: 0, is_merge_key: is_plain && text == MERGE_KEY }, anchor)
            }
            Event::Alias(anchor) => {
                let cycle = || ParseError::new(line, "an alias is inside its own anchor", "move it out");
                let loaded = self.anchors.get(&anchor).cloned().ok_or_else(cycle)?;
                self.count(loaded.size, loaded.depth, line)?;
                self.add(loaded, 0)
            }
            Event::SequenceStart(_, anchor, _) => self.begin(Content::List(Vec::new()), anchor, line),
            Event::MappingStart(_, anchor, _) => self.begin(Content::Map(Vec::new()), anchor, line),
            Event::SequenceEnd | Event::MappingEnd => self.end(),
            _ => Ok(()),
        }
    }

    fn count(&mut self, size: Size, depth: usize, line: usize) -> Result<(), ParseError> {
        *self.used = Size { values: self.used.values + size.values, bytes: self.used.bytes + size.bytes };
        if self.used.values > MAX_VALUES || self.used.bytes > MAX_MIB << 20 {
            let cause = format!("has more than {MAX_VALUES} values or {MAX_MIB} MiB, with its aliases expanded");
            return Err(ParseError::over_limit(line, cause, "split the file, or use fewer aliases"));
        }
        if self.open.len() + depth > MAX_DEPTH { Err(ParseError::too_deep(line)) } else { Ok(()) }
    }

    fn begin(&mut self, content: Content, anchor: usize, line: usize) -> Result<(), ParseError> {
        self.open.push(Collection { line, anchor, used_before: *self.used, depth: 1, content, key: None });
        self.count(Size { values: 1, bytes: 0 }, 0, line)
    }

    fn end(&mut self) -> Result<(), ParseError> {
        let Some(Collection { line, anchor, used_before, depth, content, .. }) = self.open.pop() else { return Ok(()) };
        let size = Size { values: self.used.values - used_before.values, bytes: self.used.bytes - used_before.bytes };
        self.add(LoadedNode { node: Rc::new(YamlNode { line, content }), size, depth, is_merge_key: false }, anchor)
    }

    fn add(&mut self, loaded: LoadedNode, anchor: usize) -> Result<(), ParseError> {
        if anchor != 0 {
            self.anchors.insert(anchor, loaded.clone());
        }
        let Some(parent) = self.open.last_mut() else {
            self.root = Some(loaded.node);
            return Ok(());
        };
        parent.depth = parent.depth.max(loaded.depth + 1);
        match (&mut parent.content, parent.key.take()) {
            (Content::List(items), _) => items.push(loaded.node),
            (Content::Map(entries), Some(key)) if key.is_merge_key => {
                let before = entries.len();
                merge(entries, &loaded.node, key.node.line)?;
                let copied = Size { values: entries.len() - before, bytes: 0 };
                self.count(copied, 0, key.node.line)?;
            }
            (Content::Map(entries), Some(LoadedNode { node: key, .. })) => {
                entries.push(MapEntry { key: key_text(&key)?, line: key.line, value: loaded.node, merged_at: None });
            }
            _ => parent.key = Some(loaded),
        }
        Ok(())
    }
}

fn key_text(key: &YamlNode) -> Result<Rc<str>, ParseError> {
    match &key.content {
        Content::Scalar(Value::String(text)) => Ok(text.as_str().into()),
        Content::Scalar(Value::Null) => Err(ParseError::new(key.line, "a key is empty or null", "put it in quotes")),
        Content::Scalar(other) => Ok(other.to_string().into()),
        _ => Err(ParseError::new(key.line, "a key is a list or an object", TEMPLATE_FIX)),
    }
}

/// Applies a `<<` merge. The first of several maps has priority, so its entries are added last.
fn merge(entries: &mut Vec<MapEntry>, source: &Rc<YamlNode>, line: usize) -> Result<(), ParseError> {
    for source in source.items().unwrap_or(std::slice::from_ref(source)).iter().rev() {
        let Content::Map(merged) = &source.content else {
            return Err(ParseError::new(line, "`<<` merges only objects", "give it an object, or a list of them"));
        };
        entries.extend(merged.iter().map(|entry| MapEntry { merged_at: Some(line), ..entry.clone() }));
    }
    Ok(())
}
