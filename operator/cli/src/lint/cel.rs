//! Runs the schema's CEL rules.

use kube::core::cel::{ErrorKind, ValidationError, validate_compiled};
use larder_api::{
    quantity::nanos,
    validate::{Finding, Severity},
};
use serde_json::Value;

use super::{crds::CrdVersion, metadata};

/// A rule that cannot be evaluated gives a warning.
pub fn check(served: &CrdVersion, object: &Value, old: Option<&Value>) -> Vec<Finding> {
    let old = old.map(|old| cel_input(old, served));
    let errors = validate_compiled(served.rules(), &cel_input(object, served), old.as_ref()).err();
    errors.into_iter().flatten().map(|error| finding(&error)).collect()
}

/// The object as the API server passes it to CEL: without null fields, and with a generated name filled in.
fn cel_input(object: &Value, served: &CrdVersion) -> Value {
    let mut object = prepared(object, &served.schema);
    if let Some(name) = metadata::generated_name(&object["metadata"]) {
        object["metadata"]["name"] = name.into();
    }
    object
}

fn prepared(value: &Value, schema: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let schema_of = |name| schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            present.map(|(name, value)| (name, prepared(value, schema_of(name)))).collect()
        }
        Value::Array(items) => items.iter().map(|item| prepared(item, &schema["items"])).collect(),
        Value::String(text) if schema["x-kubernetes-int-or-string"] == true => within_range(text).into(),
        scalar => scalar.clone(),
    }
}

/// The evaluator overflows when it compares quantities that are dozens of digits apart, such as 1e99 and 1Mi.
fn within_range(quantity: &str) -> String {
    const MAX_NANOS: u128 = 10u128.pow(30);
    const ORDINARY_LENGTH: usize = 12;
    let plain_number = quantity.parse::<f64>().ok().filter(|number| number.is_finite());
    let nanos = match (nanos(quantity), plain_number) {
        (Some(nanos), None) if nanos <= MAX_NANOS && quantity.len() <= ORDINARY_LENGTH => return quantity.into(),
        (Some(nanos), _) => nanos,
        (None, Some(number)) => (number * 1e9).ceil() as u128,
        // The value is far too large, or is not a quantity. The schema check has already reported the latter.
        (None, None) => MAX_NANOS,
    };
    format!("{}n", nanos.min(MAX_NANOS))
}

fn finding(error: &ValidationError) -> Finding {
    if error.kind != ErrorKind::ValidationFailure {
        let cause = format!("a rule could not be checked: {}", error.message);
        return Finding::new(
            Severity::Warning,
            &error.field_path,
            cause,
            "check it with `kubectl apply --dry-run=server`",
        );
    }
    // A rule's `fieldPath` cannot point into metadata, so such rules start their message with the field.
    let named = error.message.split_once(' ').filter(|(first, _)| first.starts_with("metadata."));
    let (path, message) = named.unwrap_or((&error.field_path, &error.message));
    let (cause, fix) = message.split_once("; ").unwrap_or((message, "change it"));
    Finding::error(path, cause, fix)
}
