//! `spec.follow`: a new RedisCluster replicates from an external server, the source, during a migration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{auth::SecretKeyRef, names::OBJECT_NAME_PATTERN};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Follow {
    /// The host name or IP address of the source. It can be a primary or a replica or, with `shards`, any node of a cluster.
    #[schemars(length(max = 253), pattern(r"^[-._:a-zA-Z0-9]+$"))]
    pub host: String,
    /// The port of the source.
    #[serde(default = "default_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// The user to log in to the source as. It must be allowed to run `PSYNC`, `REPLCONF`, `PING` and `INFO`, and
    /// in a cluster `CLUSTER SLOTS` and `CLUSTER NODES`. If absent, `default` is used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(r"^[!-~]+$"))]
    pub username: Option<String>,
    /// The Secret, in the same namespace, that holds the password for the source. If absent, no password is sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret_ref: Option<SecretKeyRef>,
    /// If set, Larder connects to the source with TLS. The source's certificate must be valid for `host`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<FollowTls>,
}

fn default_port() -> i32 {
    6379
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FollowTls {
    /// The Secret, in the same namespace, that holds the source's CA in `ca.crt`. Without `ca.crt`, the public CAs are
    /// trusted. If the source requires a client certificate, add `tls.crt` and `tls.key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(OBJECT_NAME_PATTERN))]
    pub secret_name: Option<String>,
}

/// Where a RedisCluster's initial data came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DataOrigin {
    Restored,
    RestoreSkipped,
    Following,
    CutOver,
}
