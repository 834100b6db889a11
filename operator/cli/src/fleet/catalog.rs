//! A catalog whose signature has been checked, by the cosign on PATH.

use std::{collections::BTreeMap, process::Command};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use larder_api::distribution::{CHANNELS_ATTESTATION, Parts, SIGNATURE, keyless_flags};
use serde_json::Value;

use super::file::{Catalog, Ring};

pub struct Verified {
    /// By digest.
    pub image: String,
    /// The newest version of each channel, as the publisher signed it.
    heads: BTreeMap<String, String>,
}

impl Verified {
    pub fn check(catalog: &Catalog) -> Result<Self> {
        Self::try_check(catalog).with_context(|| format!("the catalog {} does not verify", catalog.image))
    }

    fn try_check(catalog: &Catalog) -> Result<Self> {
        let signed: Vec<Value> = serde_json::from_str(&cosign(catalog, &["verify"], &catalog.image)?)?;
        let signature = signed.iter().map(|it| &it["critical"]).find(|it| it["type"] == SIGNATURE);
        let digest = signature.and_then(|it| it["image"]["docker-manifest-digest"].as_str());
        let repository = Parts::of(&catalog.image).repository;
        // From here on by digest, since the tag may move.
        let image = format!("{repository}@{}", digest.context("it has no signature of cosign 3")?);

        let envelopes = cosign(catalog, &["verify-attestation", "--type", CHANNELS_ATTESTATION], &image)?;
        let envelope: Value = serde_json::from_str(envelopes.lines().next().unwrap_or_default())?;
        let statement = BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap_or_default())?;
        let heads = serde_json::from_slice::<Value>(&statement)?["predicate"]["heads"].take();
        Ok(Self { image, heads: serde_json::from_value(heads)? })
    }

    pub fn version_for(&self, ring: &Ring) -> Result<&str> {
        let head = self.heads.get(&ring.channel).map(String::as_str);
        head.with_context(|| format!("ring {}: the catalog has nothing in the channel {}", ring.name, ring.channel))
    }
}

fn cosign(catalog: &Catalog, arguments: &[&str], image: &str) -> Result<String> {
    let mut cosign = Command::new("cosign");
    cosign.args(arguments).args(catalog.insecure_registry.then_some("--allow-http-registry"));
    match &catalog.public_key {
        Some(key) => cosign.arg("--insecure-ignore-tlog").arg("--key").arg(key),
        None => cosign.args(keyless_flags(catalog.repository.as_deref().unwrap_or_default())),
    };
    let output = cosign.args(["--", image]).output().context("cannot run cosign: put cosign 3 on PATH")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", complaint.lines().last().unwrap_or("cosign failed"));
    Ok(String::from_utf8(output.stdout)?)
}
