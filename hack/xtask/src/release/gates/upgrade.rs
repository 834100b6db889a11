//! Installs a released chart and image in a lab, and upgrades to this checkout under live caches.

use anyhow::Result;
use larder_lab::Run;
use semver::Version;

use super::lab::{install_release, with_lab};
use crate::operator_image::OperatorImage;
use crate::programs::Programs;
use crate::release::registry::RegistryClient;
use crate::release::site::Site;
use crate::{cargo, install};

pub fn check(site: &Site, previous: &Version, registry_client: RegistryClient, candidate: &Programs) -> Result<()> {
    let watcher = cargo::build("watch-upgrade", &["build", "--workspace", "--bin", "watch-upgrade"])?;
    let candidate = OperatorImage::of(candidate)?;
    with_lab("upgrade", |lab, cluster| {
        install_release(cluster, site, previous, registry_client)?;
        let new = install::helm_upgrade(cluster, &cargo::root().join(install::CHART), &candidate.push(cluster)?)?;
        lab.command(watcher)?.arg(new.get_program()).args(new.get_args()).run()
    })
}
