//! The parts of a spec that both kinds have.

use std::{borrow::Cow, collections::BTreeMap};

use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::quantity::Quantity;

pub(crate) const VERSION_PATTERN: &str = r"^[0-9]+(\.[0-9]+){0,2}(-[A-Za-z0-9._-]+)?$";
pub(crate) const IMAGE_PATTERN: &str = r"^[!-~]+$";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("!has(self.limits) || !('memory' in self.limits) \
    || quantity(string(self.limits['memory'])).compareTo(quantity('16Mi')) >= 0")
    .message("must be at least 16Mi; use a unit such as Mi, since m is a thousandth of a byte")
    .field_path(".limits.memory"))]
pub struct Resources {
    /// The most that the container may use, such as `memory: 1Gi`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    pub limits: BTreeMap<String, Quantity>,
    /// What is set aside for the container. A resource that has only a limit requests that limit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    pub requests: BTreeMap<String, Quantity>,
}

impl Default for Resources {
    fn default() -> Self {
        let memory = BTreeMap::from([("memory".to_owned(), Quantity::Text("512Mi".into()))]);
        Self { limits: memory.clone(), requests: memory }
    }
}

/// A part of a pod template. It has no schema, which would add 300 KB to each CRD.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodTemplate(pub Map<String, Value>);

impl JsonSchema for PodTemplate {
    fn schema_name() -> Cow<'static, str> {
        "PodTemplate".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpdatePolicy {
    #[default]
    WithNextRestart,
    Automatic,
}
