//! The Secret for applications, and the system Secret that pods mount.

use std::fmt::Write;

use larder_api::{
    auth::{self, DEFAULT_USER},
    names::Names,
    redis::RedisClusterSpec,
};
use larder_protocol::{
    launch::{REDIS_PORT, REDIS_TLS_PORT, secret as file},
    wire::{Logs, Sentinel, Settings, Tls, User},
};
use larder_telemetry::Origin;
use serde_json::{Value, json};

use super::config;
use crate::{
    reconcile::{Child, Owner, hash, secret},
    redis::{
        credentials::Credentials,
        identity::{GENERATED_PASSWORD, Identity},
        keyring::KEYRING,
        origin::Intake,
    },
    runtime::Kind,
    tls::Certificate,
};

/// In both Secrets: the application's password.
pub const PASSWORD: &str = "password";

/// The pods that there should be, and what they should run.
pub struct Roster {
    pub pods: Vec<String>,
    pub revision: String,
}

pub fn settings(
    owner: &Owner,
    spec: &RedisClusterSpec,
    Roster { pods, revision }: Roster,
    credentials: &Credentials,
    intake: &Intake,
) -> Settings {
    let failover = spec.failover.unwrap_or_default();
    let Origin { env, cluster_id, .. } = larder_telemetry::origin();
    let (namespace, resource) = (owner.key.namespace.clone(), owner.key.name.clone());
    let user = |auth::User { name, rules, .. }: &auth::User| {
        Some(User { name: name.clone(), password_hashes: credentials.keyring.hashes(name)?, rules: rules.clone() })
    };
    let users: Vec<_> = spec.users.iter().filter_map(user).collect();
    let (password_hashes, config) = (credentials.keyring.hashes(DEFAULT_USER).unwrap_or_default(), config::live(spec));
    let tls = credentials.certificate.as_ref().map(|certificate| Tls {
        certificate: certificate.server.certificate.clone(),
        key: certificate.server.key.clone(),
        authorities: certificate.authorities.clone() + &String::from_utf8_lossy(&credentials.identity.certificate),
        require_client_certificate: spec.tls.as_ref().is_some_and(|tls| tls.require_client_certificate),
        plaintext: credentials.ports.plain,
        replication: credentials.ports.tls_in_use,
    });
    Settings {
        live_revision: hash(&json!([password_hashes, users, config, tls, intake.following, spec.shards])),
        shards: spec.shards.map(|shards| shards as u32),
        restoring: intake.restoring,
        following: intake.following,
        tls,
        password_hashes,
        users,
        config,
        logs: Logs { env, cluster_id, namespace, resource, resource_uid: owner.uid.clone() },
        pods,
        fence_ms: failover.fence_seconds as u64 * 1000,
        hang_ms: failover.hang_seconds as u64 * 1000,
        revision,
        sentinel: spec
            .sentinel
            .clone()
            .map(|it| Sentinel { master_name: it.master_name, allow_anonymous: it.allow_anonymous }),
    }
}

pub fn system(owner: &Owner, names: &Names, credentials: &Credentials, settings: &Settings) -> Child {
    let Credentials { identity, password, keyring, certificate, .. } = credentials;
    let (settings, keyring) = (json!(settings).to_string(), json!(keyring).to_string());
    let entries: [(_, &[u8]); _] = [
        (file::CERTIFICATE, &identity.certificate),
        (file::KEY, &identity.key),
        (file::OPERATOR_PASSWORD, &identity.operator_password),
        (file::REPLICATION_PASSWORD, &identity.replication_password),
        (file::SETTINGS, settings.as_bytes()),
        (GENERATED_PASSWORD, &identity.generated_password),
        (PASSWORD, password),
        (KEYRING, keyring.as_bytes()),
    ];
    let entries: Vec<_> = entries.into_iter().chain(certificate.iter().flat_map(Certificate::for_pods)).collect();
    salted(owner, &names.system_secret(), identity, secret("Opaque", &entries))
}

pub fn connection(owner: &Owner, names: &Names, credentials: &Credentials) -> Child {
    let Credentials { identity, password, ports, certificate, .. } = credentials;
    let (scheme, port) = if ports.tls_in_use { ("rediss", REDIS_TLS_PORT) } else { ("redis", REDIS_PORT) };
    let (host, port) = (format!("{}.{}.svc", names.base(), owner.key.namespace), port.to_string());
    let uri = format!("{scheme}://{DEFAULT_USER}:{}@{host}:{port}", percent_encoded(password));
    let entries: [(_, &[u8]); _] = [
        ("type", b"redis"),
        ("host", host.as_bytes()),
        ("port", port.as_bytes()),
        ("username", DEFAULT_USER.as_bytes()),
        (PASSWORD, password),
        ("uri", uri.as_bytes()),
    ];
    let of_tls = certificate.iter().filter(|_| ports.tls_in_use).flat_map(Certificate::for_applications);
    let entries: Vec<_> = entries.into_iter().chain(of_tls).collect();
    salted(owner, names.base(), identity, secret("servicebinding.io/redis", &entries))
}

fn salted(owner: &Owner, name: &str, identity: &Identity, body: Value) -> Child {
    Child { salt: hex::encode(&identity.operator_password), ..owner.child(Kind::Secret, name, body) }
}

fn percent_encoded(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' | b'~' => text.push(char::from(*byte)),
            _ => drop(write!(text, "%{byte:02X}")),
        }
        text
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_bytes_fit_in_the_uri() {
        assert_eq!(super::percent_encoded(b"a@:/% \n\xff~"), "a%40%3A%2F%25%20%0A%FF~");
    }
}
