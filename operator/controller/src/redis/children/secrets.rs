//! The Secret for applications, and the system Secret that pods mount.

use std::fmt::Write;

use larder_api::{names::Names, redis::RedisClusterSpec};
use larder_protocol::{
    launch::{REDIS_PORT, secret as file},
    wire::{Logs, Sentinel, Settings},
};
use larder_telemetry::Origin;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    reconcile::{Child, Owner, secret},
    redis::{
        identity::{GENERATED_PASSWORD, Identity},
        plan::Plan,
    },
    runtime::Kind,
};

/// In both Secrets: the application's password.
pub const PASSWORD: &str = "password";

pub fn settings(owner: &Owner, names: &Names, spec: &RedisClusterSpec, plan: &Plan, password: &[u8]) -> Settings {
    let failover = spec.failover.unwrap_or_default();
    let Origin { env, cluster_id, .. } = larder_telemetry::origin();
    let (namespace, resource) = (owner.key.namespace.clone(), owner.key.name.clone());
    Settings {
        logs: Logs { env, cluster_id, namespace, resource, resource_uid: owner.uid.clone() },
        pods: (0..plan.size).map(|ordinal| names.pod(ordinal)).collect(),
        fence_ms: failover.fence_seconds as u64 * 1000,
        hang_ms: failover.hang_seconds as u64 * 1000,
        password_hashes: vec![hex::encode(Sha256::digest(password))],
        revision: plan.runtime.revision.clone(),
        sentinel: spec
            .sentinel
            .clone()
            .map(|it| Sentinel { master_name: it.master_name, allow_anonymous: it.allow_anonymous }),
    }
}

pub fn system(owner: &Owner, names: &Names, identity: &Identity, settings: &Settings, password: &[u8]) -> Child {
    let settings = json!(settings).to_string();
    let entries: [(_, &[u8]); _] = [
        (file::CERTIFICATE, &identity.certificate),
        (file::KEY, &identity.key),
        (file::OPERATOR_PASSWORD, &identity.operator_password),
        (file::REPLICATION_PASSWORD, &identity.replication_password),
        (file::SETTINGS, settings.as_bytes()),
        (GENERATED_PASSWORD, &identity.generated_password),
        (PASSWORD, password),
    ];
    salted(owner, &names.system_secret(), identity, secret("Opaque", &entries))
}

pub fn connection(owner: &Owner, names: &Names, identity: &Identity, password: &[u8]) -> Child {
    let (host, port) = (format!("{}.{}.svc", names.base(), owner.key.namespace), REDIS_PORT.to_string());
    let uri = format!("redis://default:{}@{host}:{port}", percent_encoded(password));
    let entries: [(_, &[u8]); _] = [
        ("type", b"redis"),
        ("host", host.as_bytes()),
        ("port", port.as_bytes()),
        ("username", b"default"),
        (PASSWORD, password),
        ("uri", uri.as_bytes()),
    ];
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
