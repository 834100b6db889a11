//! What one cluster looks like now.

use anyhow::Result;
use larder_api::{GROUP, status::Condition};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    manifests::NAME,
    member::{Member, text},
};
use crate::target::{OPERATOR, items};

/// On the CatalogSource: the [`Record`] of the rollout that pinned it.
pub const RECORD: &str = "cache.larder.dev/rollout";

/// What a second run goes on from. It must judge by how the cluster was before the first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub catalog: String,
    pub version: String,
    /// The creation time of the newest cache. Later ones were not there to be Ready.
    pub newest_cache: String,
    pub not_ready: Vec<String>,
    pub soaked: bool,
}

#[derive(Debug, Default)]
pub struct Snapshot {
    pub has_olm: bool,
    pub has_group: bool,
    /// `null` if there is none.
    pub subscription: Value,
    pub source: Value,
    pub catalog_pods: Vec<Value>,
    pub csvs: Vec<Value>,
    /// The operator's, less those that are stopping.
    pub pods: Vec<Value>,
    pub caches: Vec<Cache>,
}

#[derive(Clone, Debug, Default)]
pub struct Cache {
    /// `KIND NAMESPACE/NAME`.
    pub id: String,
    pub created: String,
    pub ready: bool,
    /// It is not ready only because it is being changed or deleted.
    pub changing: bool,
    pub message: String,
}

pub fn true_condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|it| it["type"] == name && it["status"] == "True")
}

impl Snapshot {
    pub async fn take(member: &Member) -> Result<Self> {
        let list = async |version: &str, plural, labels| member.list(&member.collection(version, plural), labels).await;
        let mut pods = list("v1", "pods", OPERATOR).await?.unwrap_or_default();
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let mut snapshot = Self { pods, ..Self::default() };
        for (kind, plural) in [("RedisCluster", "redisclusters"), ("Memcached", "memcacheds")] {
            let caches = member.list(&format!("/apis/{GROUP}/v1/{plural}"), "").await?;
            snapshot.caches.extend(caches.iter().flatten().map(|cache| Cache::new(kind, cache)));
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

    /// Unless the catalog has been changed by hand since.
    pub fn record(&self) -> Option<Record> {
        let record: Record = serde_json::from_str(text(&self.source["metadata"]["annotations"][RECORD])).ok()?;
        (self.source["spec"]["image"] == record.catalog).then_some(record)
    }

    /// The record of a rollout to this catalog. One that has not passed keeps its baseline whatever the catalog, or
    /// the caches that it broke would count as broken before.
    pub fn record_for(&self, catalog: &str, version: &str) -> Record {
        let (catalog, version) = (catalog.to_owned(), version.to_owned());
        match self.record() {
            Some(old) if !old.soaked || old.version == version => Record { catalog, version, ..old },
            _ => Record {
                catalog,
                version,
                newest_cache: self.caches.iter().map(|cache| cache.created.clone()).max().unwrap_or_default(),
                not_ready: self.caches.iter().filter(|cache| !cache.ready).map(|cache| cache.id.clone()).collect(),
                soaked: false,
            },
        }
    }
}

impl Cache {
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
