//! A channel's index for Helm.

use anyhow::Result;
use serde_json::json;

use super::site::{Manifest, Site, SiteState};
use crate::channels::Channel;
use crate::yaml;

pub fn index_name(channel: Channel) -> String {
    format!("{}/index.yaml", channel.name())
}

pub fn manifests(site: &Site, state: &SiteState, channel: Channel) -> Result<Vec<Manifest>> {
    state.versions.entries(channel).iter().map(|entry| site.manifest(entry.version)).collect()
}

pub fn index(site: &Site, state: &SiteState, channel: Channel) -> Result<String> {
    let (url, manifests) = (&state.url, manifests(site, state, channel)?);
    let entry = |manifest: &Manifest| {
        let mut entry = manifest.chart.clone();
        entry["urls"] = json!([format!("{url}/releases/{}/{}", manifest.version, manifest.chart_file())]);
        (entry["digest"], entry["created"]) =
            (json!(manifest.files.get(&manifest.chart_file())), json!(manifest.created));
        entry
    };
    let entries: Vec<_> = manifests.iter().rev().map(entry).collect();
    yaml::write(&json!({"apiVersion": "v1", "entries": {"larder": entries}}))
}
