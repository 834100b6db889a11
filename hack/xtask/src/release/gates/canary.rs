//! Runs this checkout's operator as a canary beside a released one, in three namespaces of a lab.

use anyhow::Result;
use larder_lab::{Run, Toolset};
use semver::Version;

use super::lab::{chart_of, install_release, with_lab};
use crate::operator_image::{OperatorImage, Reference};
use crate::programs::Programs;
use crate::release::registry::RegistryClient;
use crate::release::site::Site;
use crate::{cargo, install, yaml};

/// As long as `kubectl larder canary` soaks by default.
pub const SOAK: &str = "15m";

/// With no release that knows of canaries, the candidate's own build is the current operator too.
pub fn check(
    site: &Site,
    previous: Option<&Version>,
    registry_client: RegistryClient,
    candidate: &Programs,
    soak: &str,
) -> Result<()> {
    let watcher = cargo::build("watch-canary", &["build", "--workspace", "--bin", "watch-canary"])?;
    let chart = cargo::root().join(install::CHART);
    with_lab("canary", |lab, cluster| {
        let image = OperatorImage::of(candidate)?.push(cluster)?;
        match previous {
            Some(previous) if knows_canaries(site, previous)? => {
                install_release(cluster, site, previous, registry_client)?
            }
            _ => {
                eprintln!("No release can judge a canary, so this build does");
                let current = Reference { repository: image.repository.clone(), tag: "current".into() };
                cluster.crane()?.args(["tag", &image.to_string(), &current.tag]).read()?;
                install::helm_upgrade(cluster, &chart, &current)?.read()?;
            }
        }
        candidate.add_plugin_to_path(lab)?;
        lab.command(watcher)?.arg(soak).arg(&chart).arg(format!("--set=image.tag={}", image.tag)).run()
    })
}

fn knows_canaries(site: &Site, version: &Version) -> Result<bool> {
    let values = Toolset::Client.command("helm")?.args(["show", "values"]).arg(chart_of(site, version)?).read()?;
    Ok(yaml::read(&values)?["canary"].is_object())
}
