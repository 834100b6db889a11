//! The file of clusters and rings.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
    jiff::SignedDuration,
};
use kube::core::{Selector, SelectorExt};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Fleet {
    pub catalog: Catalog,
    #[serde(default = "larder_system")]
    pub namespace: String,
    /// The address that has `preview/` and `stable/` below it.
    pub chart_repository: Option<String>,
    pub clusters: Vec<Cluster>,
    pub rings: Vec<Ring>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Catalog {
    pub image: String,
    /// Relative to the file.
    pub public_key: Option<PathBuf>,
    /// For keyless signatures: the GitHub repository whose release workflow made them.
    pub repository: Option<String>,
    #[serde(default)]
    pub insecure_registry: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    pub context: String,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// If present, the cluster has no OLM, and these are its chart values.
    pub helm: Option<Helm>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Helm {
    #[serde(default)]
    pub values: Map<String, Value>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Ring {
    pub name: String,
    #[serde(deserialize_with = "selector")]
    selector: Selector,
    #[serde(default = "stable")]
    pub channel: String,
    #[serde(deserialize_with = "duration")]
    pub soak: Duration,
    /// For the upgrade before the soak.
    #[serde(default = "ten_minutes", deserialize_with = "duration")]
    pub timeout: Duration,
    #[serde(default)]
    pub tolerated_errors: u64,
}

fn larder_system() -> String {
    "larder-system".into()
}

fn stable() -> String {
    "stable".into()
}

fn ten_minutes() -> Duration {
    Duration::from_secs(600)
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let text = String::deserialize(deserializer)?;
    let parsed = text.parse::<SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    parsed
        .filter(|it| *it <= YEAR)
        .ok_or_else(|| D::Error::custom(format!("{text:?} is no time such as 90s, 30m or 24h")))
}

/// Kubernetes's own type ignores a misspelt field, and would then select every cluster.
fn selector<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Selector, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Strict {
        match_labels: Option<BTreeMap<String, String>>,
        match_expressions: Option<Vec<LabelSelectorRequirement>>,
    }
    let Strict { match_labels, match_expressions } = Strict::deserialize(deserializer)?;
    LabelSelector { match_labels, match_expressions }.try_into().map_err(D::Error::custom)
}

impl Fleet {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8", path.display()))?;
        let mut fleet = Self::parse(&text).with_context(|| path.display().to_string())?;
        fleet.catalog.public_key = fleet.catalog.public_key.map(|key| path.with_file_name("").join(key));
        Ok(fleet)
    }

    fn parse(text: &str) -> Result<Self> {
        let fleet: Self = serde_yaml::from_str(text.trim_start_matches('\u{feff}'))?;
        let catalog = &fleet.catalog;
        ensure!(catalog.public_key.is_some() != catalog.repository.is_some(), "catalog: give publicKey or repository");
        let (mut contexts, mut names) = (BTreeSet::new(), BTreeSet::new());
        for Cluster { context, helm, .. } in &fleet.clusters {
            ensure!(contexts.insert(context), "clusters: {context} is listed twice");
            ensure!(helm.is_none() || fleet.chart_repository.is_some(), "clusters: {context} needs a chartRepository");
        }
        ensure!(!fleet.rings.is_empty(), "rings: there is none");
        for ring in &fleet.rings {
            let name = &ring.name;
            ensure!(names.insert(name), "rings: {name} is listed twice");
            ensure!(
                matches!(&*ring.channel, "preview" | "stable"),
                "rings: the channel of {name} must be preview or stable"
            );
            // Otherwise a slip in a label would skip the canaries.
            ensure!(
                !fleet.members(ring).is_empty(),
                "rings: {name} selects no cluster that an earlier ring has not taken"
            );
        }
        Ok(fleet)
    }

    /// The first that selects it.
    pub fn ring_of(&self, cluster: &Cluster) -> Option<&Ring> {
        self.rings.iter().find(|ring| ring.selector.matches(&cluster.labels))
    }

    pub fn members(&self, ring: &Ring) -> Vec<&Cluster> {
        self.clusters.iter().filter(|cluster| self.ring_of(cluster).is_some_and(|it| it.name == ring.name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = include_str!("../../../../examples/fleet/fleet.yaml");

    #[test]
    fn a_cluster_is_in_the_first_ring_that_selects_it() {
        let fleet = Fleet::parse(&format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"))).unwrap();
        let rings: Vec<_> = fleet.clusters.iter().map(|cluster| &*fleet.ring_of(cluster).unwrap().name).collect();
        assert_eq!(rings, ["canary", "production", "production"]);
        assert_eq!(fleet.rings[0].soak, Duration::from_secs(1800));
    }

    #[test]
    fn a_slip_is_refused_by_name() {
        for (from, to, words) in [
            ("matchLabels", "matchLabel", "unknown field `matchLabel`"),
            ("{tier: canary}}", "{tier: canery}}", "canary selects no cluster"),
            ("soak: 30m", "soak: 30", "\"30\" is no time"),
            ("soak: 30m", "soak: -30m", "is no time"),
            ("context: edge", "context: staging", "staging is listed twice"),
            ("publicKey", "# publicKey", "give publicKey or repository"),
            ("chartRepository", "# chartRepository", "edge needs a chartRepository"),
            ("channel: preview", "channel: beta", "must be preview or stable"),
        ] {
            let error = Fleet::parse(&EXAMPLE.replace(from, to)).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn fuzz_fleets() {
        larder_campaign::fuzz::text(&[EXAMPLE], |text| {
            let Ok(fleet) = Fleet::parse(text) else { return false };
            assert!(fleet.rings.iter().map(|ring| fleet.members(ring).len()).sum::<usize>() <= fleet.clusters.len());
            // A rollout adds it to the time of day.
            fleet.rings.iter().for_each(|ring| assert!(std::time::Instant::now().checked_add(ring.soak).is_some()));
            true
        });
    }
}
