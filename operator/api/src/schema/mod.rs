//! What the API server does with a CRD's schema, short of its CEL rules: defaults, types, bounds and unknown fields.
//!
//! A schema is the JSON of `openAPIV3Schema`, or a part of it, so a new field needs no change here.

mod defaults;
mod limits;
mod types;
mod unknown;

pub use defaults::apply_defaults;
use serde_json::{Map, Value};
pub use unknown::UNKNOWN_FIELD;

use crate::validate::Finding;

/// Bounds the work on a value that is nothing but mistakes.
const MAX_FINDINGS: usize = 100;

/// The errors in `value`, which lies at `path`. It need not have its defaults yet.
///
/// A CRD's schema leaves out `apiVersion`, `kind` and `metadata`, so pass the spec and its schema, or add them.
pub fn check(schema: &Value, value: &Value, path: &str) -> Vec<Finding> {
    let mut walk = Walk { root: schema, root_path: path, findings: Vec::new() };
    walk.value(schema, value, path);
    walk.findings
}

struct Walk<'a> {
    root: &'a Value,
    root_path: &'a str,
    findings: Vec<Finding>,
}

impl Walk<'_> {
    fn value(&mut self, schema: &Value, value: &Value, path: &str) {
        if self.findings.len() >= MAX_FINDINGS || (value.is_null() && schema["nullable"] == true) {
            return;
        }
        if let Some(finding) = types::check(schema, value, path) {
            return self.findings.push(finding);
        }
        self.findings.extend(limits::check(schema, value, path));
        match value {
            Value::Object(fields) => self.object(schema, fields, path),
            Value::Array(items) if schema["items"].is_object() => {
                for (index, item) in items.iter().enumerate() {
                    self.value(&schema["items"], item, &format!("{path}[{index}]"));
                }
            }
            _ => {}
        }
    }

    fn object(&mut self, schema: &Value, fields: &Map<String, Value>, path: &str) {
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            let field = &schema["properties"][name];
            let is_given = fields.get(name).is_some_and(|value| !value.is_null() || field["nullable"] == true);
            if !is_given && field.get("default").is_none() {
                self.findings.push(Finding::error(join(path, name), "is required", "add it"));
            }
        }
        let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true;
        for (name, value) in fields {
            match (schema["properties"].get(name), schema.get("additionalProperties")) {
                // The API server keeps a null, drops it, or puts the default in its place.
                (Some(_), _) | (_, Some(_)) if value.is_null() => {}
                (Some(field), _) => self.value(field, value, &join(path, name)),
                (None, Some(entry)) => self.value(entry, value, &format!("{path}[{name}]")),
                (None, None) if is_open || self.findings.len() >= MAX_FINDINGS => {}
                (None, None) => self.findings.push(unknown::field(name, schema, path, self.root, self.root_path)),
            }
        }
    }
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

#[cfg(test)]
mod tests;
