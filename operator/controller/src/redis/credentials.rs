//! Gathers all that is secret about a cluster.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use larder_api::{auth::DEFAULT_USER, redis::RedisClusterSpec};

use super::{
    Redis, children::secrets::PASSWORD, identity::Identity, keyring::Keyring, observe::Observed, password, ports::Ports,
};
use crate::{
    reconcile::{Pass, Problems, secret_entry},
    runtime::Kind,
    tls::Certificate,
};

pub struct Credentials {
    pub identity: Arc<Identity>,
    /// Of the user `default`.
    pub password: Vec<u8>,
    pub keyring: Keyring,
    pub ports: Ports,
    /// While the TLS port is open.
    pub certificate: Option<Certificate>,
}

impl Redis {
    /// A Secret that cannot be read leaves the last good password.
    pub(super) async fn credentials(
        &self,
        pass: &Pass,
        spec: &RedisClusterSpec,
        seen: &Observed,
        problems: &mut Problems,
    ) -> Option<Credentials> {
        let names = &seen.workload.names;
        let stored = |name: &str| Some(pass.child(Kind::Secret, name)?.value());
        let system = stored(&names.system_secret()).unwrap_or_default();
        let last_good = secret_entry(&system, PASSWORD).or_else(|| secret_entry(&stored(names.base())?, PASSWORD));
        let auth = spec.auth.clone().unwrap_or_default();

        let mut identity = self.identities.known(pass);
        if identity.is_none() && pass.status.phase.is_some() {
            // The Secret may only have lost its labels.
            let stored = problems.check(pass.reread(Kind::Secret, &names.system_secret()).await)?;
            let stored = stored.filter(|stored| pass.owner.owns(stored));
            identity =
                stored.and_then(|stored| self.identities.stored(pass, &stored.value())).map(|(identity, _)| identity);
        }
        let identity = match identity {
            Some(identity) => identity,
            None => {
                let generated = last_good.clone().filter(|_| auth.password_secret_ref.is_none());
                Arc::new(problems.check(Identity::generate(&pass.owner.uid, generated))?)
            }
        };

        let mut passwords = password::read(pass, spec, problems).await?;
        let of_default = passwords.entry(DEFAULT_USER).or_insert_with(|| Some(identity.generated_password.clone()));
        *of_default = of_default.take().or(last_good);
        let (password, now) = (of_default.clone()?, Timestamp::now());
        let keyring = Keyring::stored(&system).turned(&passwords, auth.overlap_seconds.into(), now);
        keyring.next_expiry(now).into_iter().for_each(|time| problems.look_again(time));
        let (ports, certificate) = encryption(pass, spec, seen, problems).await?;
        Some(Credentials { identity, password, keyring, ports, certificate })
    }
}

async fn encryption(
    pass: &Pass,
    spec: &RedisClusterSpec,
    seen: &Observed,
    problems: &mut Problems,
) -> Option<(Ports, Option<Certificate>)> {
    let (names, wanted) = (&seen.workload.names, Ports::wanted(spec.tls.as_ref()));
    let certificate = match &spec.tls {
        Some(tls) => {
            let services = [names.base().into(), names.read_service(), names.sentinel_service(), names.pods_service()];
            let obtained = Certificate::obtain(pass, tls, names, &services, problems).await;
            problems.check(obtained)?
        }
        None => Certificate::stored(pass, names),
    };
    // A pod that does not run will start with whatever is stored by then.
    let mut running = seen.workload.pods.iter().filter(|pod| pod.running && !pod.terminating);
    let settled = running.all(|pod| seen.taken(pod).is_some_and(|taken| taken.refused_tls.is_none()));
    let ports = match seen.ports {
        // It goes on as it was, but never drops TLS for want of a certificate.
        _ if wanted.tls && certificate.is_none() => seen.ports.filter(|ports| !ports.tls)?,
        Some(ports) if certificate.is_some() && !seen.workload.pods.is_empty() => ports.towards(wanted, settled),
        _ => wanted,
    };
    Some((ports, certificate.filter(|_| ports.tls)))
}
