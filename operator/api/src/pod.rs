//! The pod settings that both RedisCluster and Memcached have.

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
    .message("must be at least 16Mi; use a unit such as Mi, because m means a thousandth of a byte")
    .field_path(".limits.memory"))]
pub struct ContainerResources {
    /// The container's resource limits, such as `memory: 1Gi`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    pub limits: BTreeMap<String, Quantity>,
    /// The container's resource requests. If a resource has only a limit, its request equals that limit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    pub requests: BTreeMap<String, Quantity>,
}

impl Default for ContainerResources {
    fn default() -> Self {
        let memory = BTreeMap::from([("memory".to_owned(), Quantity::Text("512Mi".into()))]);
        Self { limits: memory.clone(), requests: memory }
    }
}

/// A patch for the pod template. It is untyped, because the full schema would add 300 KB to each CRD.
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
