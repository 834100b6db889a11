//! An object of any kind, for the code that treats all kinds alike. What all kinds share is typed.

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AnyObject {
    /// The items of a list lack this and `kind`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    pub metadata: ObjectMeta,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub spec: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub status: Value,
    /// Such as a Secret's `data`.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl AnyObject {
    /// Empty if the value is not a Kubernetes object.
    pub fn of(object: &impl Serialize) -> Self {
        serde_json::to_value(object).and_then(Self::deserialize).unwrap_or_default()
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(name).map(String::as_str)
    }
}
