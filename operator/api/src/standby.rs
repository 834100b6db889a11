//! `spec.standby`: a copy of a RedisCluster in another Kubernetes cluster. Each of the two is the other's *peer*.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{names::OBJECT_NAME_PATTERN, redis::ServiceConfig};

/// The port of the Service `NAME-redis-standby`.
pub const PORT: u16 = 6383;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Standby {
    /// Source takes writes, and Standby keeps a read-only copy. To switch, change it on both sides, in either order. The
    /// source goes on taking writes until both have changed.
    pub role: WantedRole,
    /// The Secret with the link's certificate in `tls.crt` and `tls.key`, and both sides' CAs in `ca.crt`. The peer's
    /// certificate must be valid for the first DNS name in this one.
    #[schemars(length(max = 253), pattern(OBJECT_NAME_PATTERN))]
    pub secret_name: String,
    /// Where this cache's pods reach the peer's Service `NAME-redis-standby`. A source needs it too: without it, it cannot
    /// switch, and does not learn that it has been replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<PeerAddress>,
    /// Settings of this cache's Service `NAME-redis-standby`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<ServiceConfig>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WantedRole {
    Source,
    Standby,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PeerAddress {
    /// A host name or an IP address.
    #[schemars(length(max = 253), pattern(r"^[-._:a-zA-Z0-9]+$"))]
    pub host: String,
    /// The Service's port or node port.
    #[serde(default = "default_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
}

fn default_port() -> i32 {
    PORT.into()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StandbyStatus {
    /// Source, Standby, Switching, or Diverged if this cache has data that the source lacks, and so refuses writes.
    pub role: CurrentRole,
    /// A counter that rises with each change of source.
    pub term: i64,
    /// This cache's address, for the peer's `spec.standby.peer`. Absent until the Service has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<PeerAddress>,
    /// How far the standby is behind the source. Below 2 s it is given as 0. Absent until the first copy is complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag_seconds: Option<i64>,
    /// The same in bytes, as of the last contact between the two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag_bytes: Option<i64>,
    /// Set while the standby does not replicate: it has every write from before this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_sync_time: Option<String>,
    /// The value of the annotation `force-promotion` that makes this cache the source, whatever it lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promotion_token: Option<String>,
    /// The value of the annotation `accept-source` that replaces this cache's data with the peer's. Absent unless the two differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acceptance_token: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CurrentRole {
    Source,
    Standby,
    Switching,
    Diverged,
}

impl StandbyStatus {
    /// What a forced promotion gives up. It completes a sentence that ends in "loses".
    pub fn possible_loss(&self) -> String {
        match (self.role, &self.last_sync_time, self.lag_bytes.unwrap_or(0)) {
            (CurrentRole::Diverged, ..) => "every write that the peer has taken since the two diverged".into(),
            (CurrentRole::Switching, ..) => "any write that only the peer has".into(),
            (_, Some(time), 0) => format!("any write that the source took after {time}"),
            (_, Some(time), bytes) => {
                format!("any write that the source took after {time}, which is at least {bytes} bytes")
            }
            (_, None, _) => {
                "the source's writes that have not arrived, and any that it takes until it hears of that".into()
            }
        }
    }
}
