//! Checks a value's type. In YAML, a wrong type is usually caused by missing or extra quotes.

use serde_json::Value;

use crate::validate::Finding;

pub(super) fn check(schema: &Value, value: &Value, path: &str) -> Option<Finding> {
    let (wanted, fits) = match schema["type"].as_str() {
        _ if is_int_or_string(schema) => ("an integer or a string", value.is_i64() || value.is_string()),
        Some("string") => ("a string", value.is_string()),
        Some("integer") => ("an integer", value.is_i64()),
        Some("number") => ("a number", value.is_number()),
        Some("boolean") => ("a boolean", value.is_boolean()),
        Some("object") => ("an object", value.is_object()),
        Some("array") => ("a list", value.is_array()),
        _ => return None,
    };
    (!fits).then(|| Finding::error(path, format!("must be {wanted}, but is {}", describe(value)), fix(schema, value)))
}

pub(super) fn is_int_or_string(schema: &Value) -> bool {
    schema["x-kubernetes-int-or-string"] == true
}

/// Never quotes a string, because a misplaced string may be a password.
fn describe(value: &Value) -> String {
    match value {
        Value::Null => "empty".into(),
        Value::Bool(value) => format!("the boolean {value}"),
        Value::Number(value) => format!("the number {value}"),
        Value::String(_) => "a string".into(),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
    }
}

fn fix(schema: &Value, value: &Value) -> &'static str {
    let wanted = if is_int_or_string(schema) { Some("string") } else { schema["type"].as_str() };
    match (wanted.unwrap_or_default(), value) {
        ("string", Value::Bool(_)) => "put it in quotes, since YAML reads yes, no, on and off as booleans too",
        ("string", Value::Number(_)) => "put it in quotes",
        ("integer", Value::String(text)) if text.parse::<i64>().is_ok() => "remove the quotes",
        ("number", Value::String(text)) if text.parse::<f64>().is_ok() => "remove the quotes",
        ("boolean", Value::String(text)) if text.parse::<bool>().is_ok() => "remove the quotes",
        ("integer", _) => "give a whole number",
        ("number", _) => "give a number",
        ("boolean", _) => "give true or false",
        ("object", Value::Array(_)) => "write its fields as `name: value`, with no dash before them",
        ("object", _) => "write its fields below it as `name: value`, indented",
        ("array", _) => "write each item after a dash",
        _ => "give a single value",
    }
}
