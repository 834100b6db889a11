//! What an agent finds in its pod: ports, paths, variables and the files of the system Secret.
//!
//! Pods keep their agent through an upgrade of the operator, so none of this may change its meaning.

/// The agent's port for the operator and for other agents.
pub const AGENT_PORT: u16 = 7379;
pub const PROBE_PORT: u16 = 9121;
pub const REDIS_PORT: u16 = 6379;
pub const SENTINEL_PORT: u16 = 26379;
pub const MEMCACHED_PORT: u16 = 11211;
pub const REDIS_TLS_PORT: u16 = 6380;
pub const SENTINEL_TLS_PORT: u16 = 26380;
pub const MEMCACHED_TLS_PORT: u16 = 11212;
/// Where the engines of a sharded cluster gossip.
pub const BUS_PORT: u16 = 16379;
/// Where they replicate and move keys. It takes only the cache's internal certificate.
pub const PEER_PORT: u16 = 6381;
/// For clients from outside the Kubernetes cluster, with or without TLS.
pub const EXTERNAL_PORT: u16 = 6382;
pub const EXTERNAL_SENTINEL_PORT: u16 = 26382;
/// For the peer in `spec.standby`. It takes only the certificate of that link.
pub const STANDBY_PORT: u16 = 6383;

/// An emptyDir with the agent's program and the engine's socket.
pub const AGENT_DIR: &str = "/larder";
pub const AGENT_PROGRAM: &str = "/larder/larder-agent";
pub const SECRET_DIR: &str = "/etc/larder";
pub const DATA_DIR: &str = "/data";
pub const EXTSTORE_DIR: &str = "/extstore";

/// The Service of one pod of a cluster with shards. `base` is the name of the cluster's write Service. Under the headless
/// Service, the same name resolves to this Service's address, and the engine redirects clients to it.
pub fn pod_service(base: &str, pod: &str) -> String {
    format!("{base}-pod{}", pod.strip_prefix(base).unwrap_or(pod))
}

/// The Service to which outside clients connect first. The pods' own ones add a pod's numbers to this name.
pub fn external_service(base: &str) -> String {
    format!("{base}-external")
}

pub mod secret {
    pub const CERTIFICATE: &str = "tls.crt";
    pub const KEY: &str = "tls.key";
    pub const OPERATOR_PASSWORD: &str = "operator-password";
    pub const REPLICATION_PASSWORD: &str = "replication-password";
    /// [`Settings`](crate::wire::Settings) as JSON.
    pub const SETTINGS: &str = "settings.json";

    /// With TLS: the certificate for clients, its key, and the CAs. Only Memcached pods mount these.
    pub const SERVER_CERTIFICATE: &str = "server.crt";
    pub const SERVER_KEY: &str = "server.key";
    pub const AUTHORITIES: &str = "ca.crt";

    /// Memcached's user and password, as `USER:PASSWORD`.
    pub const AUTH_FILE: &str = "auth";

    /// The keys that are mounted in a RedisCluster's pod.
    pub const MOUNTED: [&str; 5] = [CERTIFICATE, KEY, OPERATOR_PASSWORD, REPLICATION_PASSWORD, SETTINGS];
}

pub mod env {
    pub const POD_NAME: &str = "LARDER_POD_NAME";
    pub const POD_UID: &str = "LARDER_POD_UID";
    pub const POD_IP: &str = "LARDER_POD_IP";
    pub const ENGINE: &str = "LARDER_ENGINE";
    /// The number of the pod's shard, in a cluster that has shards.
    pub const SHARD: &str = "LARDER_SHARD";
    pub const LEASE: &str = "LARDER_LEASE";
    /// A DNS name for all of the cluster's pods.
    pub const PEERS: &str = "LARDER_PEERS";
    pub const REVISION: &str = "LARDER_REVISION";
    /// The user's settings that the engine reads only at its start: a JSON object of strings.
    pub const CONFIG: &str = "LARDER_CONFIG";
    pub const PERSISTENT: &str = "LARDER_PERSISTENT";
    /// Set under `durability: Async`, with which clients reach the engine directly.
    pub const ASYNC: &str = "LARDER_ASYNC";
    pub const GRACE_SECONDS: &str = "LARDER_GRACE_SECONDS";
    /// The bytes that the container may use; 0 if unknown.
    pub const MEMORY: &str = "LARDER_MEMORY";
    /// The container's limit of ephemeral storage, and the `sizeLimit` of the data's emptyDir, in bytes.
    pub const DISK_LIMIT: &str = "LARDER_DISK_LIMIT";
    pub const DATA_DIR_LIMIT: &str = "LARDER_DATA_DIR_LIMIT";
    pub const ENVIRONMENT: &str = "LARDER_ENVIRONMENT";
    pub const CLUSTER_ID: &str = "LARDER_CLUSTER_ID";
    pub const TLS: &str = "LARDER_TLS";
    pub const ALLOW_PLAINTEXT: &str = "LARDER_ALLOW_PLAINTEXT";
    pub const REQUIRE_CLIENT_CERTIFICATE: &str = "LARDER_REQUIRE_CLIENT_CERTIFICATE";
    /// For `larder-agent store`: [`StoreRequest`](crate::backup::StoreRequest) as JSON.
    pub const WORK: &str = "LARDER_WORK";
    pub const THREADS: &str = "LARDER_THREADS";
    pub const MAX_CONNECTIONS: &str = "LARDER_MAX_CONNECTIONS";
    pub const MAX_ITEM_SIZE: &str = "LARDER_MAX_ITEM_SIZE";
    pub const ITEM_MEMORY: &str = "LARDER_ITEM_MEMORY";
    pub const EXTENDED_OPTIONS: &str = "LARDER_EXTENDED_OPTIONS";
    pub const VERBOSITY: &str = "LARDER_VERBOSITY";
    pub const EXTSTORE_SIZE: &str = "LARDER_EXTSTORE_SIZE";
    /// No agent reads it. It makes the pods restart when the class changes.
    pub const EXTSTORE_CLASS: &str = "LARDER_EXTSTORE_CLASS";
    /// Set if Memcached needs a password. Its value changes with the password, so that the pods restart.
    pub const AUTH_REVISION: &str = "LARDER_AUTH_REVISION";
}
