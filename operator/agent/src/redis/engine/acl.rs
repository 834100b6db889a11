//! Larder's own ACL users. Passwords are set as hashes, so they may contain any bytes.

use larder_protocol::wire::Settings;
use redis::{RedisResult, aio::MultiplexedConnection, cmd};
use sha2::{Digest, Sha256};

use crate::redis::settings::secret::MountedSecret;

pub const OPERATOR_USER: &str = "larder-operator";
pub const REPLICATION_USER: &str = "larder-replication";
/// What an engine has for its primary while it follows none. No engine accepts it.
pub const NO_PASSWORD: &str = "detached";
/// It exists only while slots are being moved, with a new password each time.
pub const MOVE_USER: &str = "larder-move";

/// The users that every cluster has.
#[derive(Clone, PartialEq, Eq)]
pub struct SystemUsers {
    pub operator_password: String,
    pub replication_password: String,
    /// During a conversion: what `replication_password` is in the pods of the other mode.
    pub other_mode_password: Option<String>,
}

impl SystemUsers {
    /// Each shard has its own replication password, so that a replica that connects to a reused address cannot get
    /// another shard's data.
    pub fn new(secret: &MountedSecret, settings: &Settings, shard: Option<u32>) -> Self {
        let password = &secret.replication_password;
        let password_in = |shard: Option<u32>| shard.map_or(password.clone(), |shard| format!("{password}-{shard}"));
        Self {
            operator_password: secret.operator_password.clone(),
            replication_password: password_in(shard),
            other_mode_password: settings.converting.then(|| password_in(shard.xor(Some(0)))),
        }
    }

    pub async fn define(&self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        for user in self.definitions() {
            cmd("ACL").arg("SETUSER").arg(user).exec_async(engine).await?;
        }
        Ok(())
    }

    /// Sets the credentials with which the engine logs in to other engines.
    pub async fn use_replica_login(&self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        set_login(engine, REPLICATION_USER, &self.replication_password).await
    }

    /// Each user's name and rules, as the arguments of a `user` config line or of `ACL SETUSER`.
    pub fn definitions(&self) -> [Vec<String>; 2] {
        let user = |name, hashes: &[String], rules: &str| definition(name, hashes, rules.split(' '));
        [
            user(OPERATOR_USER, &[sha256(self.operator_password.as_bytes())], "~* &* +@all"),
            user(REPLICATION_USER, &[sha256(self.replication_password.as_bytes())], "+psync +sync +replconf +ping"),
        ]
    }
}

/// Replaces the passwords with which replicas can log in.
pub async fn accept_replicas(
    engine: &mut MultiplexedConnection,
    passwords: impl IntoIterator<Item = String>,
) -> RedisResult<()> {
    let hashes = Vec::from_iter(passwords.into_iter().map(|password| format!("#{}", sha256(password.as_bytes()))));
    cmd("ACL").arg(&["SETUSER", REPLICATION_USER, "resetpass"]).arg(hashes).exec_async(engine).await
}

pub async fn set_login(engine: &mut MultiplexedConnection, user: &str, password: &str) -> RedisResult<()> {
    cmd("CONFIG").arg(&["SET", "masteruser", user, "masterauth", password]).exec_async(engine).await
}

pub fn definition<'a>(name: &str, hashes: &[String], rules: impl Iterator<Item = &'a str>) -> Vec<String> {
    let start = [name, "reset", "on"].into_iter().map(String::from);
    start.chain(hashes.iter().map(|hash| format!("#{hash}"))).chain(rules.map(String::from)).collect()
}

/// The users that applications log in as, including `default`.
pub async fn application_users(engine: &mut MultiplexedConnection) -> RedisResult<Vec<String>> {
    let mut users: Vec<String> = cmd("ACL").arg("USERS").query_async(engine).await?;
    users.retain(|name| ![OPERATOR_USER, REPLICATION_USER, MOVE_USER].contains(&name.as_str()));
    Ok(users)
}

pub fn sha256(password: &[u8]) -> String {
    hex::encode(Sha256::digest(password))
}
