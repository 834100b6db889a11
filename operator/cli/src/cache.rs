//! A resource of either kind, as users name it.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, bail, ensure};
use kube::api::ListParams;
use larder_api::{
    names::{KIND_LABEL, NAME_LABEL, SHARD_LABEL},
    redis::RedisClusterStatus,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::target::{Connection, Refusal, collection, items, name_of};

pub const REDIS: &str = "RedisCluster";
pub const MEMCACHED: &str = "Memcached";

/// `NAME` or `KIND/NAME`.
#[derive(Clone, Debug)]
pub struct Name {
    pub kind: Option<&'static str>,
    pub name: String,
}

impl FromStr for Name {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind.to_lowercase()), name));
        // As `kubectl get -o name` prints it, too.
        let kind = match kind.as_deref().map(|kind| kind.trim_end_matches(".cache.larder.dev")) {
            None => None,
            Some("rediscluster" | "redisclusters") => Some(REDIS),
            Some("memcached" | "memcacheds") => Some(MEMCACHED),
            Some(_) => bail!("the kind is rediscluster or memcached"),
        };
        let is_name = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
        ensure!(!name.is_empty() && name.chars().all(is_name), "a name has lower-case letters, digits and dashes");
        Ok(Self { kind, name: name.into() })
    }
}

pub fn resources(kind: &str, namespace: Option<&str>) -> String {
    collection(&format!("{}/v1", larder_api::GROUP), namespace, &format!("{}s", kind.to_lowercase()))
}

pub struct Cache<'a> {
    pub connection: &'a Connection,
    pub kind: &'static str,
    /// As it was when it was found.
    pub object: Value,
}

impl<'a> Cache<'a> {
    /// A bare name is a RedisCluster's, if there is one.
    pub async fn find(connection: &'a Connection, Name { kind, name }: &Name) -> Result<Self> {
        let namespace = &connection.namespace;
        for kind in [REDIS, MEMCACHED].into_iter().filter(|it| kind.is_none_or(|kind| kind == *it)) {
            match connection.get(&resources(kind, Some(namespace)), name).await {
                Err(error) if error.downcast_ref::<Refusal>().is_some_and(|it| it.code == 404) => {}
                found => return Ok(Self { connection, kind, object: found? }),
            }
        }
        bail!("{} {name:?} not found in the namespace {namespace}", kind.unwrap_or("RedisCluster or Memcached"))
    }

    pub async fn all(connection: &'a Connection, namespace: Option<&str>) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for kind in [REDIS, MEMCACHED] {
            let objects = connection.list(&resources(kind, namespace), &ListParams::default()).await?;
            all.extend(objects.into_iter().map(|object| Self { connection, kind, object }));
        }
        Ok(all)
    }

    pub fn name(&self) -> &str {
        name_of(&self.object)
    }

    pub fn namespace(&self) -> &str {
        self.object["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    pub fn selector(&self) -> ListParams {
        ListParams::default().labels(&format!("{KIND_LABEL}={},{NAME_LABEL}={}", self.kind, self.name()))
    }

    /// With shards, the first one's.
    pub fn require_primary(&self) -> Result<String> {
        ensure!(self.kind == REDIS, "{self} has no primary: its pods are all alike");
        let status = self.status();
        let primary = status.primary.or(status.shards.into_iter().find_map(|shard| shard.primary));
        primary.with_context(|| format!("{self} has no primary; `kubectl larder status` says why"))
    }

    pub fn is_sharded(&self) -> bool {
        self.object["spec"]["shards"].is_number()
    }

    /// A Memcached's has the shared part alone.
    pub fn status(&self) -> RedisClusterStatus {
        RedisClusterStatus::deserialize(&self.object["status"]).unwrap_or_default()
    }

    pub fn is_paused(&self) -> bool {
        let annotation = self.object["metadata"]["annotations"][larder_api::requests::PAUSED].as_str();
        annotation.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub async fn reread(&self) -> Result<Self> {
        let object = self.connection.get(&resources(self.kind, Some(self.namespace())), self.name()).await?;
        Ok(Self { object, ..*self })
    }

    pub async fn annotate(&self, name: &str, value: Option<&str>) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {name: value}}});
        self.connection.merge(&resources(self.kind, Some(self.namespace())), self.name(), patch).await.map(drop)
    }

    /// In the order of their numbers.
    pub async fn pods(&self) -> Result<Vec<Value>> {
        let mut pods =
            self.connection.list(&collection("v1", Some(self.namespace()), "pods"), &self.selector()).await?;
        pods.sort_by_key(|pod| (shard_of(pod), name_of(pod).len(), name_of(pod).to_owned()));
        Ok(pods)
    }
}

impl fmt::Display for Cache<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace(), self.name())
    }
}

pub fn shard_of(pod: &Value) -> Option<i32> {
    pod["metadata"]["labels"][SHARD_LABEL].as_str()?.parse().ok()
}

pub fn is_ready(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && items(&pod["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}
