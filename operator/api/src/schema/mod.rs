//! Checks a value against a CRD's schema as the API server does: defaults, types, bounds and unknown fields. CEL rules
//! are not run here.
//!
//! A schema is the JSON of `openAPIV3Schema`, or a part of it, so a new field needs no change in this module.

mod defaults;
mod limits;
mod types;
mod unknown;

pub use defaults::apply_defaults;
use serde_json::{Map, Value};
pub use unknown::UNKNOWN_FIELD;

use crate::validate::Finding;

/// Limits the work spent on a value with very many errors.
const MAX_FINDINGS: usize = 100;

/// Returns the errors in `value`, whose own path is `path`. Defaults do not have to be applied first.
///
/// A CRD's schema omits `apiVersion`, `kind` and `metadata`. So either pass only the spec with its schema, or add those
/// three to the schema.
pub fn check(schema: &Value, value: &Value, path: &str) -> Vec<Finding> {
    let mut validator = Validator { root: schema, root_path: path, findings: Vec::new() };
    validator.value(schema, value, path);
    validator.findings
}

struct Validator<'a> {
    root: &'a Value,
    root_path: &'a str,
    findings: Vec<Finding>,
}

impl Validator<'_> {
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
                // A null is never an error: the API server keeps it, drops it, or replaces it with the default.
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
