//! OLM's objects, reduced to the fields that `fleet` reads or writes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::Object;
use serde::{Deserialize, Serialize};

pub type CatalogSource = Object<CatalogSourceSpec, CatalogSourceStatus>;
pub type Subscription = Object<SubscriptionSpec, SubscriptionStatus>;
pub type ClusterServiceVersion = Object<NoFields, CsvStatus>;
pub type OperatorGroup = Object<NoFields, NoFields>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NoFields {}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogSourceSpec {
    pub source_type: String,
    pub image: String,
    pub display_name: String,
    pub grpc_pod_config: GrpcPodConfig,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GrpcPodConfig {
    pub security_context_config: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogSourceStatus {
    pub connection_state: ConnectionState,
}

/// OLM's connection to the catalog's pod.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConnectionState {
    pub last_observed_state: String,
    pub last_connect: Option<Time>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SubscriptionSpec {
    /// The package.
    pub name: String,
    pub channel: String,
    pub source: String,
    pub source_namespace: String,
    /// The user's own fields, such as `config`.
    #[serde(flatten)]
    pub others: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SubscriptionStatus {
    #[serde(rename = "installedCSV")]
    pub installed_csv: Option<String>,
    #[serde(rename = "currentCSV")]
    pub current_csv: Option<String>,
    pub conditions: Vec<SubscriptionCondition>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SubscriptionCondition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CsvStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
}
