//! The system Secret, which pods mount, and the connection Secret, which applications read.

use std::fmt::Write;

use k8s_openapi::api::core::v1::Secret;
use larder_api::{auth::DEFAULT_USER, names::Names};
use larder_protocol::{
    launch::{REDIS_PORT, REDIS_TLS_PORT},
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

pub fn connection(owner: &Owner, names: &Names, credentials: &Credentials) -> Child {
    let Credentials { password, ports, certificate, .. } = credentials;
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
    let data = SecretData::from_iter(entries.into_iter().chain(of_tls));
    salted(owner, names.base(), credentials, data.into_secret("servicebinding.io/redis"))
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
