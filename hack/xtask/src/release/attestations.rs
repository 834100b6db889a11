//! Attestations: an artifact's SBOM and provenance.

use std::collections::BTreeSet;
use std::env;
use std::process::Command;

use anyhow::{Context, Result};
use larder_lab::{Run, Toolset};
use semver::Version;
use serde_json::{Value, json};

use super::registry::ImageReference;
use crate::cargo;
use crate::programs::Architecture;

pub struct AttestationKind {
    /// The name in the attestation's file name.
    pub name: &'static str,
    /// The in-toto predicate type.
    pub predicate_type: &'static str,
}

pub const SBOM: AttestationKind = AttestationKind { name: "sbom", predicate_type: "https://cyclonedx.org/bom" };
pub const PROVENANCE: AttestationKind =
    AttestationKind { name: "provenance", predicate_type: "https://slsa.dev/provenance/v1" };
/// On a catalog: the head of each channel, which `kubectl larder fleet` waits for.
pub const CHANNELS: AttestationKind =
    AttestationKind { name: "channels", predicate_type: larder_api::distribution::CHANNELS_ATTESTATION };

pub struct Attestation {
    pub kind: &'static AttestationKind,
    pub predicate: Value,
}

/// The commit that is checked out.
pub struct SourceCommit {
    pub commit: String,
    pub seconds: u64,
    /// RFC 3339.
    pub time: String,
    pub is_clean: bool,
}

impl SourceCommit {
    pub fn read() -> Result<Self> {
        let git = |arguments: &[&str]| {
            let answer = Command::new("git").current_dir(cargo::root()).env("TZ", "UTC").args(arguments).read();
            answer.context("a release is made from a git checkout")
        };
        let last =
            |format| git(&["log", "-1", "--date=format-local:%Y-%m-%dT%H:%M:%SZ", &format!("--format={format}")]);
        let is_clean = git(&["status", "--porcelain"])?.is_empty();
        Ok(Self { commit: last("%H")?, seconds: last("%ct")?.parse()?, time: last("%cd")?, is_clean })
    }

    /// An SBOM and provenance. `parameters` is what the task was asked for.
    pub fn attest(&self, name: &str, components: Vec<Value>, parameters: &Value) -> Vec<Attestation> {
        let variable = |name| env::var(name).ok();
        let workflow = variable("GITHUB_SERVER_URL").zip(variable("GITHUB_WORKFLOW_REF"));
        let builder = workflow.map_or("urn:larder:local".into(), |(server, workflow)| format!("{server}/{workflow}"));
        let definition = json!({
            "buildType": "urn:larder:cargo-xtask:v1",
            "externalParameters": parameters,
            "internalParameters": {"uncommittedChanges": !self.is_clean},
            "resolvedDependencies": [{"name": "source", "digest": {"gitCommit": self.commit}}],
        });
        let provenance = json!({"buildDefinition": definition, "runDetails": {"builder": {"id": builder}}});
        vec![
            Attestation { kind: &SBOM, predicate: sbom(name, components) },
            Attestation { kind: &PROVENANCE, predicate: provenance },
        ]
    }
}

pub fn sbom(name: &str, components: Vec<Value>) -> Value {
    let metadata = json!({"component": {"type": "application", "name": name}});
    json!({"bomFormat": "CycloneDX", "specVersion": "1.5", "version": 1, "metadata": metadata, "components": components})
}

/// What is linked into these programs: their crates, Rust's library and the C library.
pub fn libraries(programs: &[&str], architectures: &[Architecture]) -> Result<Vec<Value>> {
    let mut tree =
        cargo::command(&["tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none", "--format={p}|{l}|"]);
    tree.args(programs.iter().flat_map(|name| ["--package", name]));
    tree.args(architectures.iter().flat_map(|architecture| ["--target", architecture.target()]));
    let listing = tree.read()?;
    let crates: BTreeSet<_> = listing.lines().filter_map(parse_crate).collect();
    let library = |name: &str, version: &str, licence: &str, purl: String| json!({"type": "library", "name": name, "version": version, "purl": purl, "licenses": [{"expression": licence}]});
    let mut all: Vec<_> = (crates.into_iter())
        .map(|(name, version, licence)| {
            library(name, version, &licence.replace('/', " OR "), format!("pkg:cargo/{name}@{version}"))
        })
        .collect();
    for (name, package, licence) in
        [("glibc", "sysroot_linux-64", "LGPL-2.1-or-later"), ("rust-std", "rust", "MIT OR Apache-2.0")]
    {
        let version = Toolset::Compilers.version(package)?;
        all.push(library(name, &version, licence, format!("pkg:generic/{name}@{version}")));
    }
    Ok(all)
}

fn parse_crate(line: &str) -> Option<(&str, &str, &str)> {
    let mut fields = line.split('|');
    let mut package = fields.next()?.split(' ');
    let (name, version) = (package.next()?, package.next()?.strip_prefix('v')?);
    Version::parse(version).ok()?;
    Some((name, version, fields.next()?))
}

/// SBOM components for an artifact that only refers to images, such as the chart.
pub fn images<'a>(references: impl IntoIterator<Item = &'a String>) -> Vec<Value> {
    let component = |reference: &'a String| {
        let ImageReference { repository, digest, .. } = ImageReference::parse(reference);
        json!({"type": "container", "name": repository, "version": digest})
    };
    references.into_iter().map(component).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crate_is_listed_without_its_folder() {
        assert_eq!(
            parse_crate("larder-api v0.1.0 (/some/folder)|Apache-2.0| (*)"),
            Some(("larder-api", "0.1.0", "Apache-2.0"))
        );
        assert_eq!(parse_crate(""), None);
    }
}
