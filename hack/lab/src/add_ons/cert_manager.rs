//! cert-manager's controllers in a lab, built from the Go module that cert-manager/go.mod pins.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::lab::Lab;
use crate::tools::go;

const NAME: &str = "cert-manager";
const MODULE: &go::Module = &[
    ("go.mod", include_str!("../../cert-manager/go.mod")),
    ("go.sum", include_str!("../../cert-manager/go.sum")),
    ("main.go", include_str!("../../cert-manager/main.go")),
];

pub struct CertManager(PathBuf);

impl CertManager {
    /// The first call downloads Go modules, so it must be made outside a lab.
    pub fn build() -> Result<Self> {
        Ok(Self(go::cached_program(MODULE, NAME)?))
    }

    pub fn start(&self, lab: &Lab) -> Result<Daemon> {
        lab.apply_crds(&["Certificate", "CertificateRequest", "Issuer", "ClusterIssuer"].map(crd))?;
        Daemon::start(&mut lab.command(&self.0)?, &lab.dir().join("cert-manager.log"))
    }
}

/// A CRD with no schema, since the Go module does not export the schemas.
fn crd(kind: &str) -> Value {
    let plural = kind.to_lowercase() + "s";
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let scope = if kind.starts_with("Cluster") { "Cluster" } else { "Namespaced" };
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.cert-manager.io")},
        "spec": {"group": "cert-manager.io", "names": {"kind": kind, "plural": plural}, "scope": scope, "versions": [version]}})
}
