//! The lab in which a gate tries this checkout against a published release.

use std::path::PathBuf;

use anyhow::Result;
use larder_lab::{Lab, REGISTRY, Run, Variant, lock, require_root};
use semver::Version;

use crate::cluster::Cluster;
use crate::generate::values::ENGINES;
use crate::install;
use crate::operator_image::Reference;
use crate::release::registry::{ImageReference, RegistryClient};
use crate::release::site::Site;

/// Starts a new lab of this name for `check`, and takes it down afterwards.
pub fn with_lab(name: &str, check: impl FnOnce(&Lab, &Cluster) -> Result<()>) -> Result<()> {
    require_root()?;
    let (lab, _lock) = (Lab::named(name)?, lock(&format!("{name}-gate"))?);
    crate::lab::take_down_on_signal(vec![lab.clone()])?;
    lab.down()?;
    lab.up(Variant::Usual)?;
    let cluster = Cluster::Lab(lab.clone());
    check(&lab, &cluster).inspect_err(|_| install::print_operator_logs(&cluster)).and(lab.down())
}

pub fn chart_of(site: &Site, version: &Version) -> Result<PathBuf> {
    Ok(std::path::absolute(site.release_folder(version).join(site.manifest(version)?.chart_file()))?)
}

/// Installs the published chart and image.
pub fn install_release(
    cluster: &Cluster,
    site: &Site,
    version: &Version,
    registry_client: RegistryClient,
) -> Result<()> {
    let (manifest, scratch) = (site.manifest(version)?, tempfile::tempdir()?);
    let image =
        registry_client.pull(&ImageReference::parse(manifest.image("operator")?).by_digest(), scratch.path())?;
    let reference = Reference { repository: format!("{REGISTRY}/larder"), tag: version.to_string() };
    image.push(&mut cluster.crane()?, &reference.to_string())?;
    // A lab has engine images of its own.
    let unpinned = ENGINES.map(|engine| format!("--set=engines.{}.digests=null", engine.name));
    install::helm_upgrade(cluster, &chart_of(site, version)?, &reference)?.args(unpinned).read().map(drop)
}
