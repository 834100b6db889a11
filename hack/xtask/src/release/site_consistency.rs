//! Checks the site against a copy of its version list, which is kept in an annotation of the current catalog image. So
//! a site that is new, stale or edited cannot drop a version, undo a yank, or put another bundle into a signed catalog.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use larder_lab::sha256;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::catalog_image::CURRENT;
use super::registry::RegistryClient;
use super::site::{MANIFEST, Site, SiteState};
use crate::channels::Stage;

const ANNOTATION: &str = "dev.larder.versions";

#[derive(PartialEq, Serialize, Deserialize)]
struct VersionRecord {
    stage: Stage,
    /// The SHA-256 of its release.json.
    manifest: String,
}

fn records(site: &Site, state: &SiteState) -> Result<BTreeMap<Version, VersionRecord>> {
    let record = |(version, stage): (&Version, &Stage)| {
        Ok((
            version.clone(),
            VersionRecord { stage: *stage, manifest: sha256(&site.release_folder(version).join(MANIFEST))? },
        ))
    };
    state.versions.0.iter().map(record).collect()
}

pub fn annotations(site: &Site, state: &SiteState) -> Result<Value> {
    Ok(json!({ANNOTATION: serde_json::to_string(&records(site, state)?)?}))
}

/// The site and the registry may differ only in `subject`, the version that the task is about, so that an interrupted
/// task can be rerun. `goal` is the stage that the task moves it to.
pub fn check(
    site: &Site,
    state: &SiteState,
    (subject, goal): (&Version, Stage),
    registry_client: RegistryClient,
) -> Result<()> {
    let Some(catalog) = registry_client.manifest(&format!("{}/larder-catalog:{CURRENT}", state.registry))? else {
        return Ok(());
    };
    let published: BTreeMap<Version, VersionRecord> =
        serde_json::from_str(catalog["annotations"][ANNOTATION].as_str().unwrap_or("{}"))?;
    let own = records(site, state)?;
    for version in published.keys().chain(own.keys()).collect::<BTreeSet<_>>() {
        let agrees = match (own.get(version), published.get(version)) {
            (own, published) if version != subject => own == published,
            (Some(own), Some(published)) => {
                own.manifest == published.manifest && own.stage.max(goal) >= published.stage
            }
            (None, Some(published)) => goal >= published.stage,
            (_, None) => true,
        };
        ensure!(
            agrees,
            "{} and the registry's catalog disagree about {version}: use the site as it was last published, or \
             first run the task for {version} again if that was interrupted",
            site.folder.display()
        );
    }
    Ok(())
}
