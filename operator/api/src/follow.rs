//! Moving in: a new RedisCluster as the replica of a server elsewhere.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{auth::SecretKey, names::OBJECT_NAME_PATTERN};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Follow {
    /// The source's name or address. It may be a primary or one of its replicas.
    #[schemars(length(max = 253), pattern(r"^[-._:a-zA-Z0-9]+$"))]
    pub host: String,
    /// Its port.
    #[serde(default = "usual_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// A user of the source that may run `PSYNC`, `REPLCONF`, `PING` and `INFO`. If absent, `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), pattern(r"^[!-~]+$"))]
    pub username: Option<String>,
    /// A Secret in the same namespace, whose bytes are that user's password. If absent, none is sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password_secret_ref: Option<SecretKey>,
    /// If present, the source is dialled with TLS, and its certificate must be for `host`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<SourceTls>,
}

fn usual_port() -> i32 {
    6379
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SourceTls {
    /// A Secret in the same namespace with `ca.crt` and, if the source asks for a client's certificate, `tls.crt` and
    /// `tls.key`. With no `ca.crt`, the public CAs are trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(OBJECT_NAME_PATTERN))]
    pub secret_name: Option<String>,
}

/// Where a cluster's first data came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Origin {
    Restored,
    RestoreSkipped,
    Following,
    CutOver,
}
