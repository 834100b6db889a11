//! Larder's custom resources: their types, schemas and validation rules, and the names of their children. No I/O.
//!
//! Users read the doc comments on fields: they become the text of `kubectl explain` and of docs/api.md.

pub mod auth;
pub mod backup;
pub mod canary;
pub mod config;
pub mod distribution;
pub mod external;
pub mod follow;
pub mod history;
pub mod memcached;
pub mod metadata;
pub mod names;
pub mod network;
pub mod olm_v1;
pub mod pod;
pub mod quantity;
pub mod rbac;
pub mod redis;
pub mod requests;
pub mod schedule;
pub mod schema;
pub mod shards;
pub mod spelling;
pub mod standby;
pub mod status;
pub mod tls;
pub mod validate;
pub mod webhook;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use kube::CustomResourceExt;
pub use memcached::Memcached;
pub use redis::RedisCluster;

pub const GROUP: &str = "cache.larder.dev";

pub const STORAGE_VERSION: &str = "v1";

/// The CRDs, each with its storage version first. They name no conversion webhook, because Helm and OLM configure that
/// differently.
pub fn crds() -> [CustomResourceDefinition; 3] {
    let mut memcached = Memcached::crd();
    memcached.spec.versions.extend(memcached::v1alpha1::Memcached::crd().spec.versions);
    memcached.spec.versions.iter_mut().for_each(|version| version.storage = version.name == STORAGE_VERSION);
    let [redis, memcached] = [RedisCluster::crd(), memcached].map(|mut crd| {
        let schemas =
            crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
        for schema in schemas {
            // Every field is optional, so `spec` itself may be left out.
            schema.required = None;
            if let Some(spec) = schema.properties.as_mut().and_then(|properties| properties.get_mut("spec")) {
                spec.default = Some(JSON(serde_json::json!({})));
            }
        }
        crd
    });
    [redis, memcached, backup::RedisBackup::crd()]
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    fn undescribed(path: &str, schema: &Value, found: &mut Vec<String>) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            if field["description"].as_str().is_none_or(str::is_empty) {
                found.push(path.clone());
            }
            undescribed(&path, field.get("items").unwrap_or(field), found);
        }
    }

    #[test]
    fn every_field_is_described_and_each_crd_is_small() {
        for crd in super::crds() {
            let json = serde_json::to_value(&crd).unwrap();
            let mut found = Vec::new();
            for version in json["spec"]["versions"].as_array().unwrap() {
                undescribed("", &version["schema"]["openAPIV3Schema"], &mut found);
            }
            assert_eq!(found, [""; 0]);
            assert!(json.to_string().len() < 200_000);
        }
    }
}
