//! The state of one cluster: its OLM objects, operator pods and caches.

use anyhow::Result;
use larder_api::{GROUP, status::Condition};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{cluster::FleetCluster, manifests::NAME};
use crate::{
    connection::OPERATOR_SELECTOR,
    json::{items, text, true_condition},
};

/// The annotation on the CatalogSource that holds the [`RolloutRecord`].
pub const RECORD_ANNOTATION: &str = "cache.larder.dev/rollout";

/// The progress of a rollout, and the caches' health before it began. A resumed rollout compares against this baseline,
/// not against the current state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutRecord {
    pub catalog: String,
    pub version: String,
    /// The creation time of the newest cache. Caches created later are not part of the baseline.
    pub newest_cache: String,
    pub not_ready: Vec<String>,
    pub soaked: bool,
}

#[derive(Debug, Default)]
pub struct ClusterSnapshot {
    pub has_olm: bool,
    pub has_group: bool,
    /// `null` if there is none.
    pub subscription: Value,
    pub source: Value,
    pub catalog_pods: Vec<Value>,
    pub csvs: Vec<Value>,
    /// The operator's pods, except those that are terminating.
    pub pods: Vec<Value>,
    pub caches: Vec<CacheHealth>,
}

#[derive(Clone, Debug, Default)]
pub struct CacheHealth {
    /// `KIND NAMESPACE/NAME`.
    pub id: String,
    pub created: String,
    pub ready: bool,
    /// It is not ready only because it is being changed or deleted.
    pub changing: bool,
    pub message: String,
}

impl ClusterSnapshot {
    pub async fn take(cluster: &FleetCluster) -> Result<Self> {
        let list =
            async |version: &str, plural, labels| cluster.list(&cluster.collection(version, plural), labels).await;
        let mut pods = list("v1", "pods", OPERATOR_SELECTOR).await?.unwrap_or_default();
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let mut snapshot = Self { pods, ..Self::default() };
        for (kind, plural) in [("RedisCluster", "redisclusters"), ("Memcached", "memcacheds")] {
            let caches = cluster.list(&format!("/apis/{GROUP}/v1/{plural}"), "").await?;
            snapshot.caches.extend(caches.iter().flatten().map(|cache| CacheHealth::new(kind, cache)));
        }
        let olm = async |plural| list("operators.coreos.com/v1alpha1", plural, "").await;
        let Some(subscriptions) = olm("subscriptions").await? else { return Ok(snapshot) };
        snapshot.has_olm = true;
        snapshot.subscription = subscriptions.into_iter().find(|it| it["spec"]["name"] == NAME).unwrap_or_default();
        let mut sources = olm("catalogsources").await?.into_iter().flatten();
        snapshot.source = sources.find(|it| it["metadata"]["name"] == NAME).unwrap_or_default();
        snapshot.catalog_pods = list("v1", "pods", "olm.catalogSource=larder").await?.unwrap_or_default();
        snapshot.csvs = olm("clusterserviceversions").await?.unwrap_or_default();
        snapshot.csvs.retain(|csv| text(&csv["metadata"]["name"]).starts_with("larder.v"));
        snapshot.has_group =
            list("operators.coreos.com/v1", "operatorgroups", "").await?.is_some_and(|it| !it.is_empty());
        Ok(snapshot)
    }

    /// The stored record. `None` if someone has changed the catalog's image since it was written.
    pub fn record(&self) -> Option<RolloutRecord> {
        let record: RolloutRecord =
            serde_json::from_str(text(&self.source["metadata"]["annotations"][RECORD_ANNOTATION])).ok()?;
        (self.source["spec"]["image"] == record.catalog).then_some(record)
    }

    /// The record for a rollout to this catalog. A rollout that has not passed keeps its baseline even if the catalog
    /// changes. Otherwise the caches that it broke would count as already broken.
    pub fn record_for(&self, catalog: &str, version: &str) -> RolloutRecord {
        let (catalog, version) = (catalog.to_owned(), version.to_owned());
        match self.record() {
            Some(old) if !old.soaked || old.version == version => RolloutRecord { catalog, version, ..old },
            _ => RolloutRecord {
                catalog,
                version,
                newest_cache: self.caches.iter().map(|cache| cache.created.clone()).max().unwrap_or_default(),
                not_ready: self.caches.iter().filter(|cache| !cache.ready).map(|cache| cache.id.clone()).collect(),
                soaked: false,
            },
        }
    }
}

impl CacheHealth {
    fn new(kind: &str, cache: &Value) -> Self {
        let (meta, holds) = (&cache["metadata"], |name| true_condition(cache, name).is_some());
        let ready = items(&cache["status"]["conditions"]).iter().find(|it| it["type"] == Condition::READY);
        Self {
            id: format!("{kind} {}/{}", text(&meta["namespace"]), text(&meta["name"])),
            created: text(&meta["creationTimestamp"]).into(),
            ready: holds(Condition::READY),
            changing: meta["deletionTimestamp"].is_string()
                || (holds(Condition::PROGRESSING) && !holds(Condition::DEGRADED)),
            message: ready.map_or("it has no status", |ready| text(&ready["message"])).into(),
        }
    }
}
