//! OLM v1's objects, reduced to the fields that `fleet` reads.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::core::Object;
use serde::Deserialize;

use super::olm::NoFields;

pub type ClusterCatalog = Object<NoFields, CatalogStatus>;
pub type ClusterExtension = Object<ExtensionSpec, ExtensionStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogStatus {
    /// What is being served.
    pub resolved_source: ResolvedSource,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResolvedSource {
    pub image: ResolvedImage,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResolvedImage {
    #[serde(rename = "ref")]
    pub reference: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ExtensionSpec {
    pub source: ExtensionSource,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ExtensionSource {
    pub catalog: CatalogFilter,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CatalogFilter {
    pub package_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ExtensionStatus {
    pub install: Install,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Install {
    pub bundle: Bundle,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Bundle {
    pub version: String,
}

/// The error that OLM is retrying after, or that has made it give up.
pub fn error(conditions: &[Condition]) -> Option<&Condition> {
    conditions.iter().find(|it| it.type_ == "Progressing" && matches!(&*it.reason, "Retrying" | "Blocked"))
}
