//! Accessors for Kubernetes objects as JSON. A missing field reads as empty.

use serde_json::Value;

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The object's condition of this type, if its status is `True`.
pub fn true_condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|it| it["type"] == name && it["status"] == "True")
}
