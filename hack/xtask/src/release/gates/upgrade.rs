//! Installs a released chart and image in a lab, and upgrades to this checkout under live caches.

use anyhow::Result;
use larder_lab::{IpFamily, Lab, REGISTRY, Run, lock, require_root};
use semver::Version;

use crate::cluster::Cluster;
use crate::generate::values::ENGINES;
use crate::operator_image::{OperatorImage, Reference};
use crate::release::registry::{ImageReference, RegistryClient};
use crate::release::site::Site;
use crate::{cargo, install};

pub fn check(site: &Site, previous: &Version, registry_client: RegistryClient, optimised: bool) -> Result<()> {
    require_root()?;
    let (manifest, scratch) = (site.manifest(previous)?, tempfile::tempdir()?);
    let released =
        registry_client.pull(&ImageReference::parse(manifest.image("operator")?).by_digest(), scratch.path())?;
    let watcher = cargo::build("watch-upgrade", &["build", "--workspace", "--bin", "watch-upgrade"])?;
    let (candidate, lab, _lock) = (OperatorImage::build(optimised)?, Lab::named("upgrade")?, lock("upgrade-gate")?);
    crate::lab::take_down_on_signal(vec![lab.clone()])?;
    lab.down()?;
    lab.up(IpFamily::Ipv4)?;
    let cluster = Cluster::Lab(lab.clone());
    let upgrade = || {
        let old = Reference { repository: format!("{REGISTRY}/larder"), tag: previous.to_string() };
        released.push(&mut cluster.crane()?, &old.to_string())?;
        let chart = std::path::absolute(site.release_folder(previous).join(manifest.chart_file()))?;
        // A lab has engine images of its own.
        let unpinned = ENGINES.map(|engine| format!("--set=engines.{}.digests=null", engine.name));
        install::helm_upgrade(&cluster, &chart, &old)?.args(unpinned).read()?;
        let new = install::helm_upgrade(&cluster, &cargo::root().join(install::CHART), &candidate.push(&cluster)?)?;
        lab.command(watcher)?.arg(new.get_program()).args(new.get_args()).run()
    };
    upgrade().inspect_err(|_| install::print_operator_logs(&cluster)).and(lab.down())
}
