//! `fleet.yaml`, which lists the clusters and rings.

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
pub struct FleetConfig {
    pub catalog: CatalogConfig,
    #[serde(default = "default_namespace")]
    pub namespace: String,
    /// The URL that has the Helm repositories `preview/` and `stable/` under it.
    pub chart_repository: Option<String>,
    /// The path of the chart's public key, relative to `fleet.yaml`. Without it, a rollout skips the clusters that use Helm.
    pub chart_keyring: Option<PathBuf>,
    /// The ManagedClusterSet that a hub chooses the clusters from.
    #[serde(default = "default_cluster_set")]
    pub cluster_set: String,
    /// A hub needs none, since it has its own list.
    #[serde(default)]
    pub clusters: Vec<ClusterConfig>,
    pub rings: Vec<Ring>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CatalogConfig {
    pub image: String,
    /// The path of cosign's public key, relative to `fleet.yaml`.
    pub public_key: Option<PathBuf>,
    /// For keyless signatures: the GitHub repository whose release workflow made them.
    pub repository: Option<String>,
    #[serde(default)]
    pub insecure_registry: bool,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterConfig {
    pub context: String,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// If present, the cluster has no OLM, and these are its chart values.
    pub helm: Option<HelmConfig>,
    olm: Option<OlmVersion>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OlmVersion {
    V0,
    V1,
}

/// What installs the operator in a cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Installer {
    #[default]
    Olm,
    OlmV1,
    Helm,
}

impl ClusterConfig {
    pub fn installer(&self) -> Installer {
        match (&self.helm, self.olm) {
            (Some(_), _) => Installer::Helm,
            (None, Some(OlmVersion::V1)) => Installer::OlmV1,
            (None, Some(OlmVersion::V0) | None) => Installer::Olm,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HelmConfig {
    #[serde(default)]
    pub values: Map<String, Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Ring {
    pub name: String,
    #[serde(deserialize_with = "selector")]
    pub selector: Selector,
    /// An image that replaces `catalog.image` for this ring.
    pub catalog: Option<String>,
    #[serde(default = "default_channel")]
    pub channel: String,
    #[serde(deserialize_with = "duration")]
    pub soak: Duration,
    /// How long each wait before and after the soak may take.
    #[serde(default = "default_timeout", deserialize_with = "duration")]
    pub timeout: Duration,
    #[serde(default)]
    pub tolerated_errors: u64,
    /// Each cluster first tries the new operator as a canary, for as long as the soak.
    #[serde(default)]
    pub canary: bool,
}

fn default_namespace() -> String {
    "larder-system".into()
}

fn default_cluster_set() -> String {
    "global".into()
}

fn default_channel() -> String {
    "stable".into()
}

fn default_timeout() -> Duration {
    Duration::from_secs(600)
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    let text = String::deserialize(deserializer)?;
    let parsed = text.parse::<SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    parsed
        .filter(|it| *it <= YEAR)
        .ok_or_else(|| D::Error::custom(format!("{text:?} is not a duration such as 90s, 30m or 24h")))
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

impl FleetConfig {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {} as UTF-8", path.display()))?;
        let mut fleet = Self::parse(&text).with_context(|| path.display().to_string())?;
        fleet.catalog.public_key = fleet.catalog.public_key.map(|key| path.with_file_name("").join(key));
        fleet.chart_keyring = fleet.chart_keyring.map(|key| path.with_file_name("").join(key));
        Ok(fleet)
    }

    fn parse(text: &str) -> Result<Self> {
        let fleet: Self = serde_yaml::from_str(text.trim_start_matches('\u{feff}'))?;
        let catalog = &fleet.catalog;
        ensure!(
            catalog.public_key.is_some() != catalog.repository.is_some(),
            "catalog: set exactly one of publicKey and repository"
        );
        let (mut contexts, mut names) = (BTreeSet::new(), BTreeSet::new());
        for ClusterConfig { context, helm, olm, .. } in &fleet.clusters {
            ensure!(helm.is_none() || olm.is_none(), "clusters: {context} has both helm and olm; remove one");
            ensure!(contexts.insert(context), "clusters: {context} is listed twice");
            ensure!(
                helm.is_none() || fleet.chart_repository.is_some(),
                "clusters: {context} uses Helm, so the file needs a chartRepository"
            );
        }
        ensure!(!fleet.rings.is_empty(), "rings: at least one ring is required");
        for ring in &fleet.rings {
            let name = &ring.name;
            ensure!(names.insert(name), "rings: {name} is listed twice");
            ensure!(
                matches!(&*ring.channel, "preview" | "stable"),
                "rings: the channel of {name} must be preview or stable"
            );
            if let Some(cluster) = fleet.clusters_in(ring).iter().find(|cluster| ring.canary && cluster.helm.is_none())
            {
                anyhow::bail!("rings: {name} asks for a canary, which OLM in {} does not allow", cluster.context);
            }
            // Otherwise a typo in a label would silently skip the canary ring.
            ensure!(
                fleet.clusters.is_empty() || !fleet.clusters_in(ring).is_empty(),
                "rings: {name} selects no cluster, or only clusters of earlier rings"
            );
        }
        Ok(fleet)
    }

    pub fn with_clusters(self) -> Result<Self> {
        ensure!(!self.clusters.is_empty(), "the file lists no clusters, which only `render --ocm` can do without");
        Ok(self)
    }

    pub fn catalog_of<'a>(&'a self, ring: &'a Ring) -> &'a str {
        ring.catalog.as_ref().unwrap_or(&self.catalog.image)
    }

    /// A cluster belongs to the first ring that selects it.
    pub fn ring_of(&self, cluster: &ClusterConfig) -> Option<&Ring> {
        self.rings.iter().find(|ring| ring.selector.matches(&cluster.labels))
    }

    pub fn clusters_in(&self, ring: &Ring) -> Vec<&ClusterConfig> {
        self.clusters.iter().filter(|cluster| self.ring_of(cluster).is_some_and(|it| it.name == ring.name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = include_str!("../../../../examples/fleet/fleet.yaml");

    #[test]
    fn a_cluster_is_in_the_first_ring_that_selects_it() {
        let fleet = FleetConfig::parse(&format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"))).unwrap();
        let rings: Vec<_> = fleet.clusters.iter().map(|cluster| &*fleet.ring_of(cluster).unwrap().name).collect();
        assert_eq!(rings, ["canary", "production", "production"]);
        assert_eq!(fleet.rings[0].soak, Duration::from_secs(1800));
    }

    #[test]
    fn a_mistake_in_the_file_is_named() {
        for (from, to, words) in [
            ("matchLabels", "matchLabel", "unknown field `matchLabel`"),
            ("{tier: canary}}", "{tier: canery}}", "canary selects no cluster"),
            ("soak: 30m", "soak: 30", "\"30\" is not a duration"),
            ("soak: 30m", "soak: -30m", "is not a duration"),
            ("context: edge", "context: staging", "staging is listed twice"),
            ("publicKey", "# publicKey", "one of publicKey and repository"),
            ("chartRepository", "# chartRepository", "edge uses Helm, so the file needs a chartRepository"),
            ("soak: 30m", "soak: 30m\n    canary: true", "which OLM in staging does not allow"),
            ("    helm:", "    olm: v1\n    helm:", "edge has both helm and olm"),
            ("olm: v1", "olm: v2", "expected `v0` or `v1`"),
            ("channel: preview", "channel: beta", "must be preview or stable"),
        ] {
            let error = FleetConfig::parse(&EXAMPLE.replace(from, to)).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn fuzz_fleets() {
        larder_campaign::fuzz::text(&[EXAMPLE], |text| {
            let Ok(fleet) = FleetConfig::parse(text) else { return false };
            assert!(
                fleet.rings.iter().map(|ring| fleet.clusters_in(ring).len()).sum::<usize>() <= fleet.clusters.len()
            );
            // A rollout adds the soak time to the current time, which must not overflow.
            fleet.rings.iter().for_each(|ring| assert!(std::time::Instant::now().checked_add(ring.soak).is_some()));
            true
        });
    }
}
