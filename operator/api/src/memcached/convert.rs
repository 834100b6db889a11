//! Lossless conversion between Memcached's `v1` and `v1alpha1`.

use std::sync::LazyLock;

use kube::CustomResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Memcached, v1alpha1::PORT};
use crate::schema;

pub const V1: &str = "cache.larder.dev/v1";
pub const V1ALPHA1: &str = "cache.larder.dev/v1alpha1";

/// The annotation that holds the `v1` fields that `v1alpha1` lacks. A client that knows only the sample's fields would
/// drop an unknown field, but keeps annotations.
pub const V1_FIELDS: &str = "cache.larder.dev/v1-fields";
const V1_FIELDS_OVERFLOW: &str = "v1Fields";
/// If a converted object has more bytes of annotations than this, the API server fails the whole list request.
const MAX_ANNOTATIONS: usize = 256 * 1024;

static V1_SPEC: LazyLock<Value> = LazyLock::new(|| {
    json!(Memcached::crd().spec.versions)[0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take()
});

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PreservedFields {
    spec: Map<String, Value>,
    /// The annotation's own value on the `v1` object. It has one if someone copied it from a `v1alpha1` manifest.
    #[serde(skip_serializing_if = "Option::is_none")]
    annotation: Option<Value>,
}

pub fn convert(mut object: Value, to: &str) -> Result<Value, String> {
    match (object["apiVersion"].as_str().unwrap_or_default(), to) {
        (V1, V1) | (V1ALPHA1, V1ALPHA1) => {}
        (V1, V1ALPHA1) => to_v1alpha1(&mut object)?,
        (V1ALPHA1, V1) => to_v1(&mut object)?,
        (from, to) => return Err(format!("cannot convert from {from:?} to {to:?}")),
    }
    object["apiVersion"] = json!(to);
    Ok(object)
}

/// Translates the path of a `v1` field to its path in `v1alpha1`.
pub fn path_in_v1alpha1(path: &str) -> &str {
    if path == "spec.replicas" { "spec.size" } else { path }
}

fn to_v1alpha1(object: &mut Value) -> Result<(), String> {
    rename(object.get_mut("status"), "pods", "nodes");
    let mut preserved = PreservedFields { annotation: take_annotation(object)?, spec: take_spec(object)? };
    object["spec"] = json!({"containerPort": PORT});
    if let Some(replicas) = preserved.spec.remove("replicas") {
        object["spec"]["size"] = replicas;
    }
    if preserved == PreservedFields::default() {
        return Ok(());
    }
    let mut preserved = json!(preserved);
    preserved.sort_all_objects();
    let preserved = preserved.to_string();
    let others = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let used: usize = others.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    if used + V1_FIELDS.len() + preserved.len() <= MAX_ANNOTATIONS {
        object["metadata"]["annotations"][V1_FIELDS] = json!(preserved);
    } else {
        object["spec"][V1_FIELDS_OVERFLOW] = json!(preserved);
    }
    Ok(())
}

fn to_v1(object: &mut Value) -> Result<(), String> {
    rename(object.get_mut("status"), "nodes", "pods");
    let (annotation, mut spec) = (take_annotation(object)?, take_spec(object)?);
    let (place, text) = match spec.remove(V1_FIELDS_OVERFLOW).filter(|text| !text.is_null()) {
        Some(text) => (format!("spec.{V1_FIELDS_OVERFLOW}"), Some(text)),
        None => (format!("metadata.annotations[{V1_FIELDS}]"), annotation),
    };
    let corrupt = |cause: &dyn std::fmt::Display| format!("{place}: {cause}; restore it, or make the change in v1");
    let has_preserved = text.is_some();
    let mut preserved: PreservedFields = match text {
        Some(text) => serde_json::from_str(text.as_str().unwrap_or_default()).map_err(|error| corrupt(&error))?,
        None => PreservedFields::default(),
    };
    preserved.spec.extend(spec.remove("size").map(|size| ("replicas".to_owned(), size)));
    object["spec"] = preserved.spec.into();
    // The API server validates only the version that the client sent, so nothing else checks the preserved fields.
    if let Some(finding) = schema::check(&V1_SPEC, &object["spec"], "spec").first().filter(|_| has_preserved) {
        return Err(corrupt(&format!("{} {}", finding.path, finding.cause)));
    }
    if let Some(annotation) = preserved.annotation {
        object["metadata"]["annotations"][V1_FIELDS] = annotation;
    }
    Ok(())
}

fn take_spec(object: &mut Value) -> Result<Map<String, Value>, String> {
    match object["spec"].take() {
        Value::Object(spec) => Ok(spec),
        Value::Null => Ok(Map::new()),
        _ => Err("spec is not an object".into()),
    }
}

fn take_annotation(object: &mut Value) -> Result<Option<Value>, String> {
    // In a server-side apply, the API server also converts parts of an object.
    if object["metadata"].is_null() {
        object["metadata"] = json!({});
    }
    let metadata = object["metadata"].as_object_mut().ok_or("metadata is not an object")?;
    let mut annotations = match metadata.remove("annotations") {
        Some(Value::Object(annotations)) => annotations,
        None | Some(Value::Null) => Map::new(),
        Some(_) => return Err("metadata.annotations is not an object".into()),
    };
    let taken = annotations.remove(V1_FIELDS);
    if !annotations.is_empty() {
        metadata.insert("annotations".into(), annotations.into());
    }
    Ok(taken)
}

pub(super) fn rename(parent: Option<&mut Value>, from: &str, to: &str) {
    if let Some(fields) = parent.and_then(Value::as_object_mut)
        && let Some(value) = fields.remove(from)
    {
        fields.insert(to.into(), value);
    }
}
