//! `cargo xtask verify`: every signature, attestation, checksum and tag of what has been published.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use larder_lab::{Run, Toolset, sha256};
use semver::Version;

use super::attestations::{CHANNELS, PROVENANCE, SBOM};
use super::catalog_image::CURRENT;
use super::cosign::Verifier;
use super::index::{index, index_name};
use super::registry::{ImageReference, RegistryClient, name_in_mirror};
use super::site::{self, Site};
use crate::channels::Channel;

#[derive(Args)]
pub struct Options {
    /// The version to verify; by default, every version
    version: Option<Version>,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    verifier: Verifier,
    /// The PGP keyring that the chart's provenance file is checked with
    #[arg(long)]
    keyring: PathBuf,
    /// Check the copies that `mirror` made in this registry, instead of the originals
    #[arg(long, value_name = "REGISTRY")]
    mirror: Option<String>,
    #[command(flatten)]
    registry_client: RegistryClient,
}

pub fn run(Options { version, site, verifier, keyring, mirror, registry_client }: Options) -> Result<()> {
    let state = channels(&site, &verifier, registry_client, mirror.as_deref())?;
    for version in version.map_or(state.versions.0.into_keys().collect(), |version| vec![version]) {
        release(&site, &version, &verifier, registry_client, mirror.as_deref())?;
        let chart = site.release_folder(&version).join(site::chart_file(&version));
        let mut helm = Toolset::Client.command("helm")?;
        checked(
            &format!("{}.prov", chart.display()),
            helm.arg("verify").arg(chart).arg("--keyring").arg(&keyring).read().map(drop),
        )?;
    }
    Ok(())
}

fn checked(what: &str, result: Result<()>) -> Result<()> {
    result.inspect(|()| println!("verified {what}")).with_context(|| format!("{what} does not verify"))
}

fn check_tag(reference: &str, registry_client: RegistryClient) -> Result<()> {
    let (parts, found) =
        (ImageReference::parse(reference), registry_client.digest(&ImageReference::parse(reference).by_tag())?);
    ensure!(found.as_deref() == Some(parts.digest), "its tag leads to {}", found.as_deref().unwrap_or("nothing"));
    Ok(())
}

/// Verifies channels.json, the Helm indexes and the catalog.
pub fn channels(
    site: &Site,
    verifier: &Verifier,
    registry_client: RegistryClient,
    mirror: Option<&str>,
) -> Result<site::SiteState> {
    let state = site.state()?;
    for name in [site::STATE.into()].into_iter().chain(Channel::ALL.map(index_name)) {
        checked(&name, verifier.check_file(&site.folder.join(&name), &[]))?;
    }
    for channel in Channel::ALL {
        // An index that was once signed could be an older one, or the other channel's.
        let name = index_name(channel);
        let is_current = std::fs::read_to_string(site.folder.join(&name))? == index(site, &state, channel)?;
        ensure!(is_current, "{name} does not list what {} says", site::STATE);
    }
    let catalog = name_in_mirror(&state.catalog, mirror);
    let ImageReference { repository, digest, .. } = ImageReference::parse(&catalog);
    let attested = [SBOM.predicate_type, PROVENANCE.predicate_type, CHANNELS.predicate_type];
    let current = format!("{repository}:{CURRENT}@{digest}");
    checked(
        &current,
        verifier.check_image(&catalog, &attested, registry_client).and_then(|()| check_tag(&current, registry_client)),
    )?;
    Ok(state)
}

/// Verifies one version. Its signed release.json lists every artifact, so none can be swapped for another version's.
pub fn release(
    site: &Site,
    version: &Version,
    verifier: &Verifier,
    registry_client: RegistryClient,
    mirror: Option<&str>,
) -> Result<()> {
    let (manifest, folder) = (site.manifest(version)?, site.release_folder(version));
    let name = |file: &str| format!("releases/{version}/{file}");
    checked(&name(site::MANIFEST), verifier.check_file(&folder.join(site::MANIFEST), &[]))?;
    ensure!(manifest.version == *version, "{} is that of {}", name(site::MANIFEST), manifest.version);
    for (file, checksum) in &manifest.files {
        let check = || {
            ensure!(sha256(&folder.join(file))? == *checksum, "it has changed");
            // These two hold no software, so they are signed but have no attestations.
            let is_text = file.ends_with(".prov") || file == super::notes::FILE;
            verifier.check_file(&folder.join(file), if is_text { &[] } else { &[&SBOM, &PROVENANCE] })
        };
        checked(&name(file), check())?;
    }
    for image in manifest.images.values().map(|image| name_in_mirror(image, mirror)) {
        let check = || {
            check_tag(&image, registry_client)?;
            verifier.check_image(&image, &[SBOM.predicate_type, PROVENANCE.predicate_type], registry_client)
        };
        checked(&image, check())?;
    }
    // Larder does not sign the engines' images, and their tags move. Their digests are signed as part of release.json.
    for image in
        manifest.engines.values().map(|image| ImageReference::parse(&name_in_mirror(image, mirror)).by_digest())
    {
        checked(&image, registry_client.digest(&image).and_then(|found| found.map(drop).context("it is missing")))?;
    }
    Ok(())
}
