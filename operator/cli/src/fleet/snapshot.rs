//! The state of one cluster: its OLM objects, operator pods and caches.

use anyhow::Result;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Pod},
};
use kube::{
    ResourceExt,
    api::{DynamicObject, ObjectMeta},
};
use larder_api::{GROUP, canary, olm_v1, status::Condition};
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{
    cluster::FleetCluster,
    config::Installer,
    manifests::NAME,
    olm::{CatalogSource, ClusterServiceVersion, Subscription, SubscriptionStatus},
    olm_v1::{ClusterCatalog, ClusterExtension},
};
use crate::{
    cache::CacheObject,
    connection::{OPERATOR_SELECTOR, collection},
};

/// The ConfigMap that has the record in a cluster with no CatalogSource, or with one that belongs to a hub.
pub const RECORD_MAP: &str = "larder-rollout";
/// The annotation that holds the [`RolloutRecord`], on the CatalogSource or on that ConfigMap.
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
    /// The user's own fields of a Subscription that is being replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscription: Option<serde_json::Map<String, serde_json::Value>>,
}

#[derive(Debug, Default)]
pub struct ClusterSnapshot {
    pub installer: Installer,
    /// It is read only with Helm or OLM v1.
    pub deployment: Option<Deployment>,
    pub record_map: Option<ConfigMap>,
    /// The cluster has the version of OLM that `installer` names.
    pub has_olm: bool,
    pub extension: Option<ClusterExtension>,
    pub cluster_catalog: Option<ClusterCatalog>,
    pub has_group: bool,
    pub subscription: Option<Subscription>,
    pub source: Option<CatalogSource>,
    pub catalog_pods: Vec<Pod>,
    pub csvs: Vec<ClusterServiceVersion>,
    /// The operator's pods, except those that are terminating.
    pub pods: Vec<Pod>,
    pub caches: Vec<CacheHealth>,
}

#[derive(Clone, Debug, Default)]
pub struct CacheHealth {
    /// `KIND NAMESPACE/NAME`.
    pub id: String,
    pub created: String,
    pub ready: bool,
    /// When `ready` last changed.
    pub since: String,
    /// It is not ready only because it is being changed or deleted.
    pub changing: bool,
    pub message: String,
}

impl ClusterSnapshot {
    pub async fn take(cluster: &FleetCluster) -> Result<Self> {
        let pods = cluster.collection("v1", "pods");
        let mut snapshot =
            Self { pods: cluster.list(&pods, OPERATOR_SELECTOR).await?.unwrap_or_default(), ..Self::default() };
        snapshot
            .pods
            .retain(|pod| pod.metadata.deletion_timestamp.is_none() && !pod.labels().contains_key(canary::LABEL));
        for (kind, plural) in [("RedisCluster", "redisclusters"), ("Memcached", "memcacheds")] {
            let caches = cluster.list(&format!("/apis/{GROUP}/v1/{plural}"), "").await?;
            snapshot.caches.extend(caches.into_iter().flatten().map(|cache| CacheHealth::new(kind, cache)));
        }
        snapshot.installer = cluster.installer;
        snapshot.record_map = cluster.connection.find(&cluster.collection("v1", "configmaps"), RECORD_MAP).await?;
        if cluster.installer != Installer::Olm {
            snapshot.deployment = cluster.connection.find(&cluster.collection("apps/v1", "deployments"), NAME).await?;
        }
        match cluster.installer {
            Installer::Olm => snapshot.read_olm(cluster).await?,
            Installer::OlmV1 => snapshot.read_olm_v1(cluster).await?,
            Installer::Helm => {}
        }
        Ok(snapshot)
    }

    async fn read_olm(&mut self, cluster: &FleetCluster) -> Result<()> {
        let olm = |plural| cluster.collection("operators.coreos.com/v1alpha1", plural);
        let Some(subscriptions) = cluster.list::<Subscription>(&olm("subscriptions"), "").await? else { return Ok(()) };
        self.has_olm = true;
        self.subscription = subscriptions.into_iter().find(|it| it.spec.name == NAME);
        let sources = cluster.list::<CatalogSource>(&olm("catalogsources"), "").await?;
        self.source = sources.into_iter().flatten().find(|it| it.metadata.name.as_deref() == Some(NAME));
        let pods = cluster.collection("v1", "pods");
        self.catalog_pods = cluster.list(&pods, "olm.catalogSource=larder").await?.unwrap_or_default();
        self.csvs = cluster.list(&olm("clusterserviceversions"), "").await?.unwrap_or_default();
        let groups = cluster.collection("operators.coreos.com/v1", "operatorgroups");
        self.has_group = cluster.list::<DynamicObject>(&groups, "").await?.is_some_and(|it| !it.is_empty());
        Ok(())
    }

    async fn read_olm_v1(&mut self, cluster: &FleetCluster) -> Result<()> {
        let olm = |plural| collection(olm_v1::API_VERSION, None, plural);
        let Some(extensions) = cluster.list::<ClusterExtension>(&olm("clusterextensions"), "").await? else {
            return Ok(());
        };
        self.has_olm = true;
        self.extension = extensions.into_iter().find(|it| it.spec.source.catalog.package_name == NAME);
        self.cluster_catalog = cluster.connection.find(&olm("clustercatalogs"), NAME).await?;
        Ok(())
    }

    /// The version that OLM v1 has installed, whether or not it runs.
    pub fn extension_version(&self) -> Option<Version> {
        self.extension.as_ref()?.status.as_ref()?.install.bundle.version.parse().ok()
    }

    pub fn catalog_image(&self) -> Option<&str> {
        let served = || Some(&*self.cluster_catalog.as_ref()?.status.as_ref()?.resolved_source.image.reference);
        self.source.as_ref().map(|source| &*source.spec.image).or_else(served)
    }

    /// Empty if there is no Subscription.
    pub fn subscription_status(&self) -> SubscriptionStatus {
        self.subscription.as_ref().and_then(|it| it.status.clone()).unwrap_or_default()
    }

    /// The stored record. One on the CatalogSource no longer counts if someone has changed the image since.
    pub fn record(&self) -> Option<RolloutRecord> {
        let read = |metadata: &ObjectMeta| {
            serde_json::from_str::<RolloutRecord>(metadata.annotations.as_ref()?.get(RECORD_ANNOTATION)?).ok()
        };
        let pinned =
            self.source.as_ref().and_then(|it| read(&it.metadata).filter(|record| record.catalog == it.spec.image));
        pinned.or_else(|| read(&self.record_map.as_ref()?.metadata))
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
                subscription: None,
            },
        }
    }
}

impl CacheHealth {
    fn new(kind: &str, CacheObject { metadata, status, .. }: CacheObject) -> Self {
        Self {
            id: format!("{kind} {}/{}", metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default()),
            created: metadata.creation_timestamp.map(|time| time.0.to_string()).unwrap_or_default(),
            ready: status.common.is_true(Condition::READY),
            since: status
                .common
                .condition(Condition::READY)
                .map(|it| it.last_transition_time.clone())
                .unwrap_or_default(),
            changing: metadata.deletion_timestamp.is_some() || status.common.is_changing(),
            message: status
                .common
                .condition(Condition::READY)
                .map_or("it has no status", |ready| &ready.message)
                .into(),
        }
    }
}
