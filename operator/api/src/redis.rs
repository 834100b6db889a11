//! The RedisCluster resource.

use std::{borrow::Cow, collections::BTreeMap};

use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crate::backup::Retention;
use crate::{
    auth::{Auth, User, UserStatus},
    backup::{Backup, Restore, ScheduleStatus},
    follow::{Follow, Origin},
    names::name_rule,
    network::NetworkPolicy,
    pod::{IMAGE_PATTERN, PodTemplate, Resources, UpdatePolicy, VERSION_PATTERN},
    quantity::Quantity,
    requests::Requests,
    shards::{Resharding, ShardStatus},
    status::Status,
    tls::Tls,
};

/// What the cache should be. Every field is optional: `spec: {}` gives three Valkey pods with automatic failover.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "cache.larder.dev",
    version = "v1",
    kind = "RedisCluster",
    namespaced,
    category = "larder",
    doc = "A Valkey or Redis primary with its replicas, or several as shards.",
    status = "RedisClusterStatus",
    validation = name_rule(),
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Engine", type_ = "string", json_path = ".spec.engine"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.runtime.version"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Primary", type_ = "string", json_path = ".status.primary"),
    printcolumn(name = "Shards", type_ = "integer", priority = 1, json_path = ".spec.shards"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#
    )
)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.image) || !has(self.version) \
    || !self.version.matches(self.engine == 'valkey' ? '^0*[0-8]([.-]|$)' : '^0*[0-6]([.-]|$)')")
    .message("is too old for this engine; use Valkey 9 or later, or Redis 7 or later with engine: redis")
    .field_path(".version"))]
#[x_kube(
    validation = Rule::new("!has(self.restore) || has(oldSelf.restore)")
        .message("would replace this cluster's data; restore into a new RedisCluster").field_path(".restore"),
    validation = Rule::new("!has(self.follow) || has(oldSelf.follow)")
        .message("would replace this cluster's data; follow with a new RedisCluster").field_path(".follow"),
    validation = Rule::new("!has(self.follow) || !has(self.restore)")
        .message("would replace what is restored; remove one of the two").field_path(".follow")
)]
#[x_kube(
    validation = Rule::new("has(self.shards) == has(oldSelf.shards)")
        .message("cannot be added or removed; restore a backup into a new RedisCluster").field_path(".shards"),
    validation = Rule::new("!has(self.shards) || self.shards * self.replicas <= 500")
        .message("times replicas may be 500 pods at most").field_path(".shards"),
    validation = Rule::new("!has(self.shards) || !has(self.follow)")
        .message("is not possible with shards; restore an RDB file of the source").field_path(".follow"),
    validation = Rule::new("!has(self.shards) || !has(self.sentinel)")
        .message("is not possible with shards; use a client that knows cluster mode").field_path(".sentinel"),
    validation = Rule::new("!has(self.shards) || has(self.tls) == has(oldSelf.tls)")
        .message("cannot be added or removed with shards; restore a backup into a new RedisCluster").field_path(".tls")
)]
pub struct RedisClusterSpec {
    /// The server to run. It cannot be changed.
    #[serde(default)]
    #[x_kube(validation = Rule::new("self == oldSelf").message("engine cannot be changed; create another RedisCluster"))]
    pub engine: Engine,
    /// The engine's version, which is the tag of its stock image: Valkey 9, or Redis 7 or 8. Quote it in YAML.
    /// If absent, the operator chooses one, once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(VERSION_PATTERN))]
    pub version: Option<String>,
    /// An image to use instead of the stock one. It wins over `version`, and needs the engine's server on its PATH.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(IMAGE_PATTERN))]
    pub image: Option<String>,
    /// The number of pods, the primary included. With shards, the number in each.
    #[serde(default = "three")]
    #[schemars(range(min = 1, max = 32))]
    pub replicas: i32,
    /// Spreads the keys over so many primaries, in the engine's cluster mode. A change moves slots while the cluster
    /// serves. If absent, there is one primary. It cannot be added or removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = crate::shards::MAX))]
    pub shards: Option<i32>,
    /// The resources of the `cache` container. `maxmemory` follows its memory limit. If absent, 512Mi of memory is
    /// both requested and the limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// Gives each pod a volume with an append-only file, synced each second. If absent, data is in memory only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
    /// Settings of the engine, as strings, integers or booleans. One that the engine reads only at its start restarts
    /// the pods, one at a time. The others restart nothing.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    pub config: BTreeMap<String, Setting>,
    /// Where the application's password comes from. Authentication is always on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,
    /// Users beside `default`, each with its own password and rights. A change restarts nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub users: Vec<User>,
    /// If present, clients and replicas use TLS, on port 6380. A change restarts nothing. With shards, it cannot be
    /// added or removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// If present, a NetworkPolicy admits only these clients.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicy>,
    /// Where backups go, and when they are made. A change restarts nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<Backup>,
    /// The data that a new cluster starts with. It is read once, and cannot be added later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
    /// Makes a new cluster a read-only copy of a server elsewhere. Removing it is the cut-over, which is final.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow: Option<Follow>,
    /// Settings of the Services for writes and for reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<Service>,
    /// The time limits of failover. A change restarts nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failover: Option<Failover>,
    /// If present, the pods answer Sentinel's discovery protocol, behind the Service `NAME-redis-sentinel`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentinel: Option<Sentinel>,
    /// Laid over the pods' template as `kubectl patch` would: containers, volumes and variables merge by name, and
    /// `null` removes a field. The engine's container is `cache`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
    /// When pods take a newer operator's agent and engine image: with the next change that restarts them anyway, or
    /// at once.
    #[serde(default)]
    pub update_policy: UpdatePolicy,
}

pub(crate) fn three() -> i32 {
    3
}

impl RedisClusterStatus {
    pub fn is_primary(&self, pod: &str) -> bool {
        self.shards.iter().map(|shard| &shard.primary).chain([&self.primary]).any(|it| it.as_deref() == Some(pod))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    #[default]
    Valkey,
    Redis,
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Valkey => "valkey",
            Self::Redis => "redis",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("quantity(string(self.size)).compareTo(quantity(string(oldSelf.size))) >= 0")
        .message("a volume cannot shrink; keep its size, or raise it").field_path(".size"),
    validation = Rule::new("quantity(string(self.size)).compareTo(quantity('1Mi')) >= 0")
        .message("must be at least 1Mi; give a unit, as in 5Gi").field_path(".size"),
    validation = Rule::new("has(self.storageClassName) == has(oldSelf.storageClassName) \
        && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)")
        .message("a volume cannot change its class; keep it as it was").field_path(".storageClassName")
)]
pub struct Storage {
    /// The size of each volume. It can grow where the storage class allows, and cannot shrink.
    pub size: Quantity,
    /// The volumes' class. If absent, the cluster's default. It cannot be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
    /// What happens to the volumes when this resource is deleted.
    #[serde(default)]
    pub when_deleted: Retention,
}

/// A schema cannot say "string, integer or boolean", so [`validate`](crate::validate) does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting(pub Value);

impl Setting {
    /// The value as the engine spells it.
    pub fn text(&self) -> Option<String> {
        match &self.0 {
            Value::String(text) => Some(text.clone()),
            Value::Bool(on) => Some(if *on { "yes" } else { "no" }.into()),
            Value::Number(number) if !number.is_f64() => Some(number.to_string()),
            _ => None,
        }
    }
}

impl JsonSchema for Setting {
    fn schema_name() -> Cow<'static, str> {
        "Setting".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Service {
    /// How the Services are exposed.
    #[serde(default, rename = "type")]
    pub exposure: Exposure,
    /// Annotations for the Services, such as those that configure a load balancer.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Further labels for the Services.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Exposure {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Failover {
    /// A primary that can reach neither its replicas nor the API server stops taking writes within this time. Its
    /// successor starts after a quarter more. With shards there is no fence, and the node timeout is 2.5 times this.
    #[schemars(range(min = 1, max = 60))]
    pub fence_seconds: i32,
    /// An engine that answers nothing for this long is killed and replaced. Set it above your slowest command.
    #[schemars(range(min = 5, max = 86400))]
    pub hang_seconds: i32,
}

impl Default for Failover {
    fn default() -> Self {
        Self { fence_seconds: 2, hang_seconds: 60 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Sentinel {
    /// The name that clients ask for.
    #[schemars(length(max = 128), pattern(r"^[!-~]+$"))]
    pub master_name: String,
    /// Answer clients that give no password. Otherwise they must give that of any user. The data always needs one.
    pub allow_anonymous: bool,
}

impl Default for Sentinel {
    fn default() -> Self {
        Self { master_name: "mymaster".into(), allow_anonymous: false }
    }
}

/// What the cache is now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedisClusterStatus {
    #[serde(flatten)]
    pub common: Status,
    /// The pod that takes writes. Absent while there is none, and with shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub primary: Option<String>,
    /// Each shard, if there are shards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["index"]))]
    pub shards: Vec<ShardStatus>,
    /// Present while slots have yet to move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resharding: Option<Resharding>,
    /// Rises with every change of primary, and with every move of slots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<i64>,
    /// The version of the engine on the last primary. A downgrade must be able to read its data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine_version: Option<String>,
    /// The applications' users that have a password.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub users: Vec<UserStatus>,
    /// Where the schedule of backups stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<ScheduleStatus>,
    /// What came of `restore` or `follow`. Absent until the data is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// The last one-off requests, which are made by annotation.
    #[serde(default, skip_serializing_if = "Requests::is_empty")]
    pub requests: Requests,
}
