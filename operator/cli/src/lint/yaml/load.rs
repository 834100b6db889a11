//! Builds one document from the parser's events. Aliases are counted as if expanded, but never copied.

use std::{borrow::Cow, collections::HashMap, rc::Rc};

use granit_parser::{Event, Parser, ScalarStyle};
use serde_json::Value;

use super::{
    MAX_DEPTH, MAX_MIB, MAX_VALUES,
    dialect::Dialect,
    fault::{Fault, TEMPLATE_FIX},
    node::{Content, Entry, Node, Size},
    scalar,
    split::Piece,
};

const MERGE_KEY: &str = "<<";

/// `used` is what the file has taken so far.
pub fn document(piece: &Piece, used: &mut Size) -> Result<Rc<Node>, Fault> {
    // In JSON a tab can only be white space, wherever it is.
    let text = if piece.is_json { Cow::Owned(piece.text.replace('\t', " ")) } else { Cow::Borrowed(piece.text) };
    let mut dialect = (!piece.is_json).then(|| Dialect::new(piece)).transpose()?;
    let mut loader = Loader { used, open: Vec::new(), anchors: HashMap::new(), root: None };
    for event in Parser::new_from_str_with_options(&text, granit_parser::options! { emit_comments: false }) {
        let (event, span) = event.map_err(|error| Fault::syntax(&error, &text, piece.line(error.marker().line())))?;
        if let Some(dialect) = &mut dialect {
            dialect.check(&event, &span)?;
        }
        loader.event(event, piece.line(span.start.line()))?;
    }
    Ok(loader.root.unwrap_or_else(|| Rc::new(Node { line: piece.first_line, content: Content::Scalar(Value::Null) })))
}

struct Loader<'a> {
    used: &'a mut Size,
    open: Vec<Collection>,
    anchors: HashMap<usize, Built>,
    root: Option<Rc<Node>>,
}

#[derive(Clone)]
struct Built {
    node: Rc<Node>,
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
    key: Option<Built>,
}

impl Loader<'_> {
    fn event(&mut self, event: Event, line: usize) -> Result<(), Fault> {
        match event {
            Event::DocumentStart(..) if self.root.is_some() => {
                Err(Fault::new(line, "kubectl ignores this document", "put `---` before it, on a line that ends in LF"))
            }
            Event::Scalar(text, style, anchor, tag) => {
                let (is_plain, size) = (style == ScalarStyle::Plain, Size { values: 1, bytes: text.len() });
                let tag = tag.as_ref().map(|tag| tag.core_suffix().unwrap_or(tag.suffix()));
                let value = scalar::resolve(&text, is_plain, tag)
                    .map_err(|cause| Fault::new(line, cause, "write it as a string, in quotes and with no tag"))?;
                self.count(size, 0, line)?;
                let node = Rc::new(Node { line, content: Content::Scalar(value) });
                self.add(Built { node, size, depth: 0, is_merge_key: is_plain && text == MERGE_KEY }, anchor)
            }
            Event::Alias(anchor) => {
                let cycle = || Fault::new(line, "an alias is inside its own anchor", "move it out");
                let built = self.anchors.get(&anchor).cloned().ok_or_else(cycle)?;
                self.count(built.size, built.depth, line)?;
                self.add(built, 0)
            }
            Event::SequenceStart(_, anchor, _) => self.begin(Content::List(Vec::new()), anchor, line),
            Event::MappingStart(_, anchor, _) => self.begin(Content::Map(Vec::new()), anchor, line),
            Event::SequenceEnd | Event::MappingEnd => self.end(),
            _ => Ok(()),
        }
    }

    fn count(&mut self, size: Size, depth: usize, line: usize) -> Result<(), Fault> {
        *self.used = Size { values: self.used.values + size.values, bytes: self.used.bytes + size.bytes };
        if self.used.values > MAX_VALUES || self.used.bytes > MAX_MIB << 20 {
            let cause = format!("has more than {MAX_VALUES} values or {MAX_MIB} MiB, with its aliases expanded");
            return Err(Fault::over_limit(line, cause, "split the file, or use fewer aliases"));
        }
        if self.open.len() + depth > MAX_DEPTH { Err(Fault::too_deep(line)) } else { Ok(()) }
    }

    fn begin(&mut self, content: Content, anchor: usize, line: usize) -> Result<(), Fault> {
        self.open.push(Collection { line, anchor, used_before: *self.used, depth: 1, content, key: None });
        self.count(Size { values: 1, bytes: 0 }, 0, line)
    }

    fn end(&mut self) -> Result<(), Fault> {
        let Some(Collection { line, anchor, used_before, depth, content, .. }) = self.open.pop() else { return Ok(()) };
        let size = Size { values: self.used.values - used_before.values, bytes: self.used.bytes - used_before.bytes };
        self.add(Built { node: Rc::new(Node { line, content }), size, depth, is_merge_key: false }, anchor)
    }

    fn add(&mut self, built: Built, anchor: usize) -> Result<(), Fault> {
        if anchor != 0 {
            self.anchors.insert(anchor, built.clone());
        }
        let Some(parent) = self.open.last_mut() else {
            self.root = Some(built.node);
            return Ok(());
        };
        parent.depth = parent.depth.max(built.depth + 1);
        match (&mut parent.content, parent.key.take()) {
            (Content::List(items), _) => items.push(built.node),
            (Content::Map(entries), Some(key)) if key.is_merge_key => {
                let before = entries.len();
                merge(entries, &built.node, key.node.line)?;
                let copied = Size { values: entries.len() - before, bytes: 0 };
                self.count(copied, 0, key.node.line)?;
            }
            (Content::Map(entries), Some(Built { node: key, .. })) => {
                entries.push(Entry { key: key_text(&key)?, line: key.line, value: built.node, merged_at: None });
            }
            _ => parent.key = Some(built),
        }
        Ok(())
    }
}

fn key_text(key: &Node) -> Result<Rc<str>, Fault> {
    match &key.content {
        Content::Scalar(Value::String(text)) => Ok(text.as_str().into()),
        Content::Scalar(Value::Null) => Err(Fault::new(key.line, "a key is empty or null", "put it in quotes")),
        Content::Scalar(other) => Ok(other.to_string().into()),
        _ => Err(Fault::new(key.line, "a key is a list or an object", TEMPLATE_FIX)),
    }
}

/// Of several maps the first wins, so it goes last.
fn merge(entries: &mut Vec<Entry>, source: &Rc<Node>, line: usize) -> Result<(), Fault> {
    for source in source.items().unwrap_or(std::slice::from_ref(source)).iter().rev() {
        let Content::Map(merged) = &source.content else {
            return Err(Fault::new(line, "`<<` merges only objects", "give it an object, or a list of them"));
        };
        entries.extend(merged.iter().map(|entry| Entry { merged_at: Some(line), ..entry.clone() }));
    }
    Ok(())
}
