//! The users of a RedisCluster, and their passwords.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::OBJECT_NAME_PATTERN;

/// The user that every cluster has, and that the connection Secret names.
pub const DEFAULT_USER: &str = "default";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Auth {
    /// A Secret in the same namespace. Its bytes are the password, a final newline too. A change restarts nothing.
    /// If absent, a password is generated once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_secret_ref: Option<SecretKey>,
    /// How long any user's old password still works after it has changed. Lowering it also cuts short an overlap that
    /// has begun.
    #[schemars(range(min = 0, max = 2_592_000))]
    pub overlap_seconds: i32,
}

impl Default for Auth {
    fn default() -> Self {
        Self { password_secret_ref: None, overlap_seconds: 600 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME_PATTERN))]
    pub name: String,
    /// The key in the Secret.
    #[serde(default = "password")]
    #[schemars(length(max = 253), pattern(r"^[-._a-zA-Z0-9]+$"))]
    pub key: String,
}

fn password() -> String {
    "password".into()
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct User {
    /// The name that the user logs in with. It is not `default`, and does not start with `larder-`.
    #[schemars(length(max = 64), pattern(r"^[a-zA-Z0-9][-._@a-zA-Z0-9]*$"))]
    #[x_kube(validation = Rule::new("self != 'default' && !self.startsWith('larder-')")
        .message("default, and names that start with larder-, are Larder's; choose another"))]
    pub name: String,
    /// A Secret in the same namespace, whose bytes are the password.
    pub password_secret_ref: SecretKey,
    /// The engine's ACL rules for keys, channels and commands, as in `~reports:* +@read +@connection`. They never give
    /// a command of the `@admin` category.
    #[schemars(length(min = 1, max = 4096))]
    pub rules: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserStatus {
    /// The user's name.
    pub name: String,
    /// When the last of its old passwords stops working. Absent if only the current one works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub old_password_until: Option<String>,
}
