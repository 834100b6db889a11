//! The RedisCluster resource.

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema, core::Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::backup::DeletionPolicy;
use crate::{
    auth::{Auth, UserConfig, UserStatus},
    backup::{BackupConfig, RestoreConfig, ScheduleStatus},
    config::ConfigValue,
    external::External,
    follow::{DataOrigin, Follow},
    history::{DataLoss, PrimaryChange},
    metadata::CommonMetadata,
    names::name_rule,
    network::NetworkPolicy,
    pod::{ContainerResources, IMAGE_PATTERN, PodTemplate, UpdatePolicy, VERSION_PATTERN},
    quantity::Quantity,
    requests::Requests,
    shards::{Resharding, ShardStatus},
    standby::{Standby, StandbyStatus},
    status::CommonStatus,
    tls::TlsConfig,
};

/// The desired state. Every field is optional: `spec: {}` gives three Valkey pods with automatic failover.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "cache.larder.dev",
    version = "v1",
    kind = "RedisCluster",
    namespaced,
    category = "larder",
    doc = "A Valkey or Redis cache: one primary with replicas, or several shards in cluster mode.",
    status = "RedisClusterStatus",
    validation = name_rule(),
    validation = shards_rule(),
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
        .message("cannot be added, because it would replace the data; run kubectl larder restore, or create a new RedisCluster")
        .field_path(".restore"),
    validation = Rule::new("!has(self.follow) || has(oldSelf.follow)")
        .message("cannot be added, because it would replace the data; follow with a new RedisCluster")
        .field_path(".follow"),
    validation = Rule::new("!has(self.follow) || !has(self.restore)")
        .message("cannot be combined with restore; remove one of the two").field_path(".follow")
)]
#[x_kube(
    validation = Rule::new("!has(self.shards) || self.shards * self.replicas <= 500")
        .message("shards times replicas must be at most 500 pods; lower one of them").field_path(".shards"),
    validation = Rule::new("!has(self.shards) || !has(self.sentinel)")
        .message("is not possible with shards; use a client that supports cluster mode").field_path(".sentinel")
)]
pub struct RedisClusterSpec {
    /// The server to run. It cannot be changed later.
    #[serde(default)]
    #[x_kube(validation = Rule::new("self == oldSelf").message("engine cannot be changed; create another RedisCluster"))]
    pub engine: Engine,
    /// The engine's version, which is the tag of its official image. Valkey 9, Redis 7 and Redis 8 are supported. Put
    /// it in quotes in YAML. If absent, the cache gets the operator's default version when it is created, and keeps it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(VERSION_PATTERN))]
    pub version: Option<String>,
    /// An image to run instead of the official one. It overrides `version`, and must have the engine's server on its
    /// PATH.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(IMAGE_PATTERN))]
    pub image: Option<String>,
    /// The number of pods, including the primary. With shards, the number of pods in each shard.
    #[serde(default = "default_replicas")]
    #[schemars(range(min = 1, max = 32))]
    pub replicas: i32,
    /// The number of shards. Setting it turns on cluster mode, which clients must support. Changing it moves slots
    /// while the cache keeps serving. You can add it to an existing cache, but you cannot remove it later. If absent, there is one primary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = crate::shards::MAX))]
    pub shards: Option<i32>,
    /// The resources of the `cache` container. Larder derives `maxmemory` from the memory limit. If absent, the memory
    /// request and limit are both 512Mi. With neither a CPU request nor a CPU limit, the pod requests 100m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<ContainerResources>,
    /// Gives each pod a volume with an append-only file, which is synced once a second. If absent, the data lasts
    /// only as long as one of the pods does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
    /// When a write is acknowledged. Replicated: once the replicas have it, so that it survives the loss of any one pod or
    /// node. Async: at once, which is faster, but a failover can lose the last writes. If absent, it is Replicated.
    /// Changing it restarts the pods one at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub durability: Option<Durability>,
    /// Engine settings, as in `valkey.conf` or `redis.conf`. Values are strings, integers or booleans, or lists
    /// for settings that repeat, such as `save` and `loadmodule`. Most changes apply without a restart. A setting that the engine reads only at startup restarts the pods one at a time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    pub config: BTreeMap<String, ConfigValue>,
    /// The password and the rules of the `default` user, and how long old passwords keep working.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,
    /// ACL users in addition to `default`, each with its own password and rules. Changing them restarts no pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub users: Vec<UserConfig>,
    /// If set, clients and replicas use TLS on port 6380. Changing it restarts no pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsConfig>,
    /// If set, Larder creates a NetworkPolicy that admits only these clients.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicy>,
    /// Where backups are stored, and when they are taken. Changing it restarts no pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupConfig>,
    /// A backup or RDB file that a new cache starts from. It is loaded once. To restore into an existing cache, run
    /// `kubectl larder restore`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<RestoreConfig>,
    /// Makes a new cache a read-only replica of an external server, the source, in order to migrate from it. Removing
    /// this field makes the cache writable, and cannot be undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow: Option<Follow>,
    /// Settings of the write Service `NAME-redis` and the read Service `NAME-redis-ro`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceConfig>,
    /// Makes the cache usable from outside the Kubernetes cluster. It needs `tls`. Changing it restarts no pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external: Option<External>,
    /// Pairs the cache with one in another Kubernetes cluster, so that one of the two is a read-only copy of the other.
    /// Changing it restarts no pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<Standby>,

    /// The timeouts that trigger a failover. Changing them restarts no pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failover: Option<Failover>,
    /// If set, clients can find the primary with the Sentinel protocol, through the Service `NAME-redis-sentinel`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sentinel: Option<SentinelConfig>,
    /// Labels and annotations for every child, including the pods and volume claims. Changing them restarts no pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub common_metadata: Option<CommonMetadata>,
    /// A patch for the pod template, merged as `kubectl patch` would: containers, volumes and environment variables
    /// merge by name, and `null` removes a field. The engine's container is named `cache`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
    /// When the pods get new agent and engine images after an operator upgrade. WithNextRestart waits for the next
    /// rollout. Automatic starts a rollout at once.
    #[serde(default)]
    pub update_policy: UpdatePolicy,
}

/// Until status lists shards, a conversion can be taken back.
fn shards_rule() -> Rule {
    let has_shards = |object| format!("has({object}.spec) && has({object}.spec.shards)");
    let (old, new) = (has_shards("oldSelf"), has_shards("self"));
    Rule::new(format!("!({old} && has(oldSelf.status) && has(oldSelf.status.shards)) || ({new})"))
        .message("cannot be removed; set it to 1 instead")
        .field_path(".spec.shards")
}

pub(crate) fn default_replicas() -> i32 {
    3
}

impl RedisClusterSpec {
    /// Whether the spec turns off a gate that its pods would otherwise have.
    pub fn opts_out_of_gate(&self) -> bool {
        self.durability == Some(Durability::Async)
    }

    /// In bytes.
    pub fn memory_limit(&self) -> Option<u64> {
        crate::validate::memory_limit(self.resources.as_ref(), self.pod_template.as_ref())
    }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Durability {
    Replicated,
    Async,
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
        .message("a volume cannot change its class; restore the previous value").field_path(".storageClassName")
)]
pub struct Storage {
    /// The size of each volume. You can raise it if the storage class allows expansion, but you cannot lower it.
    pub size: Quantity,
    /// The storage class of the volumes. If absent, the default class is used. It cannot be changed later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
    /// Whether the volumes are kept or deleted when this resource is deleted.
    #[serde(default)]
    pub when_deleted: DeletionPolicy,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceConfig {
    /// The type of the Services.
    #[serde(default, rename = "type")]
    pub service_type: ServiceType,
    /// Annotations for the Services, such as those that configure a load balancer.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Additional labels for the Services.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The node port for port 6379 of the write Service, or for the port of a standby's link. If absent, Kubernetes picks one, as it does for all other ports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub node_port: Option<i32>,
    /// The CIDR ranges that may connect through the load balancers. If absent, any address may.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub load_balancer_source_ranges: Vec<String>,
    /// The class of the load balancers. It cannot be changed while the type is LoadBalancer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub load_balancer_class: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Failover {
    /// A primary that can reach neither its replicas nor the API server stops accepting writes within this time. A
    /// replica takes over after 0.625 times this time, or 1.25 times with `durability: Async`.
    #[schemars(range(min = 1, max = 60))]
    pub fence_seconds: i32,
    /// An engine that does not answer for this long is replaced, if another pod has its data. Set it above the time of
    /// your slowest command.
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
pub struct SentinelConfig {
    /// The master name that clients ask Sentinel for.
    #[schemars(length(max = 128), pattern(r"^[!-~]+$"))]
    pub master_name: String,
    /// If true, Sentinel queries need no password. Otherwise they need the password of any user. Access to the data
    /// always needs a password.
    pub allow_anonymous: bool,
}

impl Default for SentinelConfig {
    fn default() -> Self {
        Self { master_name: "mymaster".into(), allow_anonymous: false }
    }
}

/// The observed state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedisClusterStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The pod that accepts writes. Absent if there is no primary, or if the cache has shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub primary: Option<String>,
    /// The primary and slots of each shard.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["index"]))]
    pub shards: Vec<ShardStatus>,
    /// The progress of resharding. Absent if no slots need to move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resharding: Option<Resharding>,
    /// A counter that rises with each change of primary and each move of slots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<i64>,
    /// The last few changes of primary, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failovers: Vec<PrimaryChange>,
    /// The last time that the cache went on without its data, or with old data. Absent if it never has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_loss: Option<DataLoss>,
    /// The engine version of the current or most recent primary. Larder rejects a downgrade that cannot read its data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine_version: Option<String>,
    /// Where outside clients connect, as HOST:PORT. Absent without `spec.external`, and until the Service has an address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_address: Option<String>,
    /// The role of this cache in `spec.standby`, and how far the standby is behind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<StandbyStatus>,
    /// The application users that have a password.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub users: Vec<UserStatus>,
    /// The state of the backup schedule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup: Option<ScheduleStatus>,
    /// The result of `restore` or `follow`. Absent until the data has been loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<DataOrigin>,
    /// The results of the most recent requests, which you make with annotations.
    #[serde(default, skip_serializing_if = "Requests::is_empty")]
    pub requests: Requests,
}
