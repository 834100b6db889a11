//! The users of a RedisCluster, and their passwords.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{names::OBJECT_NAME_PATTERN, redis::RedisClusterSpec};

/// The user that every RedisCluster has, and that the connection Secret names.
pub const DEFAULT_USER: &str = "default";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Auth {
    /// The Secret, in the same namespace, that holds the password of the `default` user. If it ends in a newline or a
    /// space, it works with and without that. Changing it restarts no pod. If absent, Larder generates a password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_secret_ref: Option<SecretKeyRef>,
    /// How long an old password keeps working after it is changed, for all users. Lowering it also applies to passwords
    /// that have already been changed.
    #[schemars(range(min = 0, max = 2_592_000))]
    pub overlap_seconds: i32,
    /// ACL rules that restrict the `default` user, such as `-flushall -keys`. They are applied after its usual rules, which
    /// allow all keys, all channels, and all commands outside `@admin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub rules: Option<String>,
    /// If true, the `default` user needs no password, and whoever can reach the pods can use the cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_anonymous: Option<bool>,
}

impl Default for Auth {
    fn default() -> Self {
        Self { password_secret_ref: None, overlap_seconds: 600, rules: None, allow_anonymous: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The name of the Secret.
    #[schemars(length(max = 253), pattern(OBJECT_NAME_PATTERN))]
    pub name: String,
    /// The key in the Secret that holds the password.
    #[serde(default = "default_key")]
    #[schemars(length(max = 253), pattern(r"^[-._a-zA-Z0-9]+$"))]
    pub key: String,
}

fn default_key() -> String {
    "password".into()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserConfig {
    /// The name that the user logs in with. It must not be `default` or start with `larder-`.
    #[schemars(length(max = 64), pattern(r"^[a-zA-Z0-9][-._@a-zA-Z0-9]*$"))]
    #[x_kube(validation = Rule::new("self != 'default' && !self.startsWith('larder-')")
        .message("the name default and names that start with larder- are reserved; choose another name"))]
    pub name: String,
    /// The Secret, in the same namespace, that holds this user's password.
    pub password_secret_ref: SecretKeyRef,
    /// ACL rules for keys, channels and commands, such as `~reports:* +@read +@connection`. Commands in the `@admin`
    /// category are denied, except that `CONFIG GET` can be allowed.
    #[schemars(length(min = 1, max = 4096))]
    pub rules: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserStatus {
    /// The name of the user.
    pub name: String,
    /// When the user's last old password expires. Absent if only the current password works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub old_password_until: Option<String>,
}

impl RedisClusterSpec {
    pub fn allows_anonymous(&self) -> bool {
        self.auth.as_ref().is_some_and(|auth| auth.allow_anonymous == Some(true))
    }
}
