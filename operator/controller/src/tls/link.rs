//! Reads the certificate of the link to a standby.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use larder_protocol::standby::LinkCertificate;

use super::certificate::{Certificate, MAX_REQUEUE, RECHECK_UNUSABLE};
use crate::kubernetes::{Problems, SecretData};

/// Also asks for a reconcile at the time when the answer may change.
pub fn link_certificate(
    secret: Option<&SecretData>,
    now: Timestamp,
    problems: &mut Problems,
) -> Result<LinkCertificate> {
    let found = Certificate::from_user(secret, now).inspect_err(|_| problems.requeue_after(RECHECK_UNUSABLE));
    let (Certificate { server, authorities, .. }, expiry) = found?;
    problems.requeue_after(Duration::from_secs((expiry - now.as_second()).max(1) as u64).min(MAX_REQUEUE));
    let leaf = server.leaf().context("tls.crt cannot be read")?;
    ensure!(leaf.is_for_clients, "tls.crt is not for clients; give it the usages server auth and client auth");
    ensure!(!leaf.is_authority, "tls.crt is that of a CA; give it the basic constraint CA:FALSE");
    let is_name = |host: &String| host.parse::<IpAddr>().is_err() && !host.starts_with('*');
    let name = leaf.hosts.into_iter().find(is_name).context("tls.crt has no DNS name among its alternative names")?;
    Ok(LinkCertificate { certificate: server.certificate, key: server.key, authorities, name })
}
