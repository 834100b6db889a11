//! Decides the passwords, the certificate and the open ports.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    auth::{DEFAULT_USER, SecretKeyRef},
    redis::RedisClusterSpec,
};

use crate::{
    kubernetes::{Problems, Reason},
    rediscluster::{
        credentials::{Credentials, Ports},
        snapshot::{ChildInputs, Snapshot, password_references},
    },
    tls::Certificate,
};

/// The longest argument that the engines accept from a client that is not authenticated yet.
const MAX_PASSWORD: usize = 16 * 1024;

/// If a user's Secret is unusable, the last good password or certificate stays. Returns `None` if there is none.
pub fn plan(
    snapshot: &Snapshot,
    spec: &RedisClusterSpec,
    inputs: &ChildInputs,
    now: Timestamp,
    problems: &mut Problems,
) -> Option<Credentials> {
    let read = |(user, reference)| (user, problems.require(password(inputs, user, reference)));
    let mut passwords = BTreeMap::from_iter(password_references(spec).map(read));
    let of_default = passwords.entry(DEFAULT_USER).or_insert_with(|| Some(inputs.identity.generated_password.clone()));
    *of_default = of_default.take().or(snapshot.last_password.clone());
    let password = of_default.clone()?;

    let stored = snapshot.system_secret.as_ref().and_then(|secret| secret.keyring.clone()).unwrap_or_default();
    let keyring = stored.rotated(&passwords, spec.auth.clone().unwrap_or_default().overlap_seconds.into(), now);
    keyring.next_expiry(now).into_iter().for_each(|delay| problems.requeue_after(delay));

    let current = snapshot.system_secret.as_ref().and_then(|secret| secret.certificate.as_ref());
    let certificate = match &inputs.certificate_source {
        Some(source) => source.certificate(current, now, problems),
        // It is still needed while TLS is being turned off.
        None => current.cloned(),
    };
    let ports = ports(snapshot, spec, certificate.as_ref(), problems)?;
    let certificate = certificate.filter(|_| ports.tls);
    passwords.remove(DEFAULT_USER);
    let user_passwords = passwords.into_iter().filter_map(|(user, it)| Some((user.into(), it?))).collect();
    Some(Credentials { identity: inputs.identity.clone(), password, user_passwords, keyring, ports, certificate })
}

fn password(inputs: &ChildInputs, user: &str, SecretKeyRef { name, key }: &SecretKeyRef) -> Result<Vec<u8>, Reason> {
    let fault = match inputs.secrets.get(name).map(|secret| secret.bytes(key)) {
        None => "does not exist".into(),
        Some(None) => format!("has no key {key}, or it is empty"),
        Some(Some(password)) if password.len() > MAX_PASSWORD => {
            format!("has more than {MAX_PASSWORD} bytes in its key {key}")
        }
        Some(Some(password)) => return Ok(password),
    };
    let field = if user == DEFAULT_USER { "auth".into() } else { format!("users[{user}]") };
    Err(Reason::new("PasswordUnavailable", format!("Secret {name}, named in spec.{field}.passwordSecretRef, {fault}")))
}

fn ports(
    snapshot: &Snapshot,
    spec: &RedisClusterSpec,
    certificate: Option<&Certificate>,
    problems: &mut Problems,
) -> Option<Ports> {
    let (current, wanted) = (snapshot.settings().map(Ports::of), Ports::wanted(spec.tls.as_ref()));
    // A pod that is not running will start with whatever is stored by then.
    let mut running = snapshot.pods().filter(|pod| pod.running && !pod.terminating);
    let settled = running.all(|pod| snapshot.applied_config(pod).is_some_and(|applied| applied.refused_tls.is_none()));
    match current {
        Some(ports) if snapshot.sharded && !snapshot.has_closed_bus() && ports.tls != wanted.tls => {
            let remedy = format!("run `kubectl larder restart {}` first", snapshot.resource.name());
            let message = format!("the agents of these shards are too old to turn TLS on or off; {remedy}");
            problems.failures.push(Reason::new("OlderAgent", message));
            Some(ports)
        }
        // Without a certificate, a plaintext cluster stays as it is. One with TLS never falls back to plaintext.
        _ if wanted.tls && certificate.is_none() => current.filter(|ports| !ports.tls),
        Some(ports) if certificate.is_some() && snapshot.pods().next().is_some() => {
            Some(ports.towards(wanted, settled))
        }
        _ => Some(wanted),
    }
}
