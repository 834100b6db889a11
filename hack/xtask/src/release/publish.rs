//! Publishes the two Helm indexes and the catalog from the site's state. It is the last step of release, promote and
//! yank.

use anyhow::Result;
use clap::Args;
use larder_lab::Run;
use semver::Version;
use serde_json::json;

use super::attestations::{self, Attestation, CHANNELS, SourceCommit};
use super::catalog_image::CURRENT;
use super::cosign::{Signer, SigningIdentity};
use super::index::{index, index_name, manifests};
use super::registry::RegistryClient;
use super::site::{self, Site, SiteState};
use super::{catalog_image, site_consistency, verify};
use crate::channels::{Channel, Stage};
use crate::yaml;

#[derive(Args)]
pub struct ChannelChange {
    version: Version,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    identity: SigningIdentity,
    #[command(flatten)]
    registry_client: RegistryClient,
}

pub fn promote(ChannelChange { version, site, identity, registry_client }: ChannelChange) -> Result<()> {
    let (_lock, mut state, signer) = (site.lock()?, site.state()?, Signer::new(&identity, registry_client)?);
    site_consistency::check(&site, &state, (&version, Stage::Stable), registry_client)?;
    state.versions.promote(&version)?;
    verify::release(&site, &version, &signer.verifier, registry_client, None)?;
    publish(&site, state, &signer, registry_client)
}

pub fn yank(ChannelChange { version, site, identity, registry_client }: ChannelChange) -> Result<()> {
    let (_lock, mut state, signer) = (site.lock()?, site.state()?, Signer::new(&identity, registry_client)?);
    site_consistency::check(&site, &state, (&version, Stage::Yanked), registry_client)?;
    state.versions.yank(&version)?;
    publish(&site, state, &signer, registry_client)
}

/// Each step is idempotent, and nothing refers to an artifact before that artifact is pushed and signed.
pub fn publish(site: &Site, mut state: SiteState, signer: &Signer, registry_client: RegistryClient) -> Result<()> {
    let (offered, scratch) = (manifests(site, &state, Channel::Preview)?, tempfile::tempdir()?);
    let bundles = offered.iter().map(|manifest| manifest.olm_bundle.clone());
    let catalog = yaml::write_all(&state.versions.catalog().into_iter().chain(bundles).collect::<Vec<_>>())?;
    let image = catalog_image::build(
        &catalog,
        &site_consistency::annotations(site, &state)?,
        &state.opm_image,
        registry_client,
        scratch.path(),
    )?;
    // Each catalog gets its own tag, so that a registry does not garbage-collect one that a cluster is pinned to.
    let reference = format!("{}/larder-catalog:{}@{}", state.registry, image.content_tag()?, image.digest()?);
    registry_client.push(&image, &reference)?;
    let named = offered.iter().filter_map(|manifest| manifest.images.get("bundle"));
    let components = attestations::images(named.chain(Some(&state.opm_image).filter(|it| it.contains('@'))));
    let mut attestations =
        SourceCommit::read()?.attest("larder-catalog", components, &json!({"versions": state.versions}));
    attestations.push(Attestation { kind: &CHANNELS, predicate: json!({"heads": state.versions.heads()}) });
    signer.sign_image(&reference, &attestations)?;

    let mut files = vec![];
    for channel in Channel::ALL {
        files.push((index_name(channel), index(site, &state, channel)?));
    }
    state.catalog = reference;
    files.insert(0, (site::STATE.into(), site::pretty(&state)));
    for (name, text) in files {
        signer.sign_file(&site.replace(&name, &text)?, &[])?;
    }
    registry_client.crane()?.args(["tag", &state.catalog, CURRENT]).read()?;
    for (channel, head) in state.versions.heads() {
        println!("{channel}: {head}");
    }
    println!("catalog: {}", state.catalog);
    Ok(())
}
