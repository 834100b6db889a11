//! `cargo xtask verify`: every signature, attestation, checksum and tag of what has been published.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use larder_lab::{Run, Toolset, sha256};
use semver::Version;

use super::attestations::{CHANNELS, PROVENANCE, SBOM};
use super::catalog_image::CURRENT;
use super::cosign::Trust;
use super::index::{index, index_name};
use super::registry::{Parts, Registries, relocated};
use super::site::{self, Site};
use crate::channels::Channel;

#[derive(Args)]
pub struct Options {
    /// By default, all
    version: Option<Version>,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    trust: Trust,
    /// The PGP keyring that the chart's provenance file is checked with
    #[arg(long)]
    keyring: PathBuf,
    /// Check the copies that `mirror` made in this registry, instead of the originals
    #[arg(long, value_name = "REGISTRY")]
    mirror: Option<String>,
    #[command(flatten)]
    registries: Registries,
}

pub fn run(Options { version, site, trust, keyring, mirror, registries }: Options) -> Result<()> {
    let state = channels(&site, &trust, registries, mirror.as_deref())?;
    for version in version.map_or(state.versions.0.into_keys().collect(), |version| vec![version]) {
        release(&site, &version, &trust, registries, mirror.as_deref())?;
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

fn check_tag(reference: &str, registries: Registries) -> Result<()> {
    let (parts, found) = (Parts::of(reference), registries.digest(&Parts::of(reference).by_tag())?);
    ensure!(found.as_deref() == Some(parts.digest), "its tag leads to {}", found.as_deref().unwrap_or("nothing"));
    Ok(())
}

/// The state, the indexes and the catalog.
pub fn channels(site: &Site, trust: &Trust, registries: Registries, mirror: Option<&str>) -> Result<site::State> {
    let state = site.state()?;
    for name in [site::STATE.into()].into_iter().chain(Channel::ALL.map(index_name)) {
        checked(&name, trust.check_file(&site.folder.join(&name), &[]))?;
    }
    for channel in Channel::ALL {
        // An index that was once signed could be an older one, or the other channel's.
        let name = index_name(channel);
        let is_current = std::fs::read_to_string(site.folder.join(&name))? == index(site, &state, channel)?;
        ensure!(is_current, "{name} does not list what {} says", site::STATE);
    }
    let catalog = relocated(&state.catalog, mirror);
    let Parts { repository, digest, .. } = Parts::of(&catalog);
    let attested = [SBOM.address, PROVENANCE.address, CHANNELS.address];
    let current = format!("{repository}:{CURRENT}@{digest}");
    checked(
        &current,
        trust.check_image(&catalog, &attested, registries).and_then(|()| check_tag(&current, registries)),
    )?;
    Ok(state)
}

/// One version. Its signed manifest names the rest, so that no artifact can be swapped for another version's.
pub fn release(
    site: &Site,
    version: &Version,
    trust: &Trust,
    registries: Registries,
    mirror: Option<&str>,
) -> Result<()> {
    let (manifest, folder) = (site.manifest(version)?, site.release_folder(version));
    let name = |file: &str| format!("releases/{version}/{file}");
    checked(&name(site::MANIFEST), trust.check_file(&folder.join(site::MANIFEST), &[]))?;
    ensure!(manifest.version == *version, "{} is that of {}", name(site::MANIFEST), manifest.version);
    for (file, checksum) in &manifest.files {
        let check = || {
            ensure!(sha256(&folder.join(file))? == *checksum, "it has changed");
            trust.check_file(&folder.join(file), if file.ends_with(".prov") { &[] } else { &[&SBOM, &PROVENANCE] })
        };
        checked(&name(file), check())?;
    }
    for image in manifest.images.values().map(|image| relocated(image, mirror)) {
        let check = || {
            check_tag(&image, registries)?;
            trust.check_image(&image, &[SBOM.address, PROVENANCE.address], registries)
        };
        checked(&image, check())?;
    }
    // They are their makers', and their tags move on. The digests in the manifest are what is signed.
    for image in manifest.engines.values().map(|image| Parts::of(&relocated(image, mirror)).by_digest()) {
        checked(&image, registries.digest(&image).and_then(|found| found.map(drop).context("it is missing")))?;
    }
    Ok(())
}
