//! The system Secret, which pods mount, and the connection Secrets, which applications read.

use std::fmt::Write;

use k8s_openapi::api::core::v1::Secret;
use larder_api::{auth::DEFAULT_USER, names::Names, redis::RedisClusterSpec};
use larder_protocol::{
    external::ExternalSettings,
    launch::{REDIS_PORT, REDIS_TLS_PORT, SENTINEL_PORT, SENTINEL_TLS_PORT},
    wire::Settings,
};

use crate::{
    kubernetes::{Child, Owner, SecretData},
    rediscluster::credentials::{Credentials, PASSWORD},
    tls::Certificate,
};

pub fn system(owner: &Owner, names: &Names, credentials: &Credentials, settings: &Settings) -> Child {
    salted(owner, &names.system_secret(), credentials, credentials.to_system_secret(settings).into_secret("Opaque"))
}

/// One for `default`, and then one for each further user whose password can be read.
pub fn connections(
    owner: &Owner,
    names: &Names,
    spec: &RedisClusterSpec,
    credentials: &Credentials,
    settings: &Settings,
) -> (Child, Vec<Child>) {
    let Credentials { ports, certificate, .. } = credentials;
    let (scheme, port, sentinel_port) = match ports.tls_in_use {
        true => ("rediss", REDIS_TLS_PORT, SENTINEL_TLS_PORT),
        false => ("redis", REDIS_PORT, SENTINEL_PORT),
    };
    let host_of = |service: &str| format!("{service}.{}.svc", owner.key.namespace);
    let host = host_of(names.base());
    let mut shared = vec![("type", "redis".into()), ("host", host.clone()), ("port", port.to_string())];
    // Spring would read `sentinel.master` and `sentinel.nodes`, and so move running applications to Sentinel.
    shared.extend(spec.sentinel.iter().flat_map(|sentinel| {
        [
            ("sentinel-host", host_of(&names.sentinel_service())),
            ("sentinel-port", sentinel_port.to_string()),
            ("sentinel-master", sentinel.master_name.clone()),
        ]
    }));
    let outside = settings.external.as_ref().filter(|external| external.plaintext || ports.tls_in_use);
    shared.extend(outside.into_iter().flat_map(|external| external_entries(external, &settings.pods)));
    let secret = |name: &str, user: &str, password: &[u8]| {
        let login = format!("{scheme}://{}:{}", percent_encoded(user.as_bytes()), percent_encoded(password));
        let uri = format!("{login}@{host}:{port}");
        let external_uri = outside.and_then(|external| external.entry.as_ref()).map(|entry| format!("{login}@{entry}"));
        let mut entries = vec![("username", user.as_bytes()), (PASSWORD, password), ("uri", uri.as_bytes())];
        entries.extend(external_uri.iter().map(|uri| ("external-uri", uri.as_bytes())));
        entries.extend(shared.iter().map(|(key, value)| (*key, value.as_bytes())));
        entries.extend(certificate.iter().filter(|_| ports.tls_in_use).flat_map(Certificate::for_applications));
        salted(owner, name, credentials, SecretData::from_iter(entries).into_secret("servicebinding.io/redis"))
    };
    let users =
        credentials.user_passwords.iter().map(|(user, password)| secret(&names.user_secret(user), user, password));
    (secret(names.base(), DEFAULT_USER, &credentials.password), users.collect())
}

fn external_entries(external: &ExternalSettings, pods: &[String]) -> Vec<(&'static str, String)> {
    let Some(entry) = &external.entry else { return Vec::new() };
    let mut entries = vec![("external-host", entry.host.clone()), ("external-port", entry.port.to_string())];
    let sentinels =
        Vec::from_iter(pods.iter().filter_map(|pod| Some(external.pods.get(pod)?.of_sentinel()?.to_string())));
    entries.extend((!sentinels.is_empty()).then(|| ("external-sentinels", sentinels.join(","))));
    entries
}

fn salted(owner: &Owner, name: &str, credentials: &Credentials, secret: Secret) -> Child {
    owner.child(name, secret).salted(hex::encode(&credentials.identity.operator_password))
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
