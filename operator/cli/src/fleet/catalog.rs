//! Verifies the signatures of the OLM catalogs and of the plugin's image, using the cosign on PATH.

use std::{collections::BTreeMap, process::Command};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use larder_api::distribution::{CHANNELS_ATTESTATION, ImageReference, PLUGIN_IMAGE, SIGNATURE, keyless_flags};
use serde::Deserialize;

use super::config::{CatalogConfig, FleetConfig, Ring};

/// What a ring is to run.
#[derive(Clone)]
pub struct Target<'a> {
    pub ring: &'a Ring,
    /// The catalog's image, by digest.
    pub catalog: String,
    /// The newest version of the ring's channel, as the publisher signed it.
    pub version: String,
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

/// Verifies each catalog once, and returns a target for each of the rings.
pub fn targets<'a>(fleet: &'a FleetConfig, rings: impl IntoIterator<Item = &'a Ring>) -> Result<Vec<Target<'a>>> {
    let mut verified = BTreeMap::new();
    let target = |ring: &'a Ring| {
        let (name, channel, image) = (&ring.name, &ring.channel, fleet.catalog_of(ring));
        if !verified.contains_key(image) {
            let found = read_catalog(&fleet.catalog, image);
            verified.insert(image, found.with_context(|| format!("the catalog {image} does not verify"))?);
        }
        let (catalog, Channels { heads }) = &verified[image];
        let version = heads.get(channel);
        let version =
            version.with_context(|| format!("ring {name}: the catalog has no version in the channel {channel}"))?;
        Ok(Target { ring, catalog: catalog.clone(), version: version.clone() })
    };
    rings.into_iter().map(target).collect()
}

/// The plugin's image of the target's version, by digest.
pub fn plugin_image(trust: &CatalogConfig, target: &Target) -> Result<String> {
    let folder = ImageReference::parse(&target.catalog).repository.rsplit_once('/').unwrap_or_default().0;
    let image = format!("{folder}/{PLUGIN_IMAGE}:{}", target.version);
    verify(trust, &image).with_context(|| format!("{image}, which checks each cluster, does not verify"))
}

fn read_catalog(trust: &CatalogConfig, image: &str) -> Result<(String, Channels)> {
    let image = verify(trust, image)?;
    let envelopes = cosign(trust, &["verify-attestation", "--type", CHANNELS_ATTESTATION], &image)?;
    let envelope: Envelope = serde_json::from_str(envelopes.lines().next().unwrap_or_default())?;
    let statement: Statement = serde_json::from_slice(&BASE64_STANDARD.decode(envelope.payload)?)?;
    Ok((image, statement.predicate))
}

/// Returns the image by its digest, because the tag can be moved.
fn verify(trust: &CatalogConfig, image: &str) -> Result<String> {
    let signed: Vec<Signature> = serde_json::from_str(&cosign(trust, &["verify"], image)?)?;
    let signature = signed.into_iter().map(|it| it.critical).find(|claim| claim.kind == SIGNATURE);
    let digest = signature.context("it has no cosign 3 signature")?.image.digest;
    Ok(format!("{}@{digest}", ImageReference::parse(image).repository))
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
