//! Finds a RedisCluster or Memcached by the name that the user gave, and reads it.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams};
use larder_api::{
    names::{KIND_LABEL, NAME_LABEL},
    redis::RedisClusterStatus,
    standby::Standby,
};
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    connection::{ApiConnection, collection},
    pod::PodExt,
};

pub const REDIS: &str = "RedisCluster";
pub const MEMCACHED: &str = "Memcached";

/// `NAME` or `KIND/NAME`.
#[derive(Clone, Debug)]
pub struct CacheName {
    pub kind: Option<&'static str>,
    pub name: String,
}

impl FromStr for CacheName {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind.to_lowercase()), name));
        // Also accept the form that `kubectl get -o name` prints.
        let kind = match kind.as_deref().map(|kind| kind.trim_end_matches(".cache.larder.dev")) {
            None => None,
            Some("rediscluster" | "redisclusters") => Some(REDIS),
            Some("memcached" | "memcacheds") => Some(MEMCACHED),
            Some(_) => bail!("the kind must be rediscluster or memcached"),
        };
        let is_name = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
        ensure!(
            !name.is_empty() && name.chars().all(is_name),
            "a name must consist of lower-case letters, digits and dashes"
        );
        Ok(Self { kind, name: name.into() })
    }
}

pub fn resource_path(kind: &str, namespace: Option<&str>) -> String {
    collection(&format!("{}/v1", larder_api::GROUP), namespace, &format!("{}s", kind.to_lowercase()))
}

/// What the plugin reads of a cache of either kind.
#[derive(Clone, Deserialize)]
pub struct CacheObject {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: CacheSpec,
    /// For a Memcached, only the fields in `common` are set.
    #[serde(default, deserialize_with = "default_if_unreadable")]
    pub status: RedisClusterStatus,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct CacheSpec {
    pub engine: Option<String>,
    pub replicas: i64,
    pub shards: Option<i64>,
    pub follow: Option<IgnoredAny>,
    pub backup: Option<IgnoredAny>,
    pub standby: Option<Standby>,
}

/// A later operator may write a status that this plugin cannot read.
fn default_if_unreadable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<RedisClusterStatus, D::Error> {
    Ok(RedisClusterStatus::deserialize(Value::deserialize(deserializer)?).unwrap_or_default())
}

pub struct Cache<'a> {
    pub connection: &'a ApiConnection,
    pub kind: &'static str,
    /// The resource as it was last read.
    pub object: CacheObject,
}

impl<'a> Cache<'a> {
    /// A name without a kind means the RedisCluster if there is one, and otherwise the Memcached.
    pub async fn find(connection: &'a ApiConnection, CacheName { kind, name }: &CacheName) -> Result<Self> {
        let namespace = &connection.namespace;
        for kind in [REDIS, MEMCACHED].into_iter().filter(|it| kind.is_none_or(|kind| kind == *it)) {
            if let Some(object) = connection.find(&resource_path(kind, Some(namespace)), name).await? {
                return Ok(Self { connection, kind, object });
            }
        }
        bail!("{} {name:?} not found in the namespace {namespace}", kind.unwrap_or("RedisCluster or Memcached"))
    }

    pub async fn all(connection: &'a ApiConnection, namespace: Option<&str>) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for kind in [REDIS, MEMCACHED] {
            let objects = connection.list(&resource_path(kind, namespace), &ListParams::default()).await?;
            all.extend(objects.into_iter().map(|object| Self { connection, kind, object }));
        }
        Ok(all)
    }

    pub fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.object.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn selector(&self) -> ListParams {
        ListParams::default().labels(&format!("{KIND_LABEL}={},{NAME_LABEL}={}", self.kind, self.name()))
    }

    /// The name of the primary's pod. With shards, that of the first shard that has a primary.
    pub fn require_primary(&self) -> Result<String> {
        ensure!(self.kind == REDIS, "{self} has no primary, because Memcached does not replicate");
        let status = self.status();
        let primary = status.primary.or(status.shards.into_iter().find_map(|shard| shard.primary));
        primary.with_context(|| format!("{self} has no primary; run `kubectl larder status` to see why"))
    }

    pub fn is_sharded(&self) -> bool {
        self.object.spec.shards.is_some()
    }

    pub fn status(&self) -> RedisClusterStatus {
        self.object.status.clone()
    }

    pub fn is_paused(&self) -> bool {
        let annotation =
            self.object.metadata.annotations.as_ref().and_then(|all| all.get(larder_api::requests::PAUSED));
        annotation.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub async fn reread(&self) -> Result<Self> {
        let object = self.connection.get(&resource_path(self.kind, Some(self.namespace())), self.name()).await?;
        Ok(Self { object, ..*self })
    }

    pub async fn annotate(&self, name: &str, value: Option<&str>) -> Result<()> {
        // `ObjectMeta` cannot hold the null that removes an annotation.
        self.patch(&json!({"metadata": {"annotations": {name: value}}})).await
    }

    pub async fn patch(&self, patch: &Value) -> Result<()> {
        let path = resource_path(self.kind, Some(self.namespace()));
        self.connection.patch(&path, self.name(), &PatchParams::default(), Patch::Merge(patch)).await
    }

    /// The cache's pods, sorted by shard and ordinal.
    pub async fn pods(&self) -> Result<Vec<Pod>> {
        let mut pods: Vec<Pod> =
            self.connection.list(&collection("v1", Some(self.namespace()), "pods"), &self.selector()).await?;
        pods.sort_by_key(|pod| (pod.shard(), pod.name().len(), pod.name().to_owned()));
        Ok(pods)
    }
}

impl fmt::Display for Cache<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace(), self.name())
    }
}
