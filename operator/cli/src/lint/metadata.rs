//! The API server's rules for `metadata`, which no CRD spells out.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use larder_api::validate::{Finding, Severity, is_label_value, is_qualified_name};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

const MAX_ANNOTATION_BYTES: usize = 256 * 1024;
const KEY_FIX: &str = "use up to 63 letters, digits, `-`, `_` and `.`, after an optional lower-case domain and `/`";
const LABEL_FIX: &str = "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";
const NAME_FIX: &str = "use lower-case letters, digits and `-`, with a letter or digit at each end";

pub fn schema() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<ObjectMeta>().to_value();
    schema["properties"]["managedFields"]["items"] = json!({"x-kubernetes-preserve-unknown-fields": true});
    schema["default"] = json!({});
    schema
}

/// Values of the wrong type are left to the schema.
pub fn check(metadata: &Value) -> Vec<Finding> {
    let mut findings = Vec::from_iter(name(metadata));
    let mut error =
        |path: String, cause: &str, fix| findings.push(Finding::error(format!("metadata.{path}"), cause, fix));
    if metadata["namespace"].as_str().is_some_and(|it| !it.is_empty() && (it.len() > 63 || !is_dns_label(it))) {
        error("namespace".into(), "is not a valid name of up to 63 characters", NAME_FIX);
    }
    let entries = |field: &str| metadata[field].as_object().into_iter().flatten();
    for (key, value) in entries("labels") {
        if !is_key(key) {
            error(format!("labels[{key}]"), "is not a valid key", KEY_FIX);
        } else if value.as_str().is_some_and(|value| !is_label_value(value)) {
            error(format!("labels[{key}]"), "is not a valid label value", LABEL_FIX);
        }
    }
    for (key, _) in entries("annotations").filter(|(key, _)| !is_key(&key.to_ascii_lowercase())) {
        error(format!("annotations[{key}]"), "is not a valid key", KEY_FIX);
    }
    let bytes: usize = entries("annotations").map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    if bytes > MAX_ANNOTATION_BYTES {
        let cause = format!("have {bytes} bytes, but the maximum is {MAX_ANNOTATION_BYTES}");
        error("annotations".into(), &cause, "move large values into a ConfigMap");
    }
    for (index, finalizer) in metadata["finalizers"].as_array().into_iter().flatten().enumerate() {
        if finalizer.as_str().is_some_and(|name| !is_key(name)) {
            error(format!("finalizers[{index}]"), "is not a valid name", KEY_FIX);
        }
    }
    findings
}

fn name(metadata: &Value) -> Option<Finding> {
    const PATH: &str = "metadata.name";
    match (&metadata["name"], generated_name(metadata)) {
        (_, Some(name)) if !name.split('.').all(is_dns_label) => {
            Some(Finding::error("metadata.generateName", "does not give a valid name", NAME_FIX))
        }
        (_, Some(_)) => Some(Finding::new(
            Severity::Warning,
            PATH,
            "is not set, so only `kubectl create` accepts this manifest",
            "add it",
        )),
        (name, _) if name.is_null() || name == "" => Some(Finding::error(PATH, "is required", "add it")),
        (Value::String(name), _) if !name.split('.').all(is_dns_label) => {
            Some(Finding::error(PATH, format!("{name:?} is not a valid name"), NAME_FIX))
        }
        _ => None,
    }
}

/// An example of the name that the API server would generate from `generateName`, if `name` is not set.
pub fn generated_name(metadata: &Value) -> Option<String> {
    let is_nameless = metadata["name"].is_null() || metadata["name"] == "";
    metadata["generateName"]
        .as_str()
        .filter(|start| is_nameless && !start.is_empty())
        .map(|start| format!("{start}xxxxx"))
}

fn is_key(key: &str) -> bool {
    is_qualified_name(key) && key.split_once('/').is_none_or(|(domain, _)| domain.split('.').all(is_dns_label))
}

fn is_dns_label(text: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|it| is_plain(it) || it == '-')
}
