//! Fields with no value. `kubectl apply` drops them, but server-side apply, which GitOps tools use, keeps them.

use larder_api::validate::{Finding, Severity};
use serde_json::Value;

/// Warns about each null that server-side apply would reject.
pub fn check(schema: &Value, value: &Value, path: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, value) in value.as_object().into_iter().flatten() {
        let (field, path) = match (schema["properties"].get(name), schema.get("additionalProperties")) {
            (Some(field), _) => (field, format!("{path}.{name}")),
            (None, Some(entry)) => (entry, format!("{path}[{name}]")),
            (None, None) => continue,
        };
        if value.is_null() && field["nullable"] != true && field.get("default").is_none() {
            let cause = "has no value, which server-side apply refuses";
            findings.push(Finding::new(Severity::Warning, &path, cause, "give it one, or remove it"));
        }
        findings.extend(check(field, value, &path));
    }
    findings
}
