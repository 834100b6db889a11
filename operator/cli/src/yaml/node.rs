//! A parsed value with its line number.

use std::{collections::HashMap, rc::Rc};

use larder_api::validate::{Finding, Severity};
use serde_json::Value;

pub struct YamlNode {
    pub line: usize,
    pub(super) content: Content,
}

/// An alias shares its anchor's node.
pub(super) enum Content {
    Scalar(Value),
    List(Vec<Rc<YamlNode>>),
    /// In the order of the file. If a key is repeated, the last entry counts.
    Map(Vec<MapEntry>),
}

#[derive(Clone)]
pub(super) struct MapEntry {
    pub key: Rc<str>,
    pub line: usize,
    pub value: Rc<YamlNode>,
    /// If a `<<` merge added this entry, the line of that merge.
    pub merged_at: Option<usize>,
}

/// The size of a value with its aliases expanded.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub values: usize,
    pub bytes: usize,
}

impl YamlNode {
    fn entries(&self) -> &[MapEntry] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    pub fn is_object(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    pub fn items(&self) -> Option<&[Rc<YamlNode>]> {
        if let Content::List(items) = &self.content { Some(items) } else { None }
    }

    pub fn get(&self, key: &str) -> Option<&YamlNode> {
        self.entries().iter().rfind(|entry| *entry.key == *key).map(|entry| &*entry.value)
    }

    /// The string under this key, unless it is empty.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Content::Scalar(value) = &self.content { value.as_str() } else { None }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(|item| item.to_json()).collect(),
            Content::Map(entries) => entries.iter().map(|entry| (&*entry.key, entry.value.to_json())).collect(),
        }
    }

    /// The line of the field at this path or, if it is missing, of its closest parent.
    pub fn line_of(&self, path: &str) -> usize {
        let (mut node, mut line, mut rest) = (self, self.line, path);
        while let Some(step) = node.step(rest) {
            (node, line, rest) = step;
        }
        line
    }

    fn step<'a>(&self, path: &'a str) -> Option<(&YamlNode, usize, &'a str)> {
        if let Some(items) = self.items() {
            let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
            return items.get(index.parse::<usize>().ok()?).map(|item| (&**item, item.line, rest));
        }
        let after = |key: &str| match path.strip_prefix('[') {
            Some(inner) => inner.strip_prefix(key)?.strip_prefix(']'),
            None => path.strip_prefix('.').unwrap_or(path).strip_prefix(key),
        };
        // Keys may have dots and brackets themselves, so the longest that fits is taken.
        let fitting = self.entries().iter().rev().filter_map(|it| Some((&*it.value, it.line, after(&it.key)?)));
        fitting.filter(|(_, _, rest)| rest.is_empty() || rest.starts_with(['.', '['])).min_by_key(|step| step.2.len())
    }

    /// Finds the repeated keys, each with the line that overrides the first value.
    pub fn repeated_keys(&self, path: &str, found: &mut Vec<(usize, Finding)>) {
        for (index, item) in self.items().into_iter().flatten().enumerate() {
            item.repeated_keys(&format!("{path}[{index}]"), found);
        }
        let mut written = HashMap::new();
        for entry in self.entries() {
            // A finding shows no more than this, and long keys would make the paths below them costly.
            let path = format!("{path:.400}.{:.400}", entry.key);
            let path = path.strip_prefix('.').unwrap_or(&path);
            match (written.get(&entry.key), entry.merged_at) {
                (Some(first), None) => {
                    let cause = format!("is already set on line {first}");
                    found.push((entry.line, Finding::error(path, cause, "remove one of the two")));
                }
                (Some(first), Some(line)) => {
                    let cause = format!("kubectl lets this merge replace the value on line {first}");
                    found.push((line, Finding::new(Severity::Warning, path, cause, "put `<<` before the other keys")));
                }
                (None, None) => drop(written.insert(&entry.key, entry.line)),
                (None, Some(_)) => {}
            }
            entry.value.repeated_keys(path, found);
        }
    }
}
