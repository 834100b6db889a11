//! The kinds and versions that the CRDs serve.

use std::cell::OnceCell;

use kube::core::cel::{CompiledSchema, compile_schema};
use larder_api::GROUP;
use serde_json::{Value, json};

use super::metadata;

pub struct Crds(Vec<CrdVersion>);

pub struct CrdVersion {
    pub kind: String,
    pub api_version: String,
    /// The schema of the whole resource, including `apiVersion`, `kind` and `metadata`, which a CRD omits.
    pub schema: Value,
    rules: OnceCell<CompiledSchema>,
}

impl CrdVersion {
    pub fn rules(&self) -> &CompiledSchema {
        self.rules.get_or_init(|| compile_schema(&self.schema))
    }
}

impl Crds {
    pub fn new() -> Self {
        let mut all = Vec::new();
        for crd in larder_api::crds() {
            for version in crd.spec.versions.iter().filter(|version| version.served) {
                let mut schema = json!(version.schema)["openAPIV3Schema"].take();
                schema["properties"]["apiVersion"] = json!({"type": "string"});
                schema["properties"]["kind"] = json!({"type": "string"});
                schema["properties"]["metadata"] = metadata::schema();
                let (kind, api_version) = (crd.spec.names.kind.clone(), format!("{GROUP}/{}", version.name));
                all.push(CrdVersion { kind, api_version, schema, rules: OnceCell::new() });
            }
        }
        Self(all)
    }

    /// The storage version comes first.
    pub fn versions_of(&self, kind: &str) -> impl Iterator<Item = &CrdVersion> {
        self.0.iter().filter(move |served| served.kind == kind)
    }

    pub fn kinds(&self) -> Vec<&str> {
        let mut kinds: Vec<_> = self.0.iter().map(|served| served.kind.as_str()).collect();
        kinds.dedup();
        kinds
    }

    pub fn is_mentioned_in(&self, text: &str) -> bool {
        text.contains(GROUP) || self.kinds().iter().any(|kind| text.contains(kind))
    }
}
