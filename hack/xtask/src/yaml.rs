//! YAML, for generated files and for what Helm renders. serde_yaml is unmaintained, so only this module knows it.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

pub fn read(text: &str) -> Result<Value> {
    Ok(serde_yaml::from_str(text)?)
}

/// Less the empty documents.
pub fn read_all(text: &str) -> Result<Vec<Value>> {
    let documents: Result<Vec<_>, _> = serde_yaml::Deserializer::from_str(text).map(Value::deserialize).collect();
    Ok(documents?.into_iter().filter(|document| !document.is_null()).collect())
}

/// With sorted keys.
pub fn write(value: &Value) -> Result<String> {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    Ok(serde_yaml::to_string(&sorted)?)
}

pub fn write_all(values: &[Value]) -> Result<String> {
    // With no marker before the first: after a comment, opm would see an empty document there.
    Ok(values.iter().map(write).collect::<Result<Vec<_>>>()?.join("---\n"))
}

/// The items of a list, and none of anything else.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
