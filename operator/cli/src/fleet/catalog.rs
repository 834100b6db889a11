//! Verifies the signature of the OLM catalog, using the cosign on PATH.

use std::{collections::BTreeMap, process::Command};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use larder_api::distribution::{CHANNELS_ATTESTATION, ImageReference, SIGNATURE, keyless_flags};
use serde::Deserialize;

use super::config::{CatalogConfig, Ring};

pub struct VerifiedCatalog {
    /// The catalog's image, by digest.
    pub image: String,
    /// The newest version of each channel, as the publisher signed it.
    heads: BTreeMap<String, String>,
}

/// An item of what `cosign verify` prints.
#[derive(Deserialize)]
struct Signature {
    critical: Claim,
}

#[derive(Deserialize)]
struct Claim {
    #[serde(rename = "type")]
    kind: String,
    image: SignedImage,
}

#[derive(Deserialize)]
struct SignedImage {
    #[serde(rename = "docker-manifest-digest")]
    digest: String,
}

/// A line of what `cosign verify-attestation` prints. The payload is a [`Statement`] in Base64.
#[derive(Deserialize)]
struct Envelope {
    payload: String,
}

#[derive(Deserialize)]
struct Statement {
    predicate: Channels,
}

#[derive(Deserialize)]
struct Channels {
    heads: BTreeMap<String, String>,
}

impl VerifiedCatalog {
    pub fn check(catalog: &CatalogConfig) -> Result<Self> {
        Self::try_check(catalog).with_context(|| format!("the catalog {} does not verify", catalog.image))
    }

    fn try_check(catalog: &CatalogConfig) -> Result<Self> {
        let signed: Vec<Signature> = serde_json::from_str(&cosign(catalog, &["verify"], &catalog.image)?)?;
        let signature = signed.into_iter().map(|it| it.critical).find(|claim| claim.kind == SIGNATURE);
        let digest = signature.map(|claim| claim.image.digest);
        let repository = ImageReference::parse(&catalog.image).repository;
        // Use the digest from here on, because the tag can be moved.
        let image = format!("{repository}@{}", digest.context("it has no cosign 3 signature")?);

        let envelopes = cosign(catalog, &["verify-attestation", "--type", CHANNELS_ATTESTATION], &image)?;
        let envelope: Envelope = serde_json::from_str(envelopes.lines().next().unwrap_or_default())?;
        let statement: Statement = serde_json::from_slice(&BASE64_STANDARD.decode(envelope.payload)?)?;
        Ok(Self { image, heads: statement.predicate.heads })
    }

    pub fn version_for(&self, ring: &Ring) -> Result<&str> {
        let head = self.heads.get(&ring.channel).map(String::as_str);
        head.with_context(|| format!("ring {}: the catalog has no version in the channel {}", ring.name, ring.channel))
    }
}

fn cosign(catalog: &CatalogConfig, arguments: &[&str], image: &str) -> Result<String> {
    let mut cosign = Command::new("cosign");
    cosign.args(arguments).args(catalog.insecure_registry.then_some("--allow-http-registry"));
    match &catalog.public_key {
        Some(key) => cosign.arg("--insecure-ignore-tlog").arg("--key").arg(key),
        None => cosign.args(keyless_flags(catalog.repository.as_deref().unwrap_or_default())),
    };
    let output = cosign.args(["--", image]).output().context("cannot run cosign: put cosign 3 on PATH")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", stderr.lines().last().unwrap_or("cosign failed"));
    Ok(String::from_utf8(output.stdout)?)
}
